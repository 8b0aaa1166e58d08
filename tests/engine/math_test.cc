// Sweeps every elementwise op against libm in double precision. docs/numerics.md states these bounds.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <numbers>

#include "tests/engine/harness.h"

namespace onnx_fuse::engine {
namespace {

using Limits = std::numeric_limits<float>;
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Bound {
  double (*exact)(double x, double a, double b);
  double ulps = 0;
  double absolute = 0;  // Allowed instead, where that is more.
};

double Sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return x > 40 ? x : std::log1p(std::exp(x)); }
double Clip(double x, double low, double high) { return std::min(std::max(x, low), high); }
double HardSigmoid(double x, double a, double b) {
  const volatile float product = static_cast<float>(x * a);
  return Clip(static_cast<float>(product + b), 0, 1);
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
};

#undef F

const std::vector<float> kSpecial = {0,
                                     -0.0f,
                                     1,
                                     -1,
                                     2,
                                     -2,
                                     3,
                                     -3,
                                     0.5f,
                                     -0.5f,
                                     65519,
                                     65520,
                                     88.7f,
                                     89,
                                     -104,
                                     1e-40f,
                                     1e10f,
                                     -1e10f,
                                     Limits::min(),
                                     Limits::max(),
                                     Limits::lowest(),
                                     Limits::infinity(),
                                     -Limits::infinity(),
                                     Limits::quiet_NaN()};

// The special values, then floats of every exponent, then a dense run where the curves bend.
Floats Sweep() {
  std::vector<float> values;
  for (size_t repeat = 0; repeat < kSpecial.size(); ++repeat)
    values.insert(values.end(), kSpecial.begin(), kSpecial.end());
  for (uint64_t bits = 0; bits < uint64_t{1} << 32; bits += 65521)
    values.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
  for (int i = -40000; i < 40000; ++i) values.push_back(static_cast<float>(i) * 0.000271f);
  return {{std::ssize(values)}, values};
}

std::vector<Floats> OperandsFor(const program::OpInfo& info) {
  std::vector<Floats> operands = {Sweep()};
  const Dims dims = operands[0].dims;
  if (!info.attributes.empty()) {
    operands.insert(operands.end(),
                    {{dims, std::vector(dims[0], 1.7f)}, {dims, std::vector(dims[0], 0.75f)}});
  } else {
    operands.insert(operands.end(), {Random(dims, 2), Random(dims, 3)});
    for (size_t i = 0; i < kSpecial.size() * kSpecial.size(); ++i)
      operands[1].values[i] = kSpecial[i / kSpecial.size()];
  }
  for (Floats& operand : operands) {
    for (float& value : operand.values)
      value = info.signature == program::Signature::kLogic ? (value > 0 ? 1 : 0) : value;
  }
  return operands;
}

// As a share of the bound, so that above 1 fails.
double Excess(float actual, double exact, const Bound& bound) {
  const auto rounded = static_cast<float>(exact);
  if (actual == rounded || (std::isnan(actual) && std::isnan(rounded))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(rounded)) return Limits::infinity();
  const double ulp = std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
  return std::abs(actual - exact) / std::max(bound.ulps * ulp, bound.absolute);
}

using MathTest = EachMachine;

TEST_P(MathTest, EveryOpKeepsItsBound) {
  for (const program::OpInfo& info : program::ElementwiseOps()) {
    ASSERT_TRUE(kBounds.contains(info.op)) << info.text << " needs a bound";
    const Bound& bound = kBounds.at(info.op);
    const std::vector<Floats> in = OperandsFor(info);
    const Floats result =
        Evaluate(machine(), {std::string(info.text) + std::string(" %0 %1 %2", 3 * info.operands)}, in);
    double worst = 0;
    size_t at = 0;
    for (size_t i = 0; i < result.values.size(); ++i) {
      const double excess =
          Excess(result.values[i], bound.exact(in[0].values[i], in[1].values[i], in[2].values[i]), bound);
      if (excess > worst) std::tie(worst, at) = std::pair(excess, i);
    }
    EXPECT_LE(worst, 1) << info.text << "(" << in[0].values[at] << ", " << in[1].values[at] << ") gave "
                        << result.values[at];
  }
}

ONNX_FUSE_ON_EACH_MACHINE(MathTest);

}  // namespace
}  // namespace onnx_fuse::engine
