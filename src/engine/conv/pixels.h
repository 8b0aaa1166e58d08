#ifndef ONNX_FUSE_SRC_ENGINE_CONV_PIXELS_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_PIXELS_H_

// Vector code that combines pixels channel by channel.

#include <cstdint>
#include <span>

#include "src/engine/product/destination.h"
#include "src/program/windows.h"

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
  float divisor = 1;                          // Of a mean.
  const program::Filters* filters = nullptr;  // Of a NarrowSum, as is the next.
  int64_t first_column = 0;
};

struct PixelFunctions {
  void (*weighted_sum)(const TapRows& rows);
  void (*mean)(const TapRows& rows);
  void (*maximum)(const TapRows& rows);
  // target = Σ shares[i] × pixels[i]
  void (*blend)(const float* const (&pixels)[4], const float (&shares)[4], int64_t channels, float* target);
};

const PixelFunctions& PixelFunctionsFor(const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_PIXELS_H_
