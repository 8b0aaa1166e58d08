#include "src/engine/conv/pixels.h"

#include <limits>

#include "src/engine/vector/targets.h"
#include "src/program/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/conv/pixels.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/destination-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// The j-th channel of each lane's own group.
template <int kGroup, typename Lanes>
HWY_INLINE V Member(const float* pixel, int64_t channel, int j, Lanes lanes) {
  if constexpr (kGroup >= kLanes) {
    return Splat(pixel[channel / kGroup * kGroup + j]);
  } else if constexpr (kGroup <= 4) {
    const VI member = hn::And(hn::Iota(DI(), 0), hn::Set(DI(), 3 & -kGroup)) + hn::Set(DI(), j);
    const VI bytes = member * hn::Set(DI(), 0x04040404) + hn::Set(DI(), 0x03020100);
    return hn::BitCast(D(), hn::TableLookupBytes(hn::BitCast(DI(), lanes.Load(D(), pixel + channel)), bytes));
  } else {
    const VI member = hn::And(hn::Iota(DI(), 0), hn::Set(DI(), -kGroup)) + hn::Set(DI(), j);
    return hn::TableLookupLanes(lanes.Load(D(), pixel + channel), hn::IndicesFromVec(D(), member));
  }
}

template <int kGroup, int kRows, typename Lanes>
HWY_INLINE void SumGroupPatch(const TapRows& work, int64_t row, int64_t channel, Lanes lanes) {
  using program::kPanelWidth;
  V y[kRows][1];
  ForEachVector(y, [&](int, int, V& v) HWY_ATTR { v = Splat(0); });
  const int64_t column = channel / kPanelWidth * work.panel_size + channel % kPanelWidth;
  for (const Tap& tap : work.taps) {
    ONNX_FUSE_UNROLLED(j, kGroup) {
      const V weights = hn::LoadU(D(), tap.weights + column + j * kPanelWidth);
      ForEachVector(y, [&](int i, int, V& v) HWY_ATTR {
        v = hn::MulAdd(Member<kGroup>(reinterpret_cast<const float*>(work.pixels[row + i] + tap.offset),
                                      channel, j, lanes),
                       weights, v);
      });
    }
  }
  Finish(y, work.to, row, channel, lanes);
  StorePatch(y, work.to.rows + row, channel, lanes);
}

template <int kGroup, int kRows>
HWY_NOINLINE HWY_FLATTEN void SumGroupRows(const TapRows& work, int64_t row) {
  ForEachRun(work.channels, [&](int64_t channel, auto lanes)
                                HWY_ATTR { SumGroupPatch<kGroup, kRows>(work, row, channel, lanes); });
}

template <int kGroup>
void SumGroupsOf(const TapRows& work) {
  // Eight sums keep the multipliers busy.
  int64_t row = 0;
  for (; row + 8 <= work.rows; row += 8) SumGroupRows<kGroup, 8>(work, row);
  for (; row + 3 <= work.rows; row += 3) SumGroupRows<kGroup, 3>(work, row);
  for (; row < work.rows; ++row) SumGroupRows<kGroup, 1>(work, row);
}

void SumGroups(const TapRows& work) {
  work.group == 2 ? SumGroupsOf<2>(work) : work.group == 4 ? SumGroupsOf<4>(work) : SumGroupsOf<8>(work);
}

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

constexpr PixelFunctions kFunctions = {Combine<Combination::kWeightedSum>, SumGroups,
                                       Combine<Combination::kMean>, Combine<Combination::kMaximum>, Blend};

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
