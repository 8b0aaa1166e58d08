#ifndef ONNX_FUSE_SRC_ENGINE_MACHINE_INTEGER_H_
#define ONNX_FUSE_SRC_ENGINE_MACHINE_INTEGER_H_

#include <algorithm>
#include <cstdint>

namespace onnx_fuse::engine {

constexpr int64_t DivideUp(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t RoundUp(int64_t value, int64_t unit) { return DivideUp(value, unit) * unit; }

// The size of equal tiles of at most about `wanted`, in multiples of `unit`.
constexpr int64_t EvenTile(int64_t extent, int64_t wanted, int64_t unit) {
  const int64_t tiles = DivideUp(extent, std::max(wanted / unit, int64_t{1}) * unit);
  return std::min(extent, RoundUp(DivideUp(extent, tiles), unit));
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_MACHINE_INTEGER_H_
