// Attention's products. The left operand is broadcast a word at a time, so it may lie either way round.

#if defined(ONNX_FUSE_SRC_ENGINE_ATTENTION_PRODUCT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_ATTENTION_PRODUCT_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_ATTENTION_PRODUCT_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_PRODUCT_INL_H_
#endif

#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

// Strides count floats.
struct SmallProduct {
  const float* a;
  int64_t a_row_stride;
  int64_t a_step_stride;
  const float* b;
  int64_t b_stride;
  int64_t steps;
  float* result;
  int64_t result_stride;
  // If set, the result so far is multiplied by these, one for each column, and added.
  const float* factors = nullptr;
  // Rows as wide as b's to fetch, one for each step.
  const float* upcoming = nullptr;
  int64_t upcoming_stride = 0;
};

struct FloatSteps {
  HWY_INLINE static V Add(V a, V b, V sum) { return hn::MulAdd(a, b, sum); }
};

template <typename Steps, int kRows, int kVectors, bool kFetches>
HWY_FLATTEN void MultiplySmall(const SmallProduct& product, int64_t row) {
  V sums[kRows][kVectors];
  ForEachVector(sums, [](int, int, V& sum) HWY_ATTR { sum = Splat(0); });
  const float* a[kRows];
  ONNX_FUSE_UNROLLED(i, kRows) a[i] = product.a + (row + i) * product.a_row_stride;
  const float* b = product.b;
  const float* upcoming = product.upcoming;
  const int64_t end = product.steps * product.a_step_stride;
  int64_t at = 0;
  do {
    V columns[kVectors];
    ONNX_FUSE_UNROLLED(j, kVectors) {
      columns[j] = hn::LoadU(D(), b + j * kLanes);
      if (kFetches && j * sizeof(V) % kCacheLine == 0) __builtin_prefetch(upcoming + j * kLanes);
    }
    ONNX_FUSE_UNROLLED(i, kRows) {
      const V word = SplatWord(reinterpret_cast<const char*>(a[i] + at));
      ONNX_FUSE_UNROLLED(j, kVectors) sums[i][j] = Steps::Add(word, columns[j], sums[i][j]);
    }
    b += product.b_stride;
    if (kFetches) upcoming += product.upcoming_stride;
  } while ((at += product.a_step_stride) != end);
  const int64_t stride = product.result_stride;
  float* const result = product.result + row * stride;
  if (const float* factors = product.factors) {
    ForEachVector(sums, [&](int i, int j, V& sum) HWY_ATTR {
      sum = hn::MulAdd(hn::Load(D(), result + i * stride + j * kLanes), hn::Load(D(), factors + j * kLanes),
                       sum);
    });
  }
  ForEachVector(
      sums, [&](int i, int j, V& sum) HWY_ATTR { hn::Store(sum, D(), result + i * stride + j * kLanes); });
}

// Multiplies up to kRows rows, from `row` on, by up to kVectors vectors.
template <typename Steps, int kRows, int kVectors, bool kFetches>
HWY_INLINE void MultiplyUpTo(const SmallProduct& product, int64_t row, int64_t rows, int64_t vectors) {
  static constexpr auto kFunctions = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
    return std::array{MultiplySmall<Steps, kIndex / kVectors + 1, kIndex % kVectors + 1, kFetches>...};
  }(std::make_integer_sequence<int, kRows * kVectors>());
  kFunctions[(std::min<int64_t>(rows, kRows) - 1) * kVectors + std::min<int64_t>(vectors, kVectors) - 1](
      product, row);
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
