#ifndef ONNX_FUSE_SRC_ENGINE_GATHER_GATHER_H_
#define ONNX_FUSE_SRC_ENGINE_GATHER_GATHER_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For `gather`.
RoutineLoop GatherLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_GATHER_GATHER_H_
