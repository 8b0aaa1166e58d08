// Applies a Destination's epilogue to sums in registers, and stores them.

#if defined(ONNX_FUSE_SRC_ENGINE_PRODUCT_DESTINATION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_PRODUCT_DESTINATION_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_PRODUCT_DESTINATION_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_DESTINATION_INL_H_
#endif

#include "src/engine/product/destination.h"
#include "src/engine/vector/targets.h"
#include "src/engine/vector/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

// Moves whole vectors.
struct AllLanes {
  template <class Tag>
  HWY_INLINE hn::Vec<Tag> Load(Tag tag, const hn::TFromD<Tag>* run) const {
    return hn::LoadU(tag, run);
  }
  HWY_INLINE void Store(V v, float* run) const { hn::StoreU(v, D(), run); }
};

// Moves the first lanes of one vector.
struct FirstLanes {
  int64_t count;

  template <class Tag>
  HWY_INLINE hn::Vec<Tag> Load(Tag tag, const hn::TFromD<Tag>* run) const {
    return LoadFirst(tag, run, count);
  }
  HWY_INLINE void Store(V v, float* run) const { StoreFirst(v, run, count); }
};

// Calls visit(the first element, how to move it) for each vector of a row.
template <typename Visit>
HWY_INLINE void ForEachRun(int64_t length, Visit visit) {
  int64_t first = 0;
  for (; first + kLanes <= length; first += kLanes) visit(first, AllLanes());
  if (first < length) visit(first, FirstLanes{length - first});
}

// Calls visit(i, j, the vector) for each vector of a patch.
template <int kRows, int kVectors, typename Vector, typename Visit>
HWY_INLINE void ForEachVector(Vector (&y)[kRows][kVectors], Visit visit) {
  ONNX_FUSE_UNROLLED(i, kRows)
    ONNX_FUSE_UNROLLED(j, kVectors) visit(i, j, y[i][j]);
}

// `y` is the patch of the destination at (row, column).
template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void Finish(V (&y)[kRows][kVectors], const Destination& to, int64_t row, int64_t column,
                       Lanes lanes) {
  const auto load = [&](const float* run, int j)
                        HWY_ATTR { return lanes.Load(D(), run + column + j * kLanes); };
  if (const float* scales = to.row_scales)
    ForEachVector(y, [&](int i, int, V& v) HWY_ATTR { v = v * Splat(scales[row + i]); });
  if (const float* scales = to.column_scales)
    ForEachVector(y, [&](int, int j, V& v) HWY_ATTR { v = v * load(scales, j); });
  if (const float* bias = to.bias)
    ForEachVector(y, [&](int, int j, V& v) HWY_ATTR { v = v + load(bias, j); });
  if (const float* const* addends = to.addends)
    ForEachVector(y, [&](int i, int j, V& v) HWY_ATTR { v = v + load(addends[row + i], j); });
  if (to.clamps) ForEachVector(y, [&](int, int, V& v) HWY_ATTR { v = Within(v, to.low, to.high); });
}

template <int kRows, int kVectors, typename Lanes>
HWY_INLINE void StorePatch(V (&y)[kRows][kVectors], float* const* rows, int64_t column, Lanes lanes) {
  ONNX_FUSE_UNROLLED(i, kRows) {
    float* const run = rows[i] + column;
    ONNX_FUSE_UNROLLED(j, kVectors) lanes.Store(y[i][j], run + j * kLanes);
  }
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
