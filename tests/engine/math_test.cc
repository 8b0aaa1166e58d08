// Sweeps every elementwise op against libm in double precision.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "tests/engine/harness.h"
#include "tests/engine/reference/elementwise.h"

namespace onnx_fuse::engine {
namespace {

using Limits = std::numeric_limits<float>;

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
double Excess(float actual, double exact, const reference::Bound& bound) {
  const auto rounded = static_cast<float>(exact);
  if (actual == rounded || (std::isnan(actual) && std::isnan(rounded))) return 0;
  if (!std::isfinite(actual) || !std::isfinite(rounded)) return Limits::infinity();
  const double ulp = std::ldexp(1.0, std::max(std::ilogb(rounded), -126) - 23);
  return std::abs(actual - exact) / std::max(bound.ulps * ulp, bound.absolute);
}

using MathTest = EachMachine;

TEST_P(MathTest, EveryOpKeepsItsBound) {
  for (const program::OpInfo& info : program::ElementwiseOps()) {
    const reference::Bound& bound = reference::BoundOf(info.op);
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
