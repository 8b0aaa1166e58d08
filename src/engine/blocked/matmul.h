#ifndef ONNX_FUSE_SRC_ENGINE_BLOCKED_MATMUL_H_
#define ONNX_FUSE_SRC_ENGINE_BLOCKED_MATMUL_H_

#include <optional>

#include "src/engine/loops/stages.h"

namespace onnx_fuse::engine {

// A matmul_blocked that rounds its rows does so once, in a stage that its siblings share.
std::optional<int> StageBlockedMatMul(const program::Instruction& instruction, const Dims& shape,
                                      StagedProgram& staged);

// For one that does not round.
RoutineLoop BlockedMatMulLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_BLOCKED_MATMUL_H_
