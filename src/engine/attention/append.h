#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_APPEND_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_APPEND_H_

#include <optional>

#include "src/engine/loops/stages.h"

namespace onnx_fuse::engine {

// For the op `append`.
RoutineLoop AppendLoop(const Request& request);

// For a `concat` that adds a few rows to each head of a cache.
std::optional<int> StageGrowingCache(const program::Instruction& instruction, const Dims& shape,
                                     StagedProgram& staged);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_APPEND_H_
