// Transposing in blocks of 4 × 4, which needs no shuffle across 128-bit lanes. A quad is four floats.

#if defined(ONNX_FUSE_SRC_ENGINE_VECTOR_QUADS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_VECTOR_QUADS_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_VECTOR_QUADS_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_VECTOR_QUADS_INL_H_
#endif

#include "src/engine/vector/targets.h"
#include "src/engine/vector/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

using DQuad = hn::FixedTag<float, 4>;

// The i-th quad is load(i).
template <class Tag = D, int kFirst = 0, typename Load>
HWY_INLINE hn::Vec<Tag> JoinQuads(Load load) {
  constexpr int kQuads = HWY_MAX_LANES_D(Tag) / 4;
  if constexpr (kQuads == 1) {
    return load(kFirst);
  } else {
    using Half = hn::Half<Tag>;
    return hn::Combine(Tag(), JoinQuads<Half, kFirst + kQuads / 2>(load), JoinQuads<Half, kFirst>(load));
  }
}

// The i-th quad comes from address(i).
template <typename Address>
HWY_INLINE V LoadQuads(Address address) {
  return JoinQuads([&](int quad) HWY_ATTR { return hn::LoadU(DQuad(), address(quad)); });
}

// Calls visit(i, the i-th quad).
template <int kFirst = 0, class Vector, typename Visit>
HWY_INLINE void ForEachQuad(Vector v, Visit visit) {
  constexpr int kQuads = HWY_MAX_LANES_D(hn::DFromV<Vector>) / 4;
  if constexpr (kQuads == 1) {
    visit(kFirst, v);
  } else {
    const hn::Half<hn::DFromV<Vector>> half;
    ForEachQuad<kFirst>(hn::LowerHalf(half, v), visit);
    ForEachQuad<kFirst + kQuads / 2>(hn::UpperHalf(half, v), visit);
  }
}

// Within each quad, lane j of vector i becomes lane i of vector j.
HWY_INLINE void TransposeQuads(V (&v)[4]) {
  const hn::Repartition<double, D> pairs;
  const auto low01 = hn::BitCast(pairs, hn::InterleaveLower(D(), v[0], v[1]));
  const auto low23 = hn::BitCast(pairs, hn::InterleaveLower(D(), v[2], v[3]));
  const auto high01 = hn::BitCast(pairs, hn::InterleaveUpper(D(), v[0], v[1]));
  const auto high23 = hn::BitCast(pairs, hn::InterleaveUpper(D(), v[2], v[3]));
  v[0] = hn::BitCast(D(), hn::InterleaveLower(pairs, low01, low23));
  v[1] = hn::BitCast(D(), hn::InterleaveUpper(pairs, low01, low23));
  v[2] = hn::BitCast(D(), hn::InterleaveLower(pairs, high01, high23));
  v[3] = hn::BitCast(D(), hn::InterleaveUpper(pairs, high01, high23));
}

template <class Vector>
HWY_INLINE hn::Vec<DQuad> SumOfQuads(Vector v) {
  if constexpr (HWY_MAX_LANES_D(hn::DFromV<Vector>) == 4) {
    return v;
  } else {
    const hn::Half<hn::DFromV<Vector>> half;
    return SumOfQuads(hn::LowerHalf(half, v) + hn::UpperHalf(half, v));
  }
}

// Lane i is the sum of all lanes of vector i.
HWY_INLINE hn::Vec<DQuad> SumsOfFour(const V (&v)[4]) {
  const hn::Repartition<double, D> pairs;
  const auto fold = [&](V a, V b) HWY_ATTR {
    return hn::BitCast(pairs, hn::InterleaveLower(D(), a, b) + hn::InterleaveUpper(D(), a, b));
  };
  const auto first = fold(v[0], v[1]);
  const auto second = fold(v[2], v[3]);
  return SumOfQuads(hn::BitCast(D(), hn::InterleaveLower(pairs, first, second)) +
                    hn::BitCast(D(), hn::InterleaveUpper(pairs, first, second)));
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
