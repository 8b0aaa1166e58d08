// Moves rows into lanes and back, and rounds pairs, for the kernel whose lanes are queries.

#if defined(ONNX_FUSE_SRC_ENGINE_ATTENTION_LANES_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_ATTENTION_LANES_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_ATTENTION_LANES_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_LANES_INL_H_
#endif

#include "src/engine/product/dot-inl.h"
#include "src/engine/product/patch-inl.h"
#include "src/engine/vector/math-inl.h"
#include "src/engine/vector/quads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

// Calls visit(i, the elements rows[lane][first + i]) for each i below count.
template <typename Visit>
HWY_INLINE void ForEachColumn(const float* const* rows, int64_t first, int64_t count, Visit visit) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    V columns[4];
    ONNX_FUSE_UNROLLED(k, 4) columns[k] = LoadQuads([&](int quad) { return rows[4 * quad + k] + first + i; });
    TransposeQuads(columns);
    ONNX_FUSE_UNROLLED(k, 4) visit(i + k, columns[k]);
  }
  for (; i < count; ++i) {
    HWY_ALIGN float column[kLanes];
    for (int lane = 0; lane < kLanes; ++lane) column[lane] = rows[lane][first + i];
    visit(i, hn::Load(D(), column));
  }
}

// Makes rows[lane][i] a lane of column(i).
template <typename Column>
HWY_INLINE void StoreColumns(float* const* rows, int64_t count, Column column) {
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    V columns[4];
    ONNX_FUSE_UNROLLED(k, 4) columns[k] = column(i + k);
    TransposeQuads(columns);
    ONNX_FUSE_UNROLLED(k, 4)
      ForEachQuad(columns[k],
                  [&](int quad, auto four) HWY_ATTR { hn::StoreU(four, DQuad(), rows[4 * quad + k] + i); });
  }
  for (; i < count; ++i) {
    HWY_ALIGN float lanes[kLanes];
    hn::Store(column(i), D(), lanes);
    for (int lane = 0; lane < kLanes; ++lane) rows[lane][i] = lanes[lane];
  }
}

// A step is a pair of bfloat16. Only AVX-512 has the instructions; the plain forms let any machine test the
// code around them.
struct BFloat16Steps {
#if HWY_TARGET == HWY_AVX3
  HWY_INLINE static V Add(V a, V b, V sum) { return DotBFloat16(a, b, sum); }
  HWY_INLINE static V InOrder(V first, V second) { return hn::BitCast(D(), RoundBoth(first, second)); }
  HWY_INLINE static V Pairs(V first, V second) { return hn::BitCast(D(), RoundToPairs(first, second)); }
#else
  HWY_INLINE static V Add(V a, V b, V sum) {
    const auto low = [](V v) HWY_ATTR { return hn::BitCast(D(), hn::ShiftLeft<16>(hn::BitCast(DI(), v))); };
    const auto high = [](V v) HWY_ATTR { return hn::And(v, hn::BitCast(D(), hn::Set(DI(), -65536))); };
    return hn::MulAdd(low(a), low(b), hn::MulAdd(high(a), high(b), sum));
  }
  HWY_INLINE static V InOrder(V first, V second) {
    return Pairs(hn::ConcatEven(D(), second, first), hn::ConcatOdd(D(), second, first));
  }
  HWY_INLINE static V Pairs(V first, V second) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<D>(), math::ToBFloat16(first));
    return hn::Or(hn::BitCast(D(), hn::ShiftRight<16>(bits)), math::ToBFloat16(second));
  }
#endif
};

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
