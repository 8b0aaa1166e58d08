#include "tests/engine/reference/elementwise.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

namespace onnx_fuse::engine::reference {
namespace {

using program::Op;
using Limits = std::numeric_limits<float>;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }
double Clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
double HardSigmoid(double x, double a, double b) {
  const volatile float product = static_cast<float>(x * a);
  return Clip(static_cast<float>(product + b), 0, 1);
}

double Quantize(double x, double zero, double low, double high) {
  const auto shifted = static_cast<float>(std::nearbyint(x) + std::nearbyint(zero));
  return std::isnan(shifted) ? low : Clip(shifted, low, high);
}

// Rounds to a format with this many bits of precision, this smallest step and this largest value.
double RoundTo(double x, int bits, int lowest_exponent, double largest) {
  if (!std::isfinite(x) || x == 0) return x;
  const int exponent = std::max(std::ilogb(x) - bits + 1, lowest_exponent);
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(x, -exponent)), exponent);
  return std::abs(rounded) > largest ? x * Limits::infinity() : rounded;
}

#define F(expression) \
  [](double x, [[maybe_unused]] double a, [[maybe_unused]] double b) -> double { return expression; }

// Exactly rounded ops have half a unit of error.
const std::map<Op, Bound> kBounds = {
    {Op::kCopy, {F(x)}},
    {Op::kAdd, {F(x + a), 0.5}},
    {Op::kSub, {F(x - a), 0.5}},
    {Op::kMul, {F(x * a), 0.5}},
    {Op::kDiv, {F(x / a), 0.5}},
    {Op::kPow, {F(std::pow(x, a)), 1}},
    {Op::kMod, {F(std::fmod(x, a))}},
    {Op::kMin, {F(std::isnan(a) ? kNaN : std::min(x, a))}},
    {Op::kMax, {F(std::isnan(a) ? kNaN : std::max(x, a))}},
    {Op::kClip, {F(Clip(x, a, b))}},
    {Op::kNeg, {F(-x)}},
    {Op::kAbs, {F(std::abs(x))}},
    {Op::kSign,
     {F(x > 0   ? 1
        : x < 0 ? -1
                : x)}},
    {Op::kFloor, {F(std::floor(x))}},
    {Op::kCeil, {F(std::ceil(x))}},
    {Op::kRound, {F(std::nearbyint(x))}},
    {Op::kSquare, {F(x * x), 0.5}},
    {Op::kSqrt, {F(std::sqrt(x)), 0.5}},
    {Op::kReciprocal, {F(1 / x), 0.5}},
    {Op::kExp, {F(std::exp(x)), 1.5}},
    {Op::kLog, {F(std::log(x)), 1}},
    {Op::kSin, {F(std::sin(x)), 3}},
    {Op::kCos, {F(std::cos(x)), 3}},
    {Op::kTan, {F(std::tan(x)), 5}},
    {Op::kAsin, {F(std::asin(x)), 3}},
    {Op::kAcos, {F(std::acos(x)), 3}},
    {Op::kAtan, {F(std::atan(x)), 3}},
    {Op::kSinh, {F(std::sinh(x)), 3}},
    {Op::kCosh, {F(std::cosh(x)), 3}},
    {Op::kTanh, {F(std::tanh(x)), 3}},
    {Op::kAsinh, {F(std::asinh(x)), 3}},
    {Op::kAcosh, {F(std::acosh(x)), 3}},
    {Op::kAtanh, {F(std::atanh(x)), 3}},
    {Op::kErf, {F(std::erf(x)), 2}},
    {Op::kRelu, {F(std::max(x, 0.0))}},
    {Op::kPRelu, {F(x > 0 ? x : x * a), 0.5}},
    {Op::kLeakyRelu, {F(x >= 0 ? x : x * a), 0.5}},
    {Op::kThresholdedRelu, {F(x > a ? x : 0)}},
    {Op::kElu, {F(x >= 0 ? x : a * std::expm1(x)), 3}},
    {Op::kCelu, {F(x >= 0 ? x : a * std::expm1(x / a)), 3}},
    {Op::kSelu, {F(b * (x >= 0 ? x : a * std::expm1(x))), 3}},
    {Op::kShrink,
     {F(x < -a  ? x + b
        : x > a ? x - b
                : 0),
      0.5}},
    {Op::kSigmoid, {F(Sigmoid(x)), 3, 5e-8}},
    {Op::kHardSigmoid, {F(HardSigmoid(x, a, b))}},
    {Op::kSwish, {F(x * Sigmoid(a * x)), 3, 1e-7}},
    {Op::kHardSwish, {F(x * HardSigmoid(x, 1.0f / 6, 0.5)), 0.5}},
    {Op::kSoftplus, {F(Softplus(x)), 4}},
    {Op::kSoftsign, {F(x / (1 + std::abs(x))), 1.5}},
    {Op::kMish, {F(x * std::tanh(Softplus(x))), 5, 1e-35}},
    {Op::kGelu, {F(x * std::erfc(-x / std::numbers::sqrt2) / 2), 3, 7e-8}},
    {Op::kGeluTanh, {F(x * Sigmoid(std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x))), 3, 7e-8}},
    {Op::kEqual, {F(x == a)}},
    {Op::kLess, {F(x < a)}},
    {Op::kLessOrEqual, {F(x <= a)}},
    {Op::kGreater, {F(x > a)}},
    {Op::kGreaterOrEqual, {F(x >= a)}},
    {Op::kIsNaN, {F(std::isnan(x))}},
    {Op::kIsInf, {F(std::isinf(x) && (x < 0 ? a : b) != 0)}},
    {Op::kNot, {F(x == 0)}},
    {Op::kAnd, {F(x != 0 && a != 0)}},
    {Op::kOr, {F(x != 0 || a != 0)}},
    {Op::kXor, {F((x != 0) != (a != 0))}},
    {Op::kWhere, {F(x != 0 ? a : b)}},
    {Op::kToBool, {F(x != 0)}},
    {Op::kToFloat16, {F(RoundTo(x, 11, -24, 65504))}},
    {Op::kToBFloat16, {F(RoundTo(x, 8, -133, Limits::max()))}},
    {Op::kToUint8, {F(Quantize(x, a, 0, 255))}},
    {Op::kToInt8, {F(Quantize(x, a, -128, 127))}},
};

#undef F

}  // namespace

const Bound& BoundOf(Op op) { return kBounds.at(op); }

}  // namespace onnx_fuse::engine::reference
