#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_RANGE_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_RANGE_H_

// Interval arithmetic in float64. A range holds every result that a correct float32 evaluation may give, so
// the tolerance of each element follows from its own conditioning.

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>

namespace onnx_fuse::differential {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
inline constexpr double kUlp = std::numeric_limits<float>::epsilon();

// Starts out empty. The sign of a zero is never known.
struct Range {
  double low = kInfinity;
  double high = -kInfinity;
  bool nan = false;

  static Range Of(double value) { return Range().Include(value); }
  static Range Anything() { return {-kInfinity, kInfinity, true}; }

  Range& Include(double value) {
    return Include(std::isnan(value) ? Range{.nan = true} : Range{value, value});
  }
  Range& Include(const Range& other) {
    return *this = {std::min(low, other.low), std::max(high, other.high), nan || other.nan};
  }
  bool Contains(double value) const { return std::isnan(value) ? nan : low <= value && value <= high; }
  bool IsPoint() const { return nan ? low > high : low == high; }
  bool IsFinite() const { return !nan && std::isfinite(low) && std::isfinite(high); }
  // The largest size of a finite bound.
  double Size() const {
    return std::max(std::isfinite(low) ? std::abs(low) : 0, std::isfinite(high) ? std::abs(high) : 0);
  }
};

// Allows for an error of `ulps` in float32 and an absolute one, and for overflow and underflow.
Range Rounded(Range range, double ulps, double absolute = 0);
// Allows for rounding to the type, or for staying in float32, as runtimes do between two nodes.
Range MaybeFloat16(Range range);
Range MaybeBFloat16(Range range);

// The exact image under a function that is monotonic between its knots and 0.
Range Image(double (*function)(double), const Range& x, std::span<const double> knots = {});
// The same for one that is monotonic in each argument on either side of 0.
Range Image(double (*function)(double, double), const Range& a, const Range& b);

// These round.
Range Add(const Range& a, const Range& b);
Range Subtract(const Range& a, const Range& b);
Range Multiply(const Range& a, const Range& b);
Range Divide(const Range& a, const Range& b);
Range Power(const Range& a, const Range& b);
Range Square(const Range& x);
Range Sqrt(const Range& x);
Range Exp(const Range& x);
Range Log(const Range& x);
// In any order.
Range Sum(std::span<const Range> terms);

// These do not.
Range Abs(const Range& x);
Range Max(const Range& a, const Range& b);
Range Min(const Range& a, const Range& b);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_RANGE_H_
