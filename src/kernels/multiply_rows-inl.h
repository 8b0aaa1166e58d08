// Prepares a product of two computed matrices, as in attention.

#if defined(ONNX_FUSE_SRC_KERNELS_MULTIPLY_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_KERNELS_MULTIPLY_ROWS_INL_H_
#undef ONNX_FUSE_SRC_KERNELS_MULTIPLY_ROWS_INL_H_
#else
#define ONNX_FUSE_SRC_KERNELS_MULTIPLY_ROWS_INL_H_
#endif

#include <algorithm>
#include <vector>

#include "src/kernels/integer.h"
#include "src/kernels/isa.h"
#include "src/kernels/vector-inl.h"
#include "src/program/program.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::kernels::HWY_NAMESPACE {

// Up to a vector of a row, from the given column, and zeros past its end.
HWY_INLINE V LoadFrom(const float* row, int64_t column, int64_t length) {
  if (column + kLanes <= length) return hn::LoadU(D(), row + column);
  return hn::LoadN(D(), row + column, std::max<int64_t>(length - column, 0));
}

// A causal or padding mask leaves the last columns of a exactly zero. They add nothing, unless they meet a
// NaN or an infinity in b. Returns the depth that is left without them.
inline int64_t DepthThatMatters(const Product& product) {
  const auto* a = static_cast<const float*>(product.a);
  const auto* b = static_cast<const float*>(product.b);
  int64_t depth = 1;
  for (int64_t row = product.rows - 1; row >= 0 && depth < product.depth; --row) {
    int64_t end = product.depth;
    while (end > depth && end >= kLanes &&
           hn::AllTrue(D(), hn::LoadU(D(), a + row * product.a_row_stride + end - kLanes) == Splat(0))) {
      end -= kLanes;
    }
    depth = std::max(depth, end);
  }
  M poisoned = hn::MaskFalse(D());
  for (int64_t k = depth; k < product.depth; ++k) {
    for (int64_t column = 0; column < product.columns; column += kLanes) {
      poisoned = hn::Or(
          poisoned, hn::Not(hn::IsFinite(LoadFrom(b + k * product.b_row_stride, column, product.columns))));
    }
  }
  return hn::AllFalse(D(), poisoned) ? depth : product.depth;
}

#if HWY_TARGET == HWY_AVX3_ZEN4
// The same product with both operands rounded to bfloat16 and b in panels, in memory that the thread keeps.
inline Product InBFloat16(Product product) {
  static_assert(kLanes == program::kPanelWidth);
  const hn::Repartition<hwy::bfloat16_t, D> halves;
  const hn::Repartition<uint16_t, D> bits;
  const int64_t pairs = DivideUp(product.depth, 2);
  const int64_t a_words = RoundUp(pairs, kLanes);
  const int64_t b_words = RoundUp(product.columns, kLanes) * pairs;
  thread_local std::vector<float> memory;
  memory.resize(std::max<size_t>(memory.size(), b_words + product.rows * a_words + kLanes));
  float* const start =
      memory.data() + (-reinterpret_cast<uintptr_t>(memory.data()) % kCacheLine) / sizeof(float);

  // Lane i of both rows becomes neighbours.
  const auto lane = hn::Iota(bits, 0);
  const auto zip =
      hn::IndicesFromVec(bits, hn::ShiftRight<1>(lane) + hn::ShiftLeft<4>(hn::And(lane, hn::Set(bits, 1))));
  const auto* b = static_cast<const float*>(product.b);
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const float* even = b + 2 * pair * product.b_row_stride;
    const int64_t odd_length = 2 * pair + 1 < product.depth ? product.columns : 0;
    for (int64_t column = 0; column < product.columns; column += kLanes) {
      const auto rows = hn::OrderedDemote2To(halves, LoadFrom(even, column, product.columns),
                                             LoadFrom(even + product.b_row_stride, column, odd_length));
      hn::Store(hn::BitCast(D(), hn::TableLookupLanes(hn::BitCast(bits, rows), zip)), D(),
                start + column * pairs + pair * kLanes);
    }
  }
  for (int64_t row = 0; row < product.rows; ++row) {
    const float* a = static_cast<const float*>(product.a) + row * product.a_row_stride;
    for (int64_t word = 0; word < a_words; word += kLanes) {
      const auto run = hn::OrderedDemote2To(halves, LoadFrom(a, 2 * word, product.depth),
                                            LoadFrom(a, 2 * word + kLanes, product.depth));
      hn::Store(hn::BitCast(D(), run), D(), start + b_words + row * a_words + word);
    }
  }
  product.weights = Product::Weights::kBFloat16Panels;
  product.depth = 2 * pairs;
  product.a = start + b_words;
  product.a_row_stride = 2 * a_words;
  product.b = start;
  return product;
}
#endif

}  // namespace onnx_fuse::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
