#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_ROUTINES_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_ROUTINES_H_

#include "src/engine/loops/loop.h"

namespace onnx_fuse::engine {

// Turns a normalized program into loops, with the routines and stages that suit its shapes.
Loops LowerInStages(const program::Program& program, std::span<const Dims> shapes, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_ROUTINES_H_
