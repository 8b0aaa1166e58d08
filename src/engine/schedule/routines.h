#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_ROUTINES_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_ROUTINES_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// The routine for each op that has one.
RoutineLoop MakeRoutine(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_ROUTINES_H_
