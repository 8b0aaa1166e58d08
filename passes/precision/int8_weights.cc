#include "passes/precision/int8_weights.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <memory>

#include "src/program/ops.h"

namespace onnx_fuse {
namespace {

constexpr int64_t kBlock = program::kHadamardBlock;

// Takes the matrix in squares of one block of 64 vectors, so that the arithmetic runs across the vectors.
class Quantizer {
 public:
  Quantizer(Tensor matrix, const Int8Weights::Layout& layout)
      : matrix_(std::move(matrix)),
        layout_(layout),
        vectors_(matrix_.dims()[layout.vectors_are_rows ? 0 : 1]),
        length_(matrix_.size() / vectors_) {}

  int64_t vectors() const { return vectors_; }
  std::vector<int64_t> StoredDims() const {
    return layout_.stored_vectors_are_rows ? std::vector{vectors_, length_} : std::vector{length_, vectors_};
  }

  const std::vector<float>& Scales() {
    if (!scales_.empty()) return scales_;
    // The bits of magnitudes are in their order, with NaNs above infinity.
    std::vector<int32_t> largest(vectors_ + kBlock);
    ForEachSquare(layout_.vectors_are_rows, [&](int64_t first, int64_t /*start*/, const Square& square) {
      for (const auto& row : square) {
        for (int64_t j = 0; j < kBlock; ++j)
          largest[first + j] = std::max(largest[first + j], std::bit_cast<int32_t>(row[j]) & INT32_MAX);
      }
    });
    for (int64_t j = 0; j < vectors_; ++j) {
      const auto magnitude = std::bit_cast<float>(largest[j]);
      scales_.push_back(std::isfinite(magnitude) ? magnitude / kInt8Largest : NAN);
    }
    return scales_;
  }

  void WriteBytes(const Tensor::Sink& sink) {
    std::vector<float> factors(vectors_ + kBlock);
    for (int64_t j = 0; j < vectors_; ++j) factors[j] = std::isfinite(1 / Scales()[j]) ? 1 / Scales()[j] : 0;
    const bool by_vector = layout_.stored_vectors_are_rows;
    std::string slab(kBlock * (by_vector ? length_ : vectors_), 0);
    ForEachSquare(by_vector, [&](int64_t first, int64_t start, const Square& square) {
      const int64_t width = std::min(kBlock, vectors_ - first);
      const int64_t depth = std::min(kBlock, length_ - start);
      for (int64_t k = 0; k < depth; ++k) {
        uint8_t rounded[kBlock];
        // Adding 1.5 × 2²³ leaves the nearest whole number in the lowest bits.
        for (int64_t j = 0; j < kBlock; ++j)
          rounded[j] = std::bit_cast<uint32_t>(square[k][j] * factors[first + j] + (0x1.8p23f + kInt8Zero));
        if (!by_vector) std::memcpy(&slab[k * vectors_ + first], rounded, width);
        for (int64_t j = 0; by_vector && j < width; ++j)
          slab[j * length_ + start + k] = static_cast<char>(rounded[j]);
      }
      if (by_vector && start + depth == length_) sink({slab.data(), static_cast<size_t>(width * length_)});
      if (!by_vector && first + width == vectors_) sink({slab.data(), static_cast<size_t>(depth * vectors_)});
    });
  }

 private:
  using Square = float[kBlock][kBlock];  // [position][vector], padded with zeros.

  // Calls visit(the first vector, the first position, the square).
  template <typename Visit>
  void ForEachSquare(bool by_vector, Visit visit) const {
    const char* source = matrix_.bytes().data();
    for (int64_t outer = 0; outer < (by_vector ? vectors_ : length_); outer += kBlock) {
      for (int64_t inner = 0; inner < (by_vector ? length_ : vectors_); inner += kBlock) {
        const auto [first, start] = by_vector ? std::pair(outer, inner) : std::pair(inner, outer);
        Square square;
        Load(source, first, start, square);
        if (layout_.rotates) Rotate(square);
        visit(first, start, square);
      }
    }
  }

  void Load(const char* source, int64_t first, int64_t start, Square& square) const {
    const int64_t width = std::min(kBlock, vectors_ - first);
    const int64_t depth = std::min(kBlock, length_ - start);
    if (width < kBlock || depth < kBlock) std::memset(square, 0, sizeof(square));
    for (int64_t k = 0; !layout_.vectors_are_rows && k < depth; ++k)
      std::memcpy(square[k], source + ((start + k) * vectors_ + first) * sizeof(float),
                  width * sizeof(float));
    for (int64_t j = 0; layout_.vectors_are_rows && j < width; ++j) {
      for (int64_t k = 0; k < depth; ++k)
        std::memcpy(&square[k][j], source + ((first + j) * length_ + start + k) * sizeof(float),
                    sizeof(float));
    }
  }

  // Halving at each of the six levels divides by 64, which makes the matrix its own inverse.
  static void Rotate(Square& square) {
    for (int64_t distance = 1; distance < kBlock; distance *= 2) {
      for (int64_t k = 0; k < kBlock; ++k) {
        if ((k & distance) != 0) continue;
        float* __restrict const low = square[k];
        float* __restrict const high = square[k + distance];
        for (int64_t j = 0; j < kBlock; ++j) {
          const float sum = low[j] + high[j];
          high[j] = (low[j] - high[j]) / 2;
          low[j] = sum / 2;
        }
      }
    }
  }

  Tensor matrix_;
  Int8Weights::Layout layout_;
  int64_t vectors_;
  int64_t length_;
  std::vector<float> scales_;
};

}  // namespace

Int8Weights QuantizeWeights(const Tensor& matrix, const Int8Weights::Layout& layout) {
  const auto quantizer = std::make_shared<Quantizer>(matrix, layout);
  return {Tensor::Lazy(ElementType::kFloat32, {quantizer->vectors()}, {matrix},
                       [quantizer](const Tensor::Sink& sink) {
                         sink({reinterpret_cast<const char*>(quantizer->Scales().data()),
                               quantizer->vectors() * sizeof(float)});
                       }),
          Tensor::Lazy(ElementType::kUint8, quantizer->StoredDims(), {matrix},
                       [quantizer](const Tensor::Sink& sink) { quantizer->WriteBytes(sink); })};
}

}  // namespace onnx_fuse
