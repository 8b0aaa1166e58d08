// The vector type of one instruction set, and the building blocks of the math functions.

#if defined(ONNX_FUSE_SRC_ENGINE_VECTOR_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_VECTOR_VECTOR_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_VECTOR_VECTOR_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_VECTOR_VECTOR_INL_H_
#endif

#include <algorithm>
#include <limits>
#include <utility>

#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using D = hn::ScalableTag<float>;
using DI = hn::RebindToSigned<D>;
using DHalf = hn::Rebind<hwy::float16_t, D>;
using V = hn::Vec<D>;
using VI = hn::Vec<DI>;
using M = hn::Mask<D>;

inline constexpr int kLanes = HWY_MAX_LANES_D(D);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNaN = std::numeric_limits<float>::quiet_NaN();

HWY_INLINE V Splat(float value) { return hn::Set(D(), value); }
HWY_INLINE V Truth(M mask) { return hn::IfThenElseZero(mask, Splat(1)); }

// Whether a masked lane is never touched.
inline constexpr bool kHasMaskedLoads = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2;

template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadFirst(Tag tag, const hn::TFromD<Tag>* run, int64_t count) {
  static_assert(sizeof(*run) == sizeof(float));
  return kHasMaskedLoads ? hn::MaskedLoad(hn::FirstN(tag, count), tag, run) : hn::LoadN(tag, run, count);
}

// In halves, because AVX2's masked store takes AMD's processors as long as a dozen others.
template <class Vector>
HWY_INLINE void StoreFirst(Vector v, float* run, int64_t count) {
  const hn::DFromV<Vector> tag;
  constexpr int kAll = HWY_MAX_LANES_D(decltype(tag));
  if constexpr (HWY_TARGET == HWY_AVX3) {
    hn::StoreN(v, tag, run, count);
  } else if (count >= kAll) {
    hn::StoreU(v, tag, run);
  } else if constexpr (kAll > 1) {
    const hn::Half<decltype(tag)> half;
    auto rest = hn::LowerHalf(half, v);
    if (count >= kAll / 2) {
      hn::StoreU(std::exchange(rest, hn::UpperHalf(half, v)), half, run);
      run += kAll / 2;
      count -= kAll / 2;
    }
    if (count > 0) StoreFirst(rest, run, count & (kAll / 2 - 1));
  }
}

// Up to a vector of a row, from the given column, and zeros past its end.
HWY_INLINE V LoadFrom(const float* row, int64_t column, int64_t length) {
  if (column + kLanes <= length) return hn::LoadU(D(), row + column);
  return LoadFirst(D(), row + column, std::max<int64_t>(length - column, 0));
}

// Bounds that let a NaN in x through. x86 returns the second operand when either is NaN.
HWY_INLINE V AtLeast(V x, V low) { return HWY_ARCH_X86 ? hn::Max(low, x) : hn::IfThenElse(x < low, low, x); }
HWY_INLINE V AtMost(V x, V high) {
  return HWY_ARCH_X86 ? hn::Min(high, x) : hn::IfThenElse(x > high, high, x);
}
HWY_INLINE V Within(V x, float low, float high) { return AtMost(AtLeast(x, Splat(low)), Splat(high)); }

HWY_INLINE V FromFloat16(hn::Vec<DHalf> halves) {
  const V v = hn::PromoteTo(D(), halves);
  if (HWY_TARGET != HWY_SSE2) return v;
  // Without the instruction, Highway reads an infinity as 65536 and a NaN as more.
  return hn::IfThenElse(hn::Abs(v) < Splat(65536), v, hn::Or(v, Splat(kInfinity)));
}

// c0 + c1 x + c2 x² + ...
template <typename... Rest>
HWY_INLINE V Polynomial(V x, float c0, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(c0);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(c0));
  }
}

// A whole number, found by adding a constant so large that the fraction is rounded away. The sum's low bits
// are then the number itself.
struct Whole {
  static constexpr float kShift = 12582912.0f;  // 1.5 × 2²³
  V shifted;

  HWY_INLINE static Whole Nearest(V x) { return {x + Splat(kShift)}; }
  HWY_INLINE static Whole Nearest(V x, float factor) { return {hn::MulAdd(x, Splat(factor), Splat(kShift))}; }
  HWY_INLINE V Value() const { return shifted - Splat(kShift); }
};

// x 2ⁿ for |n| ≤ 250, overflowing and underflowing as a product would.
HWY_INLINE V ScaleByPowerOfTwo(V x, Whole n) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
  return hn::MulByFloorPow2(x, n.Value());
#else
  // Two factors, because 2ⁿ alone may not be a normal float. The shift's own bits fall off the top.
  const auto biased = hn::BitCast(DI(), n.shifted) + hn::Set(DI(), 254);
  const auto half = hn::ShiftRight<1>(biased);
  return x * hn::BitCast(D(), hn::ShiftLeft<23>(half)) * hn::BitCast(D(), hn::ShiftLeft<23>(biased - half));
#endif
}

// Applies a scalar function of two arguments to each lane: the slow path for rare arguments.
HWY_NOINLINE inline void EachLane(float (*function)(float, float), float* x, const float* y) {
  for (int i = 0; i < kLanes; ++i) x[i] = function(x[i], y[i]);
}

HWY_INLINE V EachLane(float (*function)(float, float), V x, V y) {
  HWY_ALIGN float xs[kLanes];
  HWY_ALIGN float ys[kLanes];
  hn::Store(x, D(), xs);
  hn::Store(y, D(), ys);
  EachLane(function, xs, ys);
  return hn::Load(D(), xs);
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
