#ifndef ONNX_FUSE_SRC_ENGINE_BLOCKED_GATHER_H_
#define ONNX_FUSE_SRC_ENGINE_BLOCKED_GATHER_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For gather_blocked.
RoutineLoop BlockedGatherLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_BLOCKED_GATHER_H_
