#include "src/engine/conv/pixels.h"

#include <limits>

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/conv/pixels.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/destination-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

enum class Combination : uint8_t { kWeightedSum, kMean, kMaximum };

template <Combination kCombination, int kRows, int kVectors, typename Lanes>
HWY_INLINE void CombinePatch(const TapRows& work, int64_t row, int64_t channel, Lanes lanes) {
  V y[kRows][kVectors];
  // As in ONNX Runtime, a maximum starts at the lowest finite number and passes over a NaN.
  const float start = kCombination == Combination::kMaximum ? std::numeric_limits<float>::lowest() : 0;
  ForEachVector(y, [&](int, int, V& v) HWY_ATTR { v = Splat(start); });
  const char* pixels[kRows];
  ONNX_FUSE_UNROLLED(i, kRows) pixels[i] = work.pixels[row + i] + channel * sizeof(float);
  for (const Tap& tap : work.taps) {
    V weights[kVectors];
    if constexpr (kCombination == Combination::kWeightedSum)
      ONNX_FUSE_UNROLLED(j, kVectors) weights[j] = lanes.Load(D(), tap.weights + channel + j * kLanes);
    ForEachVector(y, [&](int i, int j, V& v) HWY_ATTR {
      const V x = lanes.Load(D(), reinterpret_cast<const float*>(pixels[i] + tap.offset) + j * kLanes);
      if constexpr (kCombination == Combination::kWeightedSum) v = hn::MulAdd(x, weights[j], v);
      if constexpr (kCombination == Combination::kMean) v = v + x;
      if constexpr (kCombination == Combination::kMaximum) v = AtLeast(v, x);
    });
  }
  if constexpr (kCombination == Combination::kMean)
    ForEachVector(y, [&](int, int, V& v) HWY_ATTR { v = v / Splat(work.divisor); });
  Finish(y, work.to, row, channel, lanes);
  StorePatch(y, work.to.rows + row, channel, lanes);
}

template <Combination kCombination, int kRows, int kVectors>
HWY_INLINE void CombineRows(const TapRows& work, int64_t row) {
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= work.channels; channel += kVectors * kLanes)
    CombinePatch<kCombination, kRows, kVectors>(work, row, channel, AllLanes());
  for (; channel + kLanes <= work.channels; channel += kLanes)
    CombinePatch<kCombination, kRows, 1>(work, row, channel, AllLanes());
  if (channel < work.channels)
    CombinePatch<kCombination, kRows, 1>(work, row, channel, FirstLanes{work.channels - channel});
}

template <Combination kCombination>
HWY_FLATTEN void Combine(const TapRows& rows) {
  // Copies, which the stores cannot be taken to change.
  const Destination to = rows.to;
  const TapRows work{rows.rows, rows.channels, rows.pixels, rows.taps, to, rows.divisor};
  int64_t row = 0;
  for (; row + 5 <= work.rows; row += 5) CombineRows<kCombination, 5, 2>(work, row);
  for (; row + 2 <= work.rows; row += 2) CombineRows<kCombination, 2, 4>(work, row);
  if (row < work.rows) CombineRows<kCombination, 1, 4>(work, row);
}

HWY_FLATTEN void Blend(const float* const (&pixels)[4], const float (&shares)[4], int64_t channels,
                       float* target) {
  ForEachRun(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    V sum = lanes.Load(D(), pixels[0] + channel) * Splat(shares[0]);
    for (int i = 1; i < 4; ++i) sum = hn::MulAdd(lanes.Load(D(), pixels[i] + channel), Splat(shares[i]), sum);
    lanes.Store(sum, target + channel);
  });
}

constexpr PixelFunctions kFunctions = {Combine<Combination::kWeightedSum>, Combine<Combination::kMean>,
                                       Combine<Combination::kMaximum>, Blend};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const PixelFunctions& PixelFunctionsFor(const Machine& machine) {
  return *ONNX_FUSE_FOR_MACHINE(machine, kFunctions);
}

}  // namespace onnx_fuse::engine
#endif
