#include "tests/differential/array.h"

#include <numeric>
#include <utility>

namespace onnx_fuse::differential {
namespace {

int64_t CountAfter(const Dims& dims, int64_t axis) { return Count(std::span(dims).subspan(axis + 1)); }

Array Strided(const Array& x, const Dims& dims, const Dims& strides) {
  Array result{dims, std::vector<Range>(Count(dims))};
  Dims position(dims.size());
  int64_t source = 0;
  for (Range& element : result.elements) {
    element = x.elements[source];
    for (size_t axis = dims.size(); axis-- > 0;) {
      source += strides[axis];
      if (++position[axis] < dims[axis]) break;
      source -= strides[axis] * std::exchange(position[axis], 0);
    }
  }
  return result;
}

// The terms' centres and radii are summed apart, which is far quicker than a range for each.
Range Dot(std::span<const Range> a, std::span<const Range> b) {
  double centre = 0;
  double size = 0;
  double widest = 0;
  bool nan = false;
  for (size_t k = 0; k < a.size(); ++k) {
    const double term = (a[k].low + a[k].high) * (b[k].low + b[k].high) / 4;
    centre += term;
    size += std::abs(term);
    widest += std::max(-a[k].low, a[k].high) * std::max(-b[k].low, b[k].high);
    nan |= a[k].nan || b[k].nan;
  }
  const auto depth = static_cast<double>(a.size());
  if (!nan && widest < 1e37 && std::isfinite(centre))
    return Rounded(Range::Of(centre), 0, widest - size + (depth + 4) / 2 * kUlp * widest + depth * 1e-37);
  std::vector<Range> terms(a.size());
  std::ranges::transform(a, b, terms.begin(), Multiply);
  // A fused multiply-add may not overflow where its product would.
  for (size_t k = 0; k < a.size(); ++k) {
    if (a[k].Size() * b[k].Size() > 1e37) return Range::Anything();
  }
  return Sum(terms);
}

}  // namespace

int64_t Count(std::span<const int64_t> dims) {
  return std::accumulate(dims.begin(), dims.end(), int64_t{1}, std::multiplies());
}

Dims Iota(int64_t first, int64_t end) {
  Dims numbers(end - first);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

std::optional<Dims> Broadcast(const Dims& a, const Dims& b) {
  if (a.size() < b.size()) return Broadcast(b, a);
  Dims result = a;
  for (size_t i = 0; i < b.size(); ++i) {
    int64_t& dim = result[a.size() - b.size() + i];
    if (dim == 1) dim = b[i];
    if (b[i] != dim && b[i] != 1) return std::nullopt;
  }
  return result;
}

Array Map(Array x, const std::function<Range(const Range&)>& function) {
  for (Range& element : x.elements) element = function(element);
  return x;
}

Array Map(const Array& a, const Array& b, const std::function<Range(const Range&, const Range&)>& function) {
  Array result = Expanded(a, b.dims);
  std::ranges::transform(result.elements, Expanded(b, a.dims).elements, result.elements.begin(),
                         std::cref(function));
  return result;
}

Array Reshaped(Array x, Dims dims) { return {std::move(dims), std::move(x.elements)}; }

Array Expanded(const Array& x, const Dims& dims) {
  const Dims result = Broadcast(x.dims, dims).value();
  if (result == x.dims) return x;
  Dims strides(result.size() - x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    strides.push_back(x.dims[axis] == 1 ? 0 : CountAfter(x.dims, axis));
  return Strided(x, result, strides);
}

Array Transposed(const Array& x, const Dims& order) {
  Dims dims;
  Dims strides;
  for (const int64_t axis : order) {
    dims.push_back(x.dims[axis]);
    strides.push_back(CountAfter(x.dims, axis));
  }
  return Strided(x, dims, strides);
}

Array Taken(const Array& x, int axis, const Dims& positions) {
  Array result{x.dims};
  result.dims[axis] = std::ssize(positions);
  const int64_t run = CountAfter(x.dims, axis);
  for (auto block = x.elements.begin(); block != x.elements.end(); block += x.dims[axis] * run) {
    for (const int64_t position : positions)
      result.elements.insert(result.elements.end(), block + position * run, block + (position + 1) * run);
  }
  return result;
}

Array Joined(const Array& a, const Array& b, int axis) {
  Array result{a.dims};
  result.dims[axis] += b.dims[axis];
  for (int64_t block = 0; block < Count(std::span(a.dims).first(axis)); ++block) {
    for (const Array* piece : {&a, &b}) {
      const int64_t run = CountAfter(piece->dims, axis - 1);
      const auto start = piece->elements.begin() + block * run;
      result.elements.insert(result.elements.end(), start, start + run);
    }
  }
  return result;
}

Array Reduced(const Array& x, const Dims& axes, Range (*reduce)(std::span<const Range>)) {
  Dims order = Iota(0, x.rank());
  std::ranges::stable_partition(order, [&](int64_t axis) { return std::ranges::count(axes, axis) == 0; });
  const Array rows = Transposed(x, order);
  Array result{x.dims};
  int64_t length = 1;
  for (const int64_t axis : axes) length *= std::exchange(result.dims[axis], 1);
  for (int64_t row = 0; row < Count(result.dims); ++row)
    result.elements.push_back(reduce(std::span(rows.elements).subspan(row * length, length)));
  return result;
}

Array Mean(const Array& x, const Dims& axes) {
  return Reduced(x, axes, [](std::span<const Range> terms) {
    // ONNX leaves the mean of nothing undefined.
    return terms.empty() ? Range::Anything()
                         : Divide(Sum(terms), Range::Of(static_cast<double>(terms.size())));
  });
}

Array Largest(const Array& x, const Dims& axes) {
  return Reduced(x, axes, [](std::span<const Range> terms) {
    // Whether ONNX Runtime passes a NaN on depends on where in the row it is.
    const Range largest = std::accumulate(terms.begin(), terms.end(), Range::Of(-kInfinity), Max);
    return largest.nan ? Range::Anything() : largest;
  });
}

Array Product(const Array& a, const Array& b) {
  const int64_t rows = a.dims[a.rank() - 2];
  const int64_t depth = a.dims.back();
  const int64_t columns = b.dims.back();
  const Dims batch =
      Broadcast({a.dims.begin(), a.dims.end() - 2}, {b.dims.begin(), b.dims.end() - 2}).value();
  const auto batch_of = [&](int64_t height, int64_t width) {
    Dims dims = batch;
    dims.insert(dims.end(), {height, width});
    return dims;
  };
  Dims order = Iota(0, b.rank());
  std::swap(order[b.rank() - 2], order.back());
  const Array left = Expanded(a, batch_of(rows, depth));
  const Array right =
      b.rank() == 2 ? Transposed(b, order) : Expanded(Transposed(b, order), batch_of(columns, depth));
  Array result{batch_of(rows, columns)};
  for (int64_t row = 0; row < Count(batch) * rows; ++row) {
    const int64_t first_column = b.rank() == 2 ? 0 : row / rows * columns;
    for (int64_t column = first_column; column < first_column + columns; ++column) {
      result.elements.push_back(Dot(std::span(left.elements).subspan(row * depth, depth),
                                    std::span(right.elements).subspan(column * depth, depth)));
    }
  }
  return result;
}

}  // namespace onnx_fuse::differential
