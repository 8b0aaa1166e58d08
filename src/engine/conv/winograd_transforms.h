#ifndef ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_TRANSFORMS_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_TRANSFORMS_H_

#include <cstdint>

#include "src/engine/product/destination.h"
#include "src/program/panels.h"

namespace onnx_fuse::engine {

// For one row of kWinogradForms. Points and pixels are in row-major order, and strides count elements.
struct WinogradTransforms {
  // Writes whole vectors.
  void (*input)(const float* const* pixels, int64_t channels, float* points, int64_t point_stride);
  // The destination has a row for each output. Returns whether all sums are finite.
  bool (*output)(const float* points, int64_t point_stride, int64_t columns, const Destination& to);
  // Of one row of a panel. A null tap is zero.
  void (*weights)(const char* const* taps, program::Type type, float* points, int64_t point_stride);
};

const WinogradTransforms& WinogradTransformsFor(int form, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_TRANSFORMS_H_
