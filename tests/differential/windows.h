#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_WINDOWS_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_WINDOWS_H_

// The geometry that convolutions and pools share.

#include "tests/differential/draft.h"

namespace onnx_fuse::differential {

enum class Sliding : uint8_t { kConv, kTransposed, kPool, kUndilatedPool };

// Along one spatial axis.
struct Window {
  int64_t size;  // Of the input.
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  int64_t count = 0;  // Of the output.

  int64_t extent() const { return (kernel - 1) * dilation + 1; }
};

struct Windows {
  Sliding sliding;
  std::vector<Window> axes;
  Attributes attributes;

  Dims Each(int64_t Window::* field) const;
};

// For an image of these dimensions. With `keep_size`, the output is as large as the input.
Windows AnyWindows(Draft& draft, const Dims& image, Sliding sliding, bool keep_size = false);

// [batch, channels, spatial...] → [batch, channels, positions, taps]. A tap in the padding is `padding`, and
// one past it is an empty range.
Array Patches(const Array& x, const Windows& windows, const Range& padding);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_WINDOWS_H_
