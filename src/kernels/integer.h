#ifndef ONNX_FUSE_SRC_KERNELS_INTEGER_H_
#define ONNX_FUSE_SRC_KERNELS_INTEGER_H_

#include <cstdint>

namespace onnx_fuse::kernels {

constexpr int64_t DivideUp(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return DivideUp(value, unit) * unit; }

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_INTEGER_H_
