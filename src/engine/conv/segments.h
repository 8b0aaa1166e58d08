#ifndef ONNX_FUSE_SRC_ENGINE_CONV_SEGMENTS_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_SEGMENTS_H_

// Cuts the outputs along one axis of a window into runs that use the same taps.

#include <algorithm>
#include <numeric>

#include "src/engine/machine/integer.h"
#include "src/program/windows.h"

namespace onnx_fuse::engine {

// Output i is first + i × step, counted from the tile's origin. Its j-th tap is first_tap + j × tap_step, and
// reads the input at input + i × input_step + j × tap_input_step.
struct Segment {
  int64_t first;
  int64_t count;
  int64_t step;
  int64_t input;
  int64_t input_step;
  int64_t first_tap;
  int64_t taps;
  int64_t tap_step;
  int64_t tap_input_step;

  int64_t LowestInput() const { return input + std::min<int64_t>((taps - 1) * tap_input_step, 0); }
  int64_t HighestInput() const {
    return input + (count - 1) * input_step + std::max<int64_t>((taps - 1) * tap_input_step, 0);
  }
};

// The inputs may lie in the padding. A transposed window has one segment for each position within its stride.
template <typename Visit>
void ForEachSegment(const program::WindowAxis& axis, int64_t origin, int64_t size, Visit visit) {
  if (!axis.transposed)
    return visit(
        Segment{0, size, 1, origin * axis.stride - axis.before, axis.stride, 0, axis.size, 1, axis.dilation});
  const int64_t tap_step = axis.stride / std::gcd(axis.stride, axis.dilation);
  for (int64_t first = 0; first < std::min(size, axis.stride); ++first) {
    const int64_t position = origin + first + axis.before;
    int64_t tap = 0;
    while (tap < axis.size && (position - tap * axis.dilation) % axis.stride != 0) ++tap;
    visit(Segment{first, DivideUp(size - first, axis.stride), axis.stride,
                  (position - tap * axis.dilation) / axis.stride, 1, tap, DivideUp(axis.size - tap, tap_step),
                  tap_step, -tap_step * axis.dilation / axis.stride});
  }
}

// The same without the taps that lie in the padding, which may leave none.
template <typename Visit>
void ForEachClippedSegment(const program::WindowAxis& axis, int64_t origin, int64_t size, Visit visit) {
  ForEachSegment(axis, origin, size, [&](const Segment& whole) {
    const auto is_inside = [&](int64_t output, int64_t tap) {
      const int64_t input = whole.input + output * whole.input_step + tap * whole.tap_input_step;
      return input >= 0 && input < axis.input;
    };
    for (int64_t output = 0; output < whole.count;) {
      int64_t low = 0;
      int64_t high = whole.taps;
      while (low < high && !is_inside(output, low)) ++low;
      while (low < high && !is_inside(output, high - 1)) --high;
      Segment part = whole;
      part.first += output * whole.step;
      part.input += output * whole.input_step + low * whole.tap_input_step;
      part.first_tap += low * whole.tap_step;
      part.taps = high - low;
      part.count = 1;
      if (part.taps == whole.taps && part.taps > 0)
        part.count =
            std::min(whole.count - output, (axis.input - 1 - part.HighestInput()) / whole.input_step + 1);
      visit(part);
      output += part.count;
    }
  });
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_SEGMENTS_H_
