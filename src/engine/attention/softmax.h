#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_SOFTMAX_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_SOFTMAX_H_

// A softmax along rows or its logarithm, compiled. Interpreted, its four loops take twice as long.

#include <optional>

#include "src/engine/loops/stages.h"

namespace onnx_fuse::engine {

// If the instruction is the last of exp(s - max(s)) divided by its sum, along the last axis, returns s.
// Nothing else reads the values between them.
std::optional<int> SoftmaxInput(const program::Instruction& last, const StagedProgram& staged);

std::optional<int> StageSoftmax(const program::Instruction& instruction, const Dims& shape,
                                StagedProgram& staged);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_SOFTMAX_H_
