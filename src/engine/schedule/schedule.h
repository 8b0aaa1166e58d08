#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_SCHEDULE_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_SCHEDULE_H_

#include <span>

#include "src/engine/plan/plan.h"

namespace onnx_fuse::engine {

// Plans a normalized program for these input shapes. Throws program::Error if they do not fit it.
Plan MakePlan(const program::Program& program, std::span<const Dims> inputs, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_SCHEDULE_H_
