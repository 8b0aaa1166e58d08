#include "tests/differential/range.h"

#include <array>

namespace onnx_fuse::differential {
namespace {

constexpr double kLargest = std::numeric_limits<float>::max();
constexpr double kSmallestNormal = std::numeric_limits<float>::min();

// Underflow moves a number by up to `step`, but not past 0.
double Below(double value, double relative, double step) {
  if (!std::isfinite(value) || value == 0) return value;
  const double lower = value - std::abs(value) * relative - step;
  return value > 0 ? std::max(lower, 0.0) : lower;
}

Range Widened(Range range, double relative, double step, double largest) {
  range.low = Below(range.low, relative, step);
  range.high = -Below(-range.high, relative, step);
  if (range.low < -largest) range.low = -kInfinity;
  if (range.high > largest) range.high = kInfinity;
  return range;
}

Range Negated(const Range& x) { return {-x.high, -x.low, x.nan}; }

// The places where a piecewise monotonic function may have its extremes.
class Corners {
 public:
  explicit Corners(const Range& range) {
    if (range.nan) values_[count_++] = kNaN;
    if (range.low <= range.high) values_[count_++] = range.low;
    if (range.low < range.high) values_[count_++] = range.high;
    if (range.low < 0 && range.high > 0) values_[count_++] = 0;
    if (range.low < 0 && range.high >= 0) values_[count_++] = std::max(range.low, -1e-100);
    if (range.low <= 0 && range.high > 0) values_[count_++] = std::min(range.high, 1e-100);
  }
  const double* begin() const { return values_.data(); }
  const double* end() const { return values_.data() + count_; }

 private:
  std::array<double, 6> values_;
  int count_ = 0;
};

}  // namespace

Range Rounded(Range range, double ulps, double absolute) {
  range.low -= absolute;
  range.high += absolute;
  // 1 / x is 0 where x has overflowed, up to four times the smallest normal number.
  range = Widened(range, ulps * kUlp, 4 * kSmallestNormal, kLargest);
  if (range.low > kLargest) range.low = kInfinity;
  if (range.high < -kLargest) range.high = -kInfinity;
  return range;
}

Range MaybeFloat16(Range range) { return Widened(range, 0x1p-11, 0x1p-25, 65504); }
Range MaybeBFloat16(Range range) { return Widened(range, 0x1p-8, kSmallestNormal, kLargest); }

Range Image(double (*function)(double), const Range& x, std::span<const double> knots) {
  Range image;
  for (const double corner : Corners(x)) image.Include(function(corner));
  const auto visit = [&](double knot) {
    if (!x.Contains(knot) || x.low == x.high) return;
    for (const double side : {std::nextafter(knot, x.low), knot, std::nextafter(knot, x.high)})
      image.Include(function(side));
  };
  for (const double knot : knots) visit(knot);
  for (const double knot : {-kLargest, kLargest}) visit(knot);
  return image;
}

Range Image(double (*function)(double, double), const Range& a, const Range& b) {
  Range image;
  const Corners corners(b);
  for (const double x : Corners(a)) {
    for (const double y : corners) image.Include(function(x, y));
  }
  return image;
}

// The error goes by the terms and not by their sum, so that sums may be regrouped.
Range Add(const Range& a, const Range& b) {
  return Rounded(Image([](double x, double y) { return x + y; }, a, b), 0, kUlp * (a.Size() + b.Size()));
}

Range Subtract(const Range& a, const Range& b) { return Add(a, Negated(b)); }

Range Multiply(const Range& a, const Range& b) {
  return Rounded(Image([](double x, double y) { return x * y; }, a, b), 1);
}

// Two roundings, for a product with the reciprocal.
Range Divide(const Range& a, const Range& b) {
  if (b.Contains(0) && a.low <= a.high)
    return {-kInfinity, kInfinity, a.Contains(0) || !a.IsFinite() || b.nan};
  return Rounded(Image([](double x, double y) { return x / y; }, a, b), 2);
}

Range Power(const Range& a, const Range& b) {
  const bool has_pole = a.Contains(0) && b.low < 0;
  const bool has_gaps = a.low < 0 && (!b.IsPoint() || (!a.IsPoint() && !a.IsFinite()));
  if (has_pole || has_gaps) return Range::Anything();
  return Rounded(Image([](double x, double y) { return std::pow(x, y); }, a, b), 4);
}

Range Square(const Range& x) {
  return Rounded(Image([](double v) { return v * v; }, x), 1);
}

Range Sqrt(const Range& x) {
  return Rounded(Image([](double v) { return std::sqrt(v); }, x), 2);
}

// ONNX Runtime's gives a tiny number in place of 0.
Range Exp(const Range& x) {
  Range result = Rounded(Image([](double v) { return std::exp(v); }, x), 4);
  if (result.high == 0) result.high = kSmallestNormal;
  return result;
}

Range Log(const Range& x) {
  return Rounded(Image([](double v) { return std::log(v); }, x), 4, kUlp);
}

// Each of n additions errs by at most half an ulp of Σ|x| (Higham, Accuracy and Stability, section 4.2).
Range Sum(std::span<const Range> terms) {
  Range total = Range::Of(0);
  double size = 0;
  for (const Range& term : terms) {
    total = total.IsFinite() && term.IsFinite()
                ? Range{total.low + term.low, total.high + term.high}
                : Image([](double x, double y) { return x + y; }, total, term);
    size += term.Size();
  }
  const bool positive = std::ranges::all_of(terms, [](const Range& term) { return term.low >= 0; });
  const double ulps = static_cast<double>(terms.size() + 2) / 2;
  if (positive) return Rounded(total, ulps);
  return size > kLargest ? Range::Anything() : Rounded(total, 0, ulps * kUlp * size);
}

Range Abs(const Range& x) {
  return Image([](double v) { return std::abs(v); }, x);
}

Range Max(const Range& a, const Range& b) {
  return Image([](double x, double y) { return std::isnan(y) ? y : std::max(x, y); }, a, b);
}

Range Min(const Range& a, const Range& b) { return Negated(Max(Negated(a), Negated(b))); }

}  // namespace onnx_fuse::differential
