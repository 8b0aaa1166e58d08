#ifndef ONNX_FUSE_SRC_ENGINE_CONV_SLIDING_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_SLIDING_H_

// Depthwise convolution for the usual widths. Neighbouring outputs share their inputs in registers, and a
// row's borders need no calls of their own.

#include <cstdint>

#include "src/engine/product/destination.h"
#include "src/program/windows.h"

namespace onnx_fuse::engine {

// Consecutive outputs in one row of an image. Strides count bytes.
struct SlidingRow {
  const char* input;  // The start of the first row that a tap reads.
  int64_t x_stride;
  int64_t tap_row_stride;
  int64_t tap_rows;
  int64_t first_x;  // What the first output's first tap reads, which may be padding.
  int64_t input_width;
  const char* weights;  // Of that tap.
  int64_t tap_stride;
  int64_t outputs;
  int64_t channels;
  int64_t first_row;  // In the destination.
};

using SlidingFunction = void (*)(const SlidingRow& row, const Destination& to);

// Null if the window has none.
SlidingFunction SlidingFunctionFor(const program::Window& window, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_SLIDING_H_
