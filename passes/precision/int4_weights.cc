#include "passes/precision/int4_weights.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hwy/base.h"

namespace onnx_fuse {
namespace {

constexpr float kZero = 8;
constexpr float kSmallestScale = 1e-30f;
// Of consecutive vectors, so that reading columns uses whole cache lines.
constexpr int64_t kVectorsAtOnce = 16;

// One block of each of several vectors, side by side, so that loops over them vectorize.
using Lanes = std::array<float, kVectorsAtOnce>;
using Blocks = std::array<Lanes, kInt4Block>;

float Inverse(float scale) { return std::abs(scale) > kSmallestScale ? 1 / scale : 0; }

// The nearest of -8 to 7, for a number that is not huge.
float Level(float x) {
  constexpr float kDropsFraction = 12582912;
  const float whole = x + kDropsFraction - kDropsFraction;
  const float raised = whole < -kZero ? -kZero : whole;
  return raised > kZero - 1 ? kZero - 1 : raised;
}

class Matrix {
 public:
  Matrix(const Tensor& tensor, bool by_rows)
      : bytes_(tensor.bytes().data()),
        vectors_(tensor.dims()[by_rows ? 0 : 1]),
        depth_(tensor.dims()[by_rows ? 1 : 0]),
        vector_stride_(by_rows ? depth_ : 1),
        depth_stride_(by_rows ? 1 : vectors_) {}

  int64_t vectors() const { return vectors_; }
  int64_t blocks() const { return depth_ / kInt4Block; }
  int64_t CountFrom(int64_t first) const { return std::min(kVectorsAtOnce, vectors_ - first); }

  Blocks Read(int64_t first, int64_t block) const {
    Blocks x{};
    for (int64_t k = 0; k < kInt4Block; ++k) {
      const char* start =
          bytes_ + (first * vector_stride_ + (block * kInt4Block + k) * depth_stride_) * sizeof(float);
      for (int64_t i = 0; i < CountFrom(first); ++i)
        std::memcpy(&x[k][i], start + i * vector_stride_ * sizeof(float), sizeof(float));
    }
    return x;
  }

 private:
  const char* bytes_;
  int64_t vectors_;
  int64_t depth_;
  int64_t vector_stride_;
  int64_t depth_stride_;
};

// The usual scale maps the largest element to -8. This tries others near it, fits each to the levels that it
// gives by least squares, and keeps the best. Large elements count more, as a model depends more on them.
Lanes ChooseScales(const Blocks& x, const float* importance) {
  Lanes extreme{};
  Lanes mean_square{};
  for (const Lanes& row : x) {
    for (size_t i = 0; i < row.size(); ++i) {
      extreme[i] = std::abs(row[i]) > std::abs(extreme[i]) ? row[i] : extreme[i];
      mean_square[i] += row[i] * row[i] / kInt4Block;
    }
  }
  Lanes scales{};
  Lanes best{};
  for (const float level : {-8.0f, -8.8f, -8.4f, -7.7f, -7.4f, -7.1f, -6.8f, 7.4f, 7.0f, 6.7f}) {
    Lanes factors;
    std::ranges::transform(extreme, factors.begin(), [&](float largest) { return level * Inverse(largest); });
    Lanes cross{};
    Lanes square{};
    for (int64_t k = 0; k < kInt4Block; ++k) {
      const Lanes& row = x[k];
      for (size_t i = 0; i < row.size(); ++i) {
        const float code = Level(row[i] * factors[i]);
        const float weighted = importance[k] * (mean_square[i] + 4 * row[i] * row[i]) * code;
        cross[i] += weighted * row[i];
        square[i] += weighted * code;
      }
    }
    for (size_t i = 0; i < scales.size(); ++i) {
      const float scale = cross[i] / square[i];
      if (scale * cross[i] > best[i]) std::tie(scales[i], best[i]) = std::pair(scale, scale * cross[i]);
    }
  }
  for (size_t i = 0; i < scales.size(); ++i) {
    // The sums of very large or very small elements say nothing.
    if (!std::isnormal(best[i]) || !std::isfinite(mean_square[i])) scales[i] = extreme[i] / -kZero;
  }
  return scales;
}

bool IsFinite(const Blocks& x) {
  return std::ranges::all_of(
      x, [](const Lanes& row) { return std::ranges::all_of(row, [](float v) { return std::isfinite(v); }); });
}

void WriteCodes(const Matrix& matrix, std::span<const hwy::bfloat16_t> scales, const Tensor::Sink& sink) {
  constexpr int64_t kBlockBytes = kInt4Block / 2;
  std::string bytes;
  for (int64_t first = 0; first < matrix.vectors(); first += kVectorsAtOnce) {
    bytes.resize(matrix.CountFrom(first) * matrix.blocks() * kBlockBytes);
    for (int64_t block = 0; block < matrix.blocks(); ++block) {
      const Blocks x = matrix.Read(first, block);
      for (int64_t i = 0; i < matrix.CountFrom(first); ++i) {
        const float factor = Inverse(hwy::F32FromBF16(scales[(first + i) * matrix.blocks() + block]));
        const auto code = [&](int64_t k) { return static_cast<int>(Level(x[k][i] * factor) + kZero); };
        for (int64_t k = 0; k < kBlockBytes; ++k)
          bytes[(i * matrix.blocks() + block) * kBlockBytes + k] =
              static_cast<char>(code(2 * k) | code(2 * k + 1) << 4);
      }
    }
    sink(bytes);
  }
}

}  // namespace

std::optional<Int4Weights> QuantizeInBlocks(const Tensor& tensor, bool by_rows,
                                            const std::vector<float>& importance) {
  const Matrix matrix(tensor, by_rows);
  // Kept, because the search is the slow part.
  const auto scales = std::make_shared<std::vector<hwy::bfloat16_t>>(matrix.vectors() * matrix.blocks());
  bool is_finite = true;
  for (int64_t first = 0; is_finite && first < matrix.vectors(); first += kVectorsAtOnce) {
    for (int64_t block = 0; block < matrix.blocks(); ++block) {
      const Blocks x = matrix.Read(first, block);
      is_finite = is_finite && IsFinite(x);
      const Lanes chosen = ChooseScales(x, &importance[block * kInt4Block]);
      for (int64_t i = 0; i < matrix.CountFrom(first); ++i)
        (*scales)[(first + i) * matrix.blocks() + block] = hwy::BF16FromF32(chosen[i]);
    }
  }
  tensor.Evict();
  if (!is_finite) return std::nullopt;
  const auto write_scales = [scales](const Tensor::Sink& sink) {
    std::vector<float> wide(scales->size());
    std::ranges::transform(*scales, wide.begin(), hwy::F32FromBF16);
    sink({reinterpret_cast<const char*>(wide.data()), wide.size() * sizeof(float)});
  };
  return Int4Weights{
      Tensor::Lazy(ElementType::kUint8, {matrix.vectors(), matrix.blocks(), kInt4Block / 2}, {tensor},
                   [=](const Tensor::Sink& sink) { WriteCodes({tensor, by_rows}, *scales, sink); }),
      Tensor::Lazy(ElementType::kFloat32, {matrix.vectors(), matrix.blocks()}, {}, write_scales)};
}

}  // namespace onnx_fuse
