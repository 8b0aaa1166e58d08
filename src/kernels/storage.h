#ifndef ONNX_FUSE_SRC_KERNELS_STORAGE_H_
#define ONNX_FUSE_SRC_KERNELS_STORAGE_H_

// Decides which values get a buffer, and which are computed where they are used.

#include <span>
#include <vector>

#include "src/program/shapes.h"

namespace onnx_fuse::kernels {

// The program in the form that the kernels run: a mean is a sum and a division, and each unpacked operand of
// a product passes through a copy, which can give it the layout that the product needs.
program::Program Normalize(const program::Program& program);

// For each value, whether its readers load it from memory. `sizes` counts each value's elements.
std::vector<bool> ChooseStored(const program::Program& program, std::span<const int64_t> sizes);

// Whether the op only renames positions.
constexpr bool IsView(program::Op op) {
  return ClassOf(op) == program::OpClass::kReshape || ClassOf(op) == program::OpClass::kView;
}

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_STORAGE_H_
