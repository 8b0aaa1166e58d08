#ifndef ONNX_FUSE_SRC_ENGINE_CONV_PIXELS_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_PIXELS_H_

// Vector code that combines pixels channel by channel.

#include <cstdint>
#include <span>

#include "src/engine/product/destination.h"

namespace onnx_fuse::engine {

struct Tap {
  int64_t offset;        // From a pixel's start, in bytes.
  const float* weights;  // One for each channel, where they are used.
};

// Each row of the destination combines the taps of one pixel.
struct TapRows {
  int64_t rows;
  int64_t channels;
  const char* const* pixels;
  std::span<const Tap> taps;
  const Destination& to;
  float divisor = 1;  // Of a mean.
  // Of a grouped sum, whose taps point into panels: the channels of a group, and the elements of a panel.
  int64_t group = 1;
  int64_t panel_size = 0;
};

struct PixelFunctions {
  void (*weighted_sum)(const TapRows& rows);
  void (*grouped_sum)(const TapRows& rows);  // For groups of 2, 4 or 8 channels.
  void (*mean)(const TapRows& rows);
  void (*maximum)(const TapRows& rows);
  // target = Σ shares[i] × pixels[i]
  void (*blend)(const float* const (&pixels)[4], const float (&shares)[4], int64_t channels, float* target);
};

const PixelFunctions& PixelFunctionsFor(const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_PIXELS_H_
