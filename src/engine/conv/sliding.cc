#include "src/engine/conv/sliding.h"

#include <utility>

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/conv/sliding.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/destination-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// With a row of seven weights they fit sixteen registers, and most images are a multiple as wide.
constexpr int kOutputs = 7;

// The outputs of one patch, and those of its inputs that exist.
struct Span {
  int64_t first_output;
  int64_t outputs;
  int64_t first_x;
  int64_t low;
  int64_t high;
};

template <int kWidth, int kStride, typename Lanes>
HWY_INLINE void SumPatch(const SlidingRow& row, const Destination& to, const Span& span, int64_t channel,
                         Lanes lanes) {
  V y[kOutputs][1];
  ForEachVector(y, [&](int, int, V& v) HWY_ATTR { v = Splat(0); });
  const auto load = [&](const char* run)
                        HWY_ATTR { return lanes.Load(D(), reinterpret_cast<const float*>(run)); };
  const char* inputs = row.input + (span.first_x + span.low) * row.x_stride + channel * sizeof(float);
  const char* tap = row.weights + channel * sizeof(float);
  for (int64_t tap_row = 0; tap_row < row.tap_rows; ++tap_row, inputs += row.tap_row_stride) {
    V weights[kWidth];
    ONNX_FUSE_UNROLLED(k, kWidth) weights[k] = load(std::exchange(tap, tap + row.tap_stride));
    const char* input = inputs;
#pragma GCC unroll 32
    for (int i = 0; i < (kOutputs - 1) * kStride + kWidth; ++i) {
      if (i >= span.high) break;
      if (i < kWidth - 1 && i < span.low) continue;
      // The hardware cannot tell from these strides what the next patch reads.
      if (i < kOutputs * kStride) __builtin_prefetch(input + kOutputs * kStride * row.x_stride);
      const V x = load(std::exchange(input, input + row.x_stride));
      ONNX_FUSE_UNROLLED(output, kOutputs) {
        if (const int k = i - output * kStride; k >= 0 && k < kWidth)
          y[output][0] = hn::MulAdd(x, weights[k], y[output][0]);
      }
    }
  }
  const int64_t first = row.first_row + span.first_output;
  if (span.outputs == kOutputs) {
    Finish(y, to, first, channel, lanes);
    return StorePatch(y, to.rows + first, channel, lanes);
  }
  ONNX_FUSE_UNROLLED(i, kOutputs - 1) {
    if (i == span.outputs) break;
    V one[1][1] = {{y[i][0]}};
    Finish(one, to, first + i, channel, lanes);
    StorePatch(one, to.rows + first + i, channel, lanes);
  }
}

template <int kWidth, int kStride>
HWY_FLATTEN void Slide(const SlidingRow& given_row, const Destination& given_to) {
  // Copies, which the stores cannot be taken to change.
  const SlidingRow row = given_row;
  const Destination to = given_to;
  for (int64_t first = 0; first < row.outputs; first += kOutputs) {
    const int64_t outputs = std::min<int64_t>(kOutputs, row.outputs - first);
    const int64_t x = row.first_x + first * kStride;
    const Span span{first, outputs, x, std::max<int64_t>(-x, 0),
                    std::min((outputs - 1) * kStride + kWidth, row.input_width - x)};
    ForEachRun(row.channels, [&](int64_t channel, auto lanes)
                                 HWY_ATTR { SumPatch<kWidth, kStride>(row, to, span, channel, lanes); });
  }
}

// For each width and then each stride.
constexpr SlidingFunction kSlides[3][2] = {
    {Slide<3, 1>, Slide<3, 2>}, {Slide<5, 1>, Slide<5, 2>}, {Slide<7, 1>, nullptr}};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

SlidingFunction SlidingFunctionFor(const program::Window& window, const Machine& machine) {
  constexpr int64_t kFewestOutputs = 4;
  const program::WindowAxis& x = window.axes[1];
  if (x.transposed || x.dilation > 1 || x.stride > 2 || (x.size != 3 && x.size != 5 && x.size != 7) ||
      x.before >= x.size || x.output < kFewestOutputs)
    return nullptr;
  return (*ONNX_FUSE_FOR_MACHINE(machine, kSlides))[x.size / 2 - 1][x.stride - 1];
}

}  // namespace onnx_fuse::engine
#endif
