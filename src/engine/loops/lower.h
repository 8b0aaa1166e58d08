#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_LOWER_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_LOWER_H_

#include <span>

#include "src/engine/loops/loop.h"

namespace onnx_fuse::engine {

// Turns a normalized program, with the shape of each value, into loops. Any valid program and shapes work:
// what strides cannot express goes through a temporary.
Loops LowerToLoops(const program::Program& program, std::span<const Dims> shapes, const Machine& machine,
                   const RoutineFactory& make_routine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_LOWER_H_
