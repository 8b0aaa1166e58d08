#ifndef ONNX_FUSE_SRC_KERNELS_LOWER_H_
#define ONNX_FUSE_SRC_KERNELS_LOWER_H_

#include <span>

#include "src/kernels/loop.h"

namespace onnx_fuse::kernels {

// Turns a normalized program, with the shape of each value, into loops. Any valid program and shapes work:
// what strides cannot express goes through a temporary.
Loops Lower(const program::Program& program, std::span<const Dims> shapes);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_LOWER_H_
