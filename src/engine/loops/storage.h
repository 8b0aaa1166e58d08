#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_STORAGE_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_STORAGE_H_

// Decides which values get a buffer, and which are computed where they are used.

#include <span>
#include <vector>

#include "src/program/shapes.h"

namespace onnx_fuse::engine {

// For each value, whether its readers load it from memory. `sizes` counts each value's elements.
std::vector<bool> ChooseStored(const program::Program& program, std::span<const int64_t> sizes);

// Whether the op only renames positions.
constexpr bool IsView(program::Op op) {
  return ClassOf(op) == program::OpClass::kReshape || ClassOf(op) == program::OpClass::kView;
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_STORAGE_H_
