#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_NEST_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_NEST_H_

#include "src/engine/plan/plan.h"
#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

// Given a nest with one cursor for each access of a group's loop, sets its axes and, for a map, generates its
// code. Returns the scratch that it needs for itself, in bytes. The group's axes are the phase's from
// `first_axis` on.
int64_t CompleteNest(const Loops& loops, const Group& group, size_t member, int first_axis,
                     const Interpreter& interpreter, Nest& nest);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_NEST_H_
