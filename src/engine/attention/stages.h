#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_STAGES_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_STAGES_H_

#include <optional>

#include "src/engine/loops/stages.h"

namespace onnx_fuse::engine {

// For the op `attention`.
std::optional<int> StageAttention(const program::Instruction& instruction, const Dims& shape,
                                  StagedProgram& staged);

// For the last product of matmul, scale, masks, softmax, matmul.
std::optional<int> StageSpelledAttention(const program::Instruction& instruction, const Dims& shape,
                                         StagedProgram& staged);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_STAGES_H_
