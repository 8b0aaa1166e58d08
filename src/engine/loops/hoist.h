#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_HOIST_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_HOIST_H_

#include <optional>
#include <span>

#include "src/program/shapes.h"

namespace onnx_fuse::engine {

// A program in two parts. The outputs of the first are the last inputs of the second.
struct Hoisted {
  program::Program constants;  // It has the original's inputs, and reads only the constant ones.
  program::Program rest;
};

// Splits off the work on small constant inputs, such as a BatchNorm's scale or a depthwise filter's layout.
// `shapes` is set for the inputs that are constant. Returns nothing if there is no such work.
std::optional<Hoisted> HoistConstants(const program::Program& program,
                                      std::span<const std::optional<program::Dims>> shapes);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_HOIST_H_
