#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_PHASES_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_PHASES_H_

#include "src/engine/runtime/task.h"

namespace onnx_fuse::engine {

// Runs the plan's phases in order, on the host's threads.
void RunPhases(const Plan& plan, const Buffers& buffers, Host& host);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_PHASES_H_
