#include "passes/fuse/idioms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "passes/simplify/match.h"
#include "src/ir/operands.h"

namespace onnx_fuse::fuse {
namespace {

constexpr int kDeepestMatch = 6;

// Equal but for rounding to the value's type.
bool Near(double actual, double expected, const Value& value) {
  const double tolerance = value.element_type() == ElementType::kFloat32 ? 3e-7 : 1e-3;
  return std::abs(actual - expected) <= tolerance * std::abs(expected);
}

// Of a two-input node with a scalar constant on either side: that number and the other input.
std::optional<std::pair<double, Value*>> SplitScalar(const Node* node) {
  for (int side = 1; node != nullptr && node->inputs().size() == 2 && side >= 0; --side) {
    Value* other = node->input(1 - side);
    if (const auto scalar = ScalarBeside(node->input(side), other)) return std::pair(*scalar, other);
  }
  return std::nullopt;
}

// A tree of Mul, and of Div by a constant, as one constant and the other factors.
struct Factors {
  double constant = 1;
  std::vector<Value*> values;
  std::vector<Node*> nodes;

  bool Collect(Node& node, int depth) {
    if (depth > kDeepestMatch || !IsAnyOf(node, {"Mul", "Div"}) || node.inputs().size() != 2) return false;
    if (node.Is("Div") && !ScalarBeside(node.input(1), node.input(0))) return false;
    nodes.push_back(&node);
    for (int side = 0; side < 2; ++side) {
      Value* factor = node.input(side);
      if (factor == nullptr) return false;
      if (const auto scalar = ScalarBeside(factor, node.input(1 - side))) {
        constant = node.Is("Div") && side == 1 ? constant / *scalar : constant * *scalar;
      } else if (factor->sole_consumer() == nullptr || factor->producer() == nullptr ||
                 !Collect(*factor->producer(), depth + 1)) {
        values.push_back(factor);
      }
    }
    return true;
  }
};

using Cubic = std::array<double, 4>;

std::optional<Cubic> Multiply(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

// The value as a polynomial in x. Lists the nodes that compute it.
std::optional<Cubic> AsCubic(const Value* value, const Value* x, std::vector<Node*>& nodes, int depth = 0) {
  if (value == x) return Cubic{0, 1};
  if (const auto scalar = ScalarBeside(value, x)) return Cubic{*scalar};
  Node* node = MadeBy(value, {"Add", "Mul", "Div", "Pow"});
  if (node == nullptr || depth > kDeepestMatch) return std::nullopt;
  nodes.push_back(node);
  std::optional<Cubic> a = AsCubic(node->input(0), x, nodes, depth + 1);
  const std::optional<Cubic> b = a ? AsCubic(node->input(1), x, nodes, depth + 1) : std::nullopt;
  if (!b) return std::nullopt;
  if (node->Is("Mul")) return Multiply(*a, *b);
  if (node->Is("Add")) {
    std::ranges::transform(*a, *b, a->begin(), std::plus());
    return a;
  }
  if (*b != Cubic{(*b)[0]}) return std::nullopt;
  if (node->Is("Div")) return Multiply(*a, {1 / (*b)[0]});
  const std::optional<Cubic> square = Multiply(*a, *a);
  if ((*b)[0] == 2 || !square) return square;
  return (*b)[0] == 3 ? Multiply(*square, *a) : std::nullopt;
}

// x × gate × constant, where the gate is tanh(softplus x), sigmoid(αx), 1 + erf(x / √2) or
// 1 + tanh(√(2/π) (x + 0.044715 x³)).
std::optional<Activation> MatchGate(const Factors& factors, Value* x, const Value* gate) {
  Activation match{program::Op::kSwish, x, 1, factors.nodes};
  if (Node* tanh = MadeBy(gate, {"Tanh"})) {
    Node* softplus = MadeBy(tanh->input(0), {"Softplus"});
    if (softplus == nullptr || softplus->input(0) != x || factors.constant != 1) return std::nullopt;
    match.op = program::Op::kMish;
    match.nodes.insert(match.nodes.end(), {tanh, softplus});
    return match;
  }
  Node* curve = MadeBy(gate, {"Sigmoid"});
  if (curve == nullptr) {
    Node* sum = MadeBy(gate, {"Add"});
    const auto offset = SplitScalar(sum);
    curve = offset && offset->first == 1 ? MadeBy(offset->second, {"Erf", "Tanh"}) : nullptr;
    if (curve == nullptr) return std::nullopt;
    match.nodes.push_back(sum);
  }
  match.nodes.push_back(curve);
  const std::optional<Cubic> argument = AsCubic(curve->input(0), x, match.nodes);
  if (!argument || (*argument)[0] != 0 || (*argument)[2] != 0) return std::nullopt;
  const double linear = (*argument)[1];
  const double cubic = (*argument)[3];
  if (curve->Is("Sigmoid")) {
    match.alpha = static_cast<float>(linear);
    return factors.constant == 1 && cubic == 0 && std::abs(linear) < 1e6 ? std::optional(match)
                                                                         : std::nullopt;
  }
  constexpr double kTanhScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  match.op = curve->Is("Erf") ? program::Op::kGelu : program::Op::kGeluTanh;
  const bool fits = curve->Is("Erf") ? Near(linear, 1 / std::numbers::sqrt2, *x) && cubic == 0
                                     : Near(linear, kTanhScale, *x) && Near(cubic, kTanhScale * 0.044715, *x);
  return fits && factors.constant == 0.5 ? std::optional(match) : std::nullopt;
}

// The base of a Pow with this exponent.
Value* BaseOf(const Value* value, double exponent) {
  const Node* power = MadeBy(value, {"Pow"});
  return power != nullptr && ScalarBeside(power->input(1), power->input(0)) == exponent ? power->input(0)
                                                                                        : nullptr;
}

Value* UnderRoot(const Value* value) {
  const Node* root = MadeBy(value, {"Sqrt"});
  return root != nullptr ? root->input(0) : BaseOf(value, 0.5);
}

Value* UnderInverseRoot(const Value* value) {
  if (const Node* inverse = MadeBy(value, {"Reciprocal"})) return UnderRoot(inverse->input(0));
  const Node* quotient = MadeBy(value, {"Div"});
  if (quotient != nullptr && ScalarBeside(quotient->input(0), quotient->input(1)) == 1.0) {
    return UnderRoot(quotient->input(1));
  }
  return BaseOf(value, -0.5);
}

// If the value is a mean over the last axes, with their dimensions kept: its input, and the first such axis.
std::optional<std::pair<Value*, int>> MeanOfLastAxes(const Value* value) {
  const Node* mean = MadeBy(value, {"ReduceMean"});
  if (mean == nullptr || mean->Int("keepdims", 1) == 0) return std::nullopt;
  const int rank = mean->input(0)->rank();
  const auto axes = NormalizeAxes(mean->Ints("axes", 1), rank);
  if (!axes || axes->empty() || std::ranges::min(*axes) != rank - std::ssize(*axes)) return std::nullopt;
  return std::pair(mean->input(0), -static_cast<int>(axes->size()));
}

std::optional<Normalization> MatchQuotient(Value* numerator, const Value* under_root) {
  const auto offset = SplitScalar(MadeBy(under_root, {"Add"}));
  const auto variance = offset ? MeanOfLastAxes(offset->second) : std::nullopt;
  if (!variance) return std::nullopt;
  const Node* product = MadeBy(variance->first, {"Mul"});
  const bool squares = product != nullptr ? product->input(0) == numerator && product->input(1) == numerator
                                          : BaseOf(variance->first, 2) == numerator;
  if (!squares) return std::nullopt;
  Normalization match{numerator, false, variance->second, static_cast<float>(offset->first)};
  const Node* difference = MadeBy(numerator, {"Sub"});
  if (difference != nullptr &&
      MeanOfLastAxes(difference->input(1)) == std::pair(difference->input(0), match.axis)) {
    match.input = difference->input(0);
    match.centred = true;
  }
  return match;
}

}  // namespace

std::optional<double> ScalarBeside(const Value* value, const Value* beside) {
  if (value == nullptr || beside == nullptr || value->constant() == nullptr) return std::nullopt;
  return value->rank() <= std::max(beside->rank(), 0) ? value->constant()->ToScalar() : std::nullopt;
}

std::optional<Activation> MatchActivation(Node& last) {
  Factors factors;
  if (!factors.Collect(last, 0) || factors.values.size() != 2) return std::nullopt;
  const std::optional<Activation> match = MatchGate(factors, factors.values[0], factors.values[1]);
  return match ? match : MatchGate(factors, factors.values[1], factors.values[0]);
}

std::optional<Normalization> MatchNormalization(const Node& last) {
  if (last.input(0) == nullptr || last.input(1) == nullptr) return std::nullopt;
  if (last.Is("Div")) return MatchQuotient(last.input(0), UnderRoot(last.input(1)));
  if (!last.Is("Mul")) return std::nullopt;
  const std::optional<Normalization> match = MatchQuotient(last.input(0), UnderInverseRoot(last.input(1)));
  return match ? match : MatchQuotient(last.input(1), UnderInverseRoot(last.input(0)));
}

}  // namespace onnx_fuse::fuse
