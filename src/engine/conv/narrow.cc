#include "src/engine/conv/narrow.h"

#include <algorithm>

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/conv/narrow.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/destination-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;

HWY_INLINE const float* Pixel(const TapRows& work, int64_t row, const Tap& tap) {
  return reinterpret_cast<const float*>(work.pixels[row] + tap.offset);
}

// Groups of as many columns as channels, whose number divides a vector or is a multiple of it.
template <int kSize>
class EvenGroups {
 public:
  HWY_INLINE EvenGroups(const TapRows& /*work*/, int64_t column) : column_(column) {}

  static constexpr int size() { return kSize; }

  // The j-th channel of each lane's own group.
  template <typename Lanes>
  HWY_INLINE V Member(const float* pixel, int j, Lanes lanes) const {
    if constexpr (kSize >= kLanes) {
      return Splat(pixel[column_ / kSize * kSize + j]);
    } else if constexpr (kSize <= 4) {
      const VI member = hn::And(hn::Iota(DI(), 0), hn::Set(DI(), 3 & -kSize)) + hn::Set(DI(), j);
      const VI bytes = member * hn::Set(DI(), 0x04040404) + hn::Set(DI(), 0x03020100);
      return hn::BitCast(D(),
                         hn::TableLookupBytes(hn::BitCast(DI(), lanes.Load(D(), pixel + column_)), bytes));
    } else {
      const VI member = hn::And(hn::Iota(DI(), 0), hn::Set(DI(), -kSize)) + hn::Set(DI(), j);
      return hn::TableLookupLanes(lanes.Load(D(), pixel + column_), hn::IndicesFromVec(D(), member));
    }
  }

 private:
  int64_t column_;
};

// Groups with more columns than channels, so that one vector of the input holds a member of each lane's.
class WideningGroups {
 public:
  HWY_INLINE WideningGroups(const TapRows& work, int64_t column)
      : size_(static_cast<int>(work.filters->channels)) {
    const int64_t width = work.filters->columns / work.filters->groups;
    const int64_t group = (work.first_column + column) / width;
    const V place = hn::Iota(D(), static_cast<float>(work.first_column + column - group * width) + 0.5f);
    offsets_ = hn::ConvertTo(DI(), place / Splat(static_cast<float>(width))) * hn::Set(DI(), size_);
    first_ = group * size_;
    left_ = (work.filters->groups - group) * size_;
  }

  int size() const { return size_; }

  template <typename Lanes>
  HWY_INLINE V Member(const float* pixel, int j, Lanes /*lanes*/) const {
    return hn::TableLookupLanes(LoadFrom(pixel + first_, j, left_), hn::IndicesFromVec(D(), offsets_));
  }

 private:
  int size_;
  VI offsets_;
  int64_t first_;
  int64_t left_;
};

// Each lane is a column.
template <typename Groups, int kRows>
HWY_NOINLINE HWY_FLATTEN void SumGroupRows(const TapRows& work, int64_t row) {
  const int64_t panel_size = work.filters->panels.At(0, kPanelWidth);
  ForEachRun(work.channels, [&](int64_t column, auto lanes) HWY_ATTR {
    const Groups groups(work, column);
    V y[kRows][1];
    ForEachVector(y, [&](int, int, V& v) HWY_ATTR { v = Splat(0); });
    const int64_t in_panels = column / kPanelWidth * panel_size + column % kPanelWidth;
    for (const Tap& tap : work.taps) {
#pragma GCC unroll 8
      for (int j = 0; j < groups.size(); ++j) {
        const V weights = hn::LoadU(D(), tap.weights + in_panels + j * kPanelWidth);
        ForEachVector(y, [&](int i, int, V& v) HWY_ATTR {
          v = hn::MulAdd(groups.Member(Pixel(work, row + i, tap), j, lanes), weights, v);
        });
      }
    }
    Finish(y, work.to, row, column, lanes);
    StorePatch(y, work.to.rows + row, column, lanes);
  });
}

template <typename Groups>
void SumGroups(const TapRows& work) {
  // Eight sums keep the multipliers busy.
  int64_t row = 0;
  for (; row + 8 <= work.rows; row += 8) SumGroupRows<Groups, 8>(work, row);
  for (; row + 3 <= work.rows; row += 3) SumGroupRows<Groups, 3>(work, row);
  for (; row < work.rows; ++row) SumGroupRows<Groups, 1>(work, row);
}

