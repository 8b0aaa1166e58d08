#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_ARRAY_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_ARRAY_H_

// Tensors of ranges, computed in the plainest way and with no code of the product.

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "tests/differential/range.h"

namespace onnx_fuse::differential {

using Dims = std::vector<int64_t>;

struct Array {
  Dims dims;
  std::vector<Range> elements;

  static Array Scalar(double value) { return {{}, {Range::Of(value)}}; }
  int rank() const { return static_cast<int>(dims.size()); }
};

int64_t Count(std::span<const int64_t> dims);
Dims Iota(int64_t first, int64_t end);
std::optional<Dims> Broadcast(const Dims& a, const Dims& b);

Array Map(Array x, const std::function<Range(const Range&)>& function);
Array Map(const Array& a, const Array& b, const std::function<Range(const Range&, const Range&)>& function);

Array Reshaped(Array x, Dims dims);
Array Expanded(const Array& x, const Dims& dims);
Array Transposed(const Array& x, const Dims& order);
// The given positions along one axis.
Array Taken(const Array& x, int axis, const Dims& positions);
Array Joined(const Array& a, const Array& b, int axis);

// These keep the reduced axes.
Array Reduced(const Array& x, const Dims& axes, Range (*reduce)(std::span<const Range>));
Array Mean(const Array& x, const Dims& axes);
Array Largest(const Array& x, const Dims& axes);

// Of operands with at least two axes.
Array Product(const Array& a, const Array& b);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_ARRAY_H_
