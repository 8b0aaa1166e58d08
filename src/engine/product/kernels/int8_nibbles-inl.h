// x86's multiplication of bytes for a few rows, and what int8_bytes.cc shares with it. A row is 16 × high +
// low, and sixteen products of a nibble fit 16 bits whatever the weights.

#if defined(ONNX_FUSE_SRC_ENGINE_PRODUCT_KERNELS_INT8_NIBBLES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_PRODUCT_KERNELS_INT8_NIBBLES_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_PRODUCT_KERNELS_INT8_NIBBLES_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_KERNELS_INT8_NIBBLES_INL_H_
#endif

#include "src/engine/product/dot-inl.h"
#include "src/engine/product/multiply.h"
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
using DU8 = hn::Repartition<uint8_t, D>;
using DI8 = hn::Repartition<int8_t, D>;
using DI16 = hn::Repartition<int16_t, D>;
using Bytes = hn::Vec<DU8>;
using SignedBytes = hn::Vec<DI8>;
using Halves = hn::Vec<DI16>;

inline constexpr int64_t kStepBytes = StepBytes(Activations::kUint8);

HWY_INLINE Bytes Factor(const char* address) { return hn::BitCast(DU8(), SplatWord(address)); }
HWY_INLINE Halves Pairs(Bytes a, SignedBytes w) { return hn::SatWidenMulPairwiseAdd(DI16(), a, w); }
HWY_INLINE VI Widen(Halves sums, int16_t factor = 1) {
  return hn::WidenMulPairwiseAdd(DI(), sums, hn::Set(DI16(), factor));
}

HWY_INLINE SignedBytes WeightsAt(const char* panel, int64_t at, int vector) {
  return hn::LoadU(DI8(), reinterpret_cast<const int8_t*>(panel + at * kPanelWidth + vector * sizeof(V)));
}

// Of rows in scratch. An odd number of lines spreads them over the cache's sets.
inline int64_t RowStride(int64_t steps) {
  return RoundUp(steps * kStepBytes + sizeof(V), kCacheLine) | kCacheLine;
}

// How far ahead patches fetch weights that they read about once.
inline int64_t BytesAhead(const TileProduct& product) {
  return std::max<int64_t>(product.b.panel_stride, 4096);
}

// Calls visit(load, store) for each vector of the depth. load(row) reads it from one of the product's rows,
// and store(v, row) writes it to one in scratch. What a short run writes past its end, the next one replaces.
template <typename Visit>
HWY_INLINE void ForEachRowVector(const TileProduct& product, Visit visit) {
  for (const DepthRun& run : product.depth.runs()) {
    ForEachRun(run.steps, [&](int64_t step, auto lanes) HWY_ATTR {
      const int64_t from = product.a_offset + run.a_offset + step * kStepBytes;
      const int64_t to = (run.first_step + step) * kStepBytes;
      const auto load = [&](const char* row) HWY_ATTR {
        return hn::BitCast(DU8(), lanes.Load(DI(), reinterpret_cast<const int32_t*>(row + from)));
      };
      const auto store = [&](Bytes v, char* row)
                             HWY_ATTR { hn::StoreU(v, DU8(), reinterpret_cast<uint8_t*>(row + to)); };
      visit(load, store);
    });
  }
}

// `nibbles` has each row's high ones and then its low ones.
template <int kHeight>
HWY_FLATTEN void MultiplyNibbles(const TileProduct& product, const char* nibbles, const char* panel,
                                 const Patch& patch) {
  constexpr int64_t kRunBytes = 8 * kStepBytes;
  const int64_t stride = RowStride(product.depth.steps());
  const int64_t end = product.depth.steps() * kStepBytes;
  const char* const ahead = panel + BytesAhead(product);
  VI sums[kHeight][kPanelVectors];
  ForEachVector(sums, [](int, int, VI& sum) HWY_ATTR { sum = hn::Zero(DI()); });
  for (int64_t at = 0; at < end;) {
    Halves parts[2 * kHeight][kPanelVectors];
    ForEachVector(parts, [](int, int, Halves& part) HWY_ATTR { part = hn::Zero(DI16()); });
    const auto add_step = [&]() HWY_ATTR {
      __builtin_prefetch(ahead + at * kPanelWidth, 0, 2);
      ForEachVector(parts, [&](int i, int j, Halves& part) HWY_ATTR {
        const Halves more = Pairs(Factor(nibbles + i * stride + at), WeightsAt(panel, at, j));
        part = hn::BitCast(DI16(), InRegister(hn::BitCast(DI(), part + more)));
      });
      at += kStepBytes;
    };
    if (at + kRunBytes <= end) {
      ONNX_FUSE_UNROLLED(step, kRunBytes / kStepBytes) add_step();
    } else {
      while (at < end) add_step();
    }
    ForEachVector(sums, [&](int i, int j, VI& sum) HWY_ATTR {
      sum = sum + Widen(parts[2 * i][j], 16) + Widen(parts[2 * i + 1][j]);
    });
  }
  DeliverPatch(sums, patch, patch.columns, patch.row, patch.column);
}

// The scratch must hold twice the rows.
HWY_FLATTEN inline void MultiplyInNibbles(const TileProduct& product) {
  const int64_t stride = RowStride(product.depth.steps());
  ForEachRowVector(product, [&](auto load, auto store) HWY_ATTR {
    for (int64_t row = 0; row < product.rows; ++row) {
      const Bytes v = load(product.a[row]);
      store(hn::ShiftRight<4>(v), product.scratch + 2 * row * stride);
      store(hn::And(v, hn::Set(DU8(), 15)), product.scratch + (2 * row + 1) * stride);
    }
  });
  static constexpr decltype(&MultiplyNibbles<1>) kOfHeight[] = {MultiplyNibbles<1>, MultiplyNibbles<2>};
  Patch patch{.to = &product.to, .accumulates = product.accumulates, .finishes = product.finishes};
  const char* panel = product.b.start;
  for (int64_t column = 0; column < product.columns; column += kPanelWidth, panel += product.b.panel_stride) {
    patch.column = product.first_column + column;
    patch.columns = std::min(kPanelWidth, product.columns - column);
    for (patch.row = 0; patch.row < product.rows; patch.row += 2)
      kOfHeight[patch.row + 1 < product.rows ? 1 : 0](product, product.scratch + 2 * patch.row * stride,
                                                      panel, patch);
  }
}
#endif

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