// Each lane is a channel, and the lanes are added up at the end.
template <int kColumns, int kRows>
HWY_NOINLINE HWY_FLATTEN void DotRows(const TapRows& work, int64_t row) {
  const int64_t channels = work.filters->channels;
  const int64_t stride = ChannelsPadded(*work.filters);
  V sums[kRows][kColumns];
  ForEachVector(sums, [&](int, int, V& sum) HWY_ATTR { sum = Splat(0); });
  for (const Tap& tap : work.taps) {
    ForEachRun(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
      V weights[kColumns];
      ONNX_FUSE_UNROLLED(j, kColumns) weights[j] = hn::LoadU(D(), tap.weights + j * stride + channel);
      ONNX_FUSE_UNROLLED(i, kRows) {
        const V x = lanes.Load(D(), Pixel(work, row + i, tap) + channel);
        ONNX_FUSE_UNROLLED(j, kColumns) sums[i][j] = hn::MulAdd(x, weights[j], sums[i][j]);
      }
    });
  }
  V y[kRows][1];
  ForEachVector(sums, [&](int i, int j, V& sum) HWY_ATTR {
    const V total = hn::SumOfLanes(D(), sum);
    y[i][0] = j == 0 ? total : hn::IfThenElse(hn::FirstN(D(), j), y[i][0], total);
  });
  Finish(y, work.to, row, 0, FirstLanes{kColumns});
  StorePatch(y, work.to.rows + row, 0, FirstLanes{kColumns});
}

template <int kColumns>
void Dot(const TapRows& work) {
  constexpr int kRows = kColumns == 1 ? 8 : kColumns == 4 ? 2 : 4;
  int64_t row = 0;
  for (; row + kRows <= work.rows; row += kRows) DotRows<kColumns, kRows>(work, row);
  for (; row < work.rows; ++row) DotRows<kColumns, 1>(work, row);
}

constexpr void (*kEvenSums[])(const TapRows&) = {SumGroups<EvenGroups<2>>, SumGroups<EvenGroups<4>>,
                                                 SumGroups<EvenGroups<8>>};
constexpr auto kWideningSum = SumGroups<WideningGroups>;
constexpr void (*kDots[])(const TapRows&) = {Dot<1>, Dot<2>, Dot<3>, Dot<4>};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {
namespace {

Preparation ByColumns(const program::Filters& filters) {
  const int64_t stride = ChannelsPadded(filters);
  const int64_t elements = filters.panels.depth / filters.channels * filters.columns * stride;
  const auto make = [=](const void* input, void* prepared) {
    auto* const target = static_cast<float*>(prepared);
    std::fill_n(target, elements, 0.0f);
    for (int64_t k = 0; k < filters.panels.depth; ++k) {
      for (int64_t column = 0; column < filters.columns; ++column)
        target[(k / filters.channels * filters.columns + column) * stride + k % filters.channels] =
            static_cast<const float*>(input)[filters.panels.At(k, column)];
    }
  };
  return {elements * Info(Type::kF32).bytes, make};
}

}  // namespace

std::optional<NarrowSum> NarrowSumFor(const program::Filters& filters, const Machine& machine) {
  constexpr int64_t kMostDotColumns = 4;
  const int64_t lanes = machine.Lanes();
  const int64_t width = filters.columns / filters.groups;
  const int64_t channels = filters.channels;
  if (filters.panels.type != Type::kF32 || channels == 0 || width == 0) return std::nullopt;
  if (filters.groups == 1) {
    if (width > std::min(kMostDotColumns, lanes / 2) || channels < lanes) return std::nullopt;
    return NarrowSum{"conv by columns", (*ONNX_FUSE_FOR_MACHINE(machine, kDots))[width - 1], false,
                     ByColumns(filters)};
  }
  if (width == channels && width > 1 && 8 % width == 0)
    return NarrowSum{"conv in even groups", (*ONNX_FUSE_FOR_MACHINE(machine, kEvenSums))[width / 4], true};
  // From the group of a vector's first lane to that of its last.
  const int64_t further_groups = lanes % width == 0 ? lanes / width - 1 : (width + lanes - 2) / width;
  if (width >= program::kPanelWidth || channels > width || further_groups * channels >= lanes)
    return std::nullopt;
  return NarrowSum{"conv in widening groups", *ONNX_FUSE_FOR_MACHINE(machine, kWideningSum), false};
}

}  // namespace onnx_fuse::engine
#endif
