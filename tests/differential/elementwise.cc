#include <map>
#include <numbers>

#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

using std::numbers::sqrt2;
constexpr double kTanhScale = sqrt2 * std::numbers::inv_sqrtpi;

double Logistic(double x) { return 1 / (1 + std::exp(-x)); }
double Softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

// Errors in ulps: of the result, of 1 for a function that ends in a sum, and of x for a gate that does.
template <double (*kFunction)(double), int kRelative, int kOfOne = 0, int kOfX = 0>
Range Curve(const Range& x) {
  // Where the functions below turn, jump or leave their domain.
  static constexpr double kKnots[] = {-3, -1.5, -1.19243, -1, -0.75246, -0.75179, -0.5, 0.5, 1};
  const Range image = Image(kFunction, x, kKnots);
  return kRelative == 0 ? image : Rounded(image, kRelative, kUlp * (kOfOne + kOfX * x.Size()));
}
#define CURVE(formula, ...) Curve<(+[](double x) -> double { return (formula); }), __VA_ARGS__>

Range Sine(const Range& x, double phase) {
  if (!x.IsFinite()) return x.IsPoint() ? Range::Of(kNaN) : Range{-1, 1, true};
  const double centre = (x.low + x.high) / 2;
  const double value = phase == 0 ? std::sin(centre) : std::cos(centre);
  return Rounded(Range::Of(value), 4, std::min(2.0, x.high - centre) + kUlp);
}

Range Sigmoid(const Range& x) { return Curve<Logistic, 4, 2>(x); }
Range Swish(const Range& x, double alpha) { return Multiply(x, Sigmoid(Multiply(x, Range::Of(alpha)))); }
constexpr auto kGelu = CURVE(x / 2 * std::erfc(-x / sqrt2), 4, 0, 2);
constexpr auto kGeluTanh = CURVE(x * Logistic(2 * kTanhScale * (x + 0.044715 * x * x * x)), 4, 0, 2);

enum class Domain : uint8_t { kAll, kPositive, kUnit };

struct UnaryOp {
  std::string_view name;
  int since;
  Range (*function)(const Range&);
  Domain domain = Domain::kAll;
  Attributes attributes;
};

const std::vector<UnaryOp>& UnaryOps() {
  static const auto& ops = *new std::vector<UnaryOp>{
      {"Identity", 1, CURVE(x, 0)},
      {"Neg", 1, CURVE(-x, 0)},
      {"Abs", 1, Abs},
      {"Relu", 1, CURVE(x < 0 ? 0 : x, 0)},
      {"Sign", 9,
       CURVE(x > 0   ? 1
             : x < 0 ? -1
                     : x,
             0)},
      {"Floor", 1, CURVE(std::floor(x), 0)},
      {"Ceil", 1, CURVE(std::ceil(x), 0)},
      {"Round", 11, CURVE(std::nearbyint(x), 0)},
      {"Sqrt", 1, Sqrt, Domain::kPositive},
      {"Reciprocal", 1, [](const Range& x) { return Divide(Range::Of(1), x); }},
      {"Exp", 1, Exp},
      {"Log", 1, Log, Domain::kPositive},
      {"Sin", 7, [](const Range& x) { return Sine(x, 0); }},
      {"Cos", 7, [](const Range& x) { return Sine(x, 1); }},
      {"Tan", 7, [](const Range& x) { return Divide(Sine(x, 0), Sine(x, 1)); }},
      {"Asin", 7, CURVE(std::asin(x), 4), Domain::kUnit},
      {"Acos", 7, CURVE(std::acos(x), 4), Domain::kUnit},
      {"Atan", 7, CURVE(std::atan(x), 4)},
      {"Sinh", 9, CURVE(std::sinh(x), 4)},
      {"Cosh", 9, CURVE(std::cosh(x), 4)},
      {"Tanh", 1, CURVE(std::tanh(x), 4)},
      {"Asinh", 9, CURVE(std::asinh(x), 4)},
      {"Acosh", 9, CURVE(std::acosh(x), 4), Domain::kPositive},
      {"Atanh", 9, CURVE(std::atanh(x), 4), Domain::kUnit},
      {"Erf", 9, CURVE(std::erf(x), 4)},
      {"Sigmoid", 1, Sigmoid},
      {"LeakyRelu", 1, CURVE(x < 0 ? x * 0.01 : x, 2)},
      {"LeakyRelu", 1, CURVE(x < 0 ? x * -1.5 : x, 2), Domain::kAll, {{"alpha", -1.5f}}},
      {"ThresholdedRelu", 10, CURVE(x > 1 ? x : 0, 0)},
      {"ThresholdedRelu", 10, CURVE(x > -0.5 ? x : 0, 0), Domain::kAll, {{"alpha", -0.5f}}},
      {"Elu", 1, CURVE(x < 0 ? 0.5 * std::expm1(x) : x, 4, 2), Domain::kAll, {{"alpha", 0.5f}}},
      {"Celu", 12, CURVE(x < 0 ? 2 * std::expm1(x / 2) : x, 4, 4), Domain::kAll, {{"alpha", 2.0f}}},
      {"Selu", 1, CURVE(1.05070102 * (x < 0 ? 1.67326319 * std::expm1(x) : x), 4, 4)},
      {"Shrink",
       9,
       CURVE(x < -0.5  ? x + 1
             : x > 0.5 ? x - 1
                       : 0,
             1),
       Domain::kAll,
       {{"bias", 1.0f}}},
      {"HardSigmoid", 1, CURVE(std::clamp(0.2 * x + 0.5, 0.0, 1.0), 2, 1)},
      {"HardSwish", 14, CURVE(x * std::clamp(x / 6 + 0.5, 0.0, 1.0), 2, 0, 1)},
      {"Softplus", 1, Curve<Softplus, 4, 1>},
      {"Softsign", 1, CURVE(x / (1 + std::abs(x)), 4)},
      {"Mish", 18, CURVE(x * std::tanh(Softplus(x)), 8, 0, 2)},
      {"Swish", 24, [](const Range& x) { return Swish(x, 0.5); }, Domain::kAll, {{"alpha", 0.5f}}},
      {"Gelu", 20, kGelu},
      {"Gelu", 20, kGeluTanh, Domain::kAll, {{"approximate", std::string("tanh")}}},
      {"com.microsoft.Gelu", 1, kGelu},
      {"com.microsoft.FastGelu", 1, kGeluTanh},
      {"com.microsoft.QuickGelu", 1, [](const Range& x) { return Swish(x, 1.702); }},
  };
  return ops;
}

Value Apply(Draft& draft, const UnaryOp& op, const Value& x) {
  return draft.Emit(std::string(op.name), {x}, op.attributes, x->type, Map(*x, op.function));
}

Range Equal(const Range& a, const Range& b) {
  if (a.high < b.low || b.high < a.low || a.low > a.high || b.low > b.high) return Range::Of(0);
  return {a.IsPoint() && b.IsPoint() ? 1.0 : 0.0, 1};
}

Range Remainder(const Range& a, const Range& b) {
  if (!a.IsPoint() || !b.IsPoint()) return Range::Anything();
  return Image([](double x, double y) { return std::fmod(x, y); }, a, b);
}

struct BinaryOp {
  Range (*function)(const Range&, const Range&);
  bool gives_bool = false;
};
#define EXACTLY(formula)                                                      \
  [](const Range& x, const Range& y) {                                        \
    return Image([](double a, double b) -> double { return formula; }, x, y); \
  }

const BinaryOp& FindBinary(std::string_view name) {
  static const auto& ops = *new std::map<std::string_view, BinaryOp>{
      {"Add", {Add}},
      {"Sum", {Add}},
      {"Mean", {[](const Range& a, const Range& b) { return Divide(Add(a, b), Range::Of(2)); }}},
      {"Sub", {Subtract}},
      {"Mul", {Multiply}},
      {"Div", {Divide}},
      {"Pow", {Power}},
      {"Mod", {Remainder}},
      {"Min", {Min}},
      {"Max", {Max}},
      {"PRelu",
       {[](const Range& x, const Range& y) { return Rounded(EXACTLY(a > 0 ? a : a * b)(x, y), 1); }}},
      {"Equal", {Equal, true}},
      {"Less", {EXACTLY(a < b), true}},
      {"LessOrEqual", {EXACTLY(a <= b), true}},
      {"Greater", {EXACTLY(a > b), true}},
      {"GreaterOrEqual", {EXACTLY(a >= b), true}},
      {"And", {Min}},
      {"Or", {Max}},
      {"Xor", {EXACTLY(a != b)}},
  };
  return ops.at(name);
}

Value Positive(Draft& draft, const Value& x) { return Binary(draft, "Add", Unary(draft, "Abs", x), 1.125); }

Value Clip(Draft& draft, const Value& x) {
  const double low = draft.OneOf({-1.0, 0.0, 0.25});
  const double high = draft.OneOf({0.5, 1.0, 6.0});
  const bool has_high = draft.Chance(80);
  Array result = Map(*x, [&](const Range& v) {
    Range clipped = Min(Max(v, Range::Of(low)), Range::Of(has_high ? high : kInfinity));
    // The default bound is the largest finite number.
    return clipped.high == kInfinity ? clipped.Include(65504) : clipped;
  });
  std::vector<Value> inputs = {x};
  Attributes attributes;
  for (const auto& [name, bound] : {std::pair("min", low), std::pair("max", high)}) {
    if (bound == high && !has_high) continue;
    if (draft.opset < 11) attributes.push_back({name, static_cast<float>(bound)});
    if (draft.opset >= 11) inputs.push_back(draft.InputOrConstant(x->type, Array::Scalar(bound)));
  }
  return draft.Emit("Clip", inputs, attributes, x->type, std::move(result));
}

Value Arithmetic(Draft& draft, const Value& x, bool may_grow) {
  std::string_view op = draft.OneOf({"Add", "Add", "Add", "Sub", "Sub", "Mul", "Mul", "Mul", "Div"});
  if (draft.opset >= 10 && draft.Chance(25))
    op = draft.OneOf({"Sum", "Mean", "Min", "Max", "Pow", "Mod", "PRelu"});
  if (op == "Pow" && draft.Chance(70)) {
    const double exponent = draft.OneOf({2.0, 2.0, 3.0, 4.0, 0.5, -0.5, -1.0, 1.0, 0.0, -2.0, 1.5});
    return Binary(draft, op, draft.Chance(50) ? Positive(draft, x) : x, exponent);
  }
  const Value other = draft.Operand(x->type, x->dims, may_grow && op != "PRelu");
  if (op == "Pow") return Binary(draft, op, Positive(draft, x), other);
  return op == "PRelu" || draft.Chance(60) ? Binary(draft, op, x, other) : Binary(draft, op, other, x);
}

Value Commuted(Draft& draft, std::string_view op, const Value& a, const Value& b) {
  return draft.Chance(50) ? Binary(draft, op, a, b) : Binary(draft, op, b, a);
}

}  // namespace

Value Unary(Draft& draft, std::string_view op, const Value& x) {
  return Apply(draft, *std::ranges::find(UnaryOps(), op, &UnaryOp::name), x);
}

Value Binary(Draft& draft, std::string_view op, const Value& a, const Value& b) {
  const BinaryOp& info = FindBinary(op);
  Attributes attributes;
  if (op == "Mod") attributes.push_back({"fmod", int64_t{1}});
  return draft.Emit(std::string(op), {a, b}, attributes, info.gives_bool ? Type::kBool : a->type,
                    Map(*a, *b, info.function));
}

Value Binary(Draft& draft, std::string_view op, const Value& a, double b) {
  const Dims ones(draft.Chance(20) ? draft.Between(0, a->rank()) : 0, 1);
  return Binary(draft, op, a, draft.Constant(a->type, Reshaped(Array::Scalar(b), ones)));
}

Value Where(Draft& draft, const Value& condition, const Value& yes, const Value& no) {
  const auto when = [&](double truth, const Value& x) {
    return Map(*condition, *x,
               [=](const Range& c, const Range& v) { return c.Contains(truth) ? v : Range(); });
  };
  return draft.Emit("Where", {condition, yes, no}, {}, yes->type,
                    Map(when(1, yes), when(0, no), [](Range a, const Range& b) { return a.Include(b); }));
}

Value Cast(Draft& draft, const Value& x, Type type) {
  const auto convert = [&](const Range& v) {
    if (type == Type::kBool) return Image([](double f) -> double { return f != 0; }, v);
    if (type == Type::kI32) return v.IsFinite() && v.Size() < 1e9 ? Image(std::trunc, v) : Range::Anything();
    return IsFloat(x->type) || v.Size() <= 1 << 24 ? v : Rounded(v, 1);
  };
  return draft.Emit("Cast", {x}, {{"to", static_cast<int64_t>(type)}}, type, Map(*x, convert));
}

Value BiasedGelu(Draft& draft, const Value& x) {
  const Value bias = draft.InputOrConstant(x->type, draft.Data(x->type, {x->dims.back()}));
  const bool exact = draft.Chance(50);
  return draft.Emit(exact ? "com.microsoft.BiasGelu" : "com.microsoft.FastGelu", {x, bias}, {}, x->type,
                    Map(Map(*x, *bias, Add), exact ? kGelu : kGeluTanh));
}

Value AnyUnary(Draft& draft, const Value& x) {
  if (draft.Chance(6)) return Clip(draft, x);
  const UnaryOp& op = UnaryOps()[draft.Between(0, std::ssize(UnaryOps()) - 1)];
  const bool runs =
      op.name == "Celu" ? x->type == Type::kF32 : op.name != "com.microsoft.FastGelu" || x->rank() > 0;
  if (op.since > draft.opset || !runs) return Unary(draft, "Neg", x);
  if (op.domain == Domain::kAll || draft.Chance(15)) return Apply(draft, op, x);
  return Apply(draft, op, op.domain == Domain::kUnit ? Unary(draft, "Softsign", x) : Positive(draft, x));
}

// GELU and SiLU as exporters spell them, and near misses that must not be taken for them.
Value AnyActivation(Draft& draft, const Value& x) {
  const auto about = [&](double number) { return draft.Chance(6) ? number * 1.01 : number; };
  if (draft.opset < 9 || draft.Chance(30)) {
    const Value scaled = draft.Chance(50) ? x : Binary(draft, "Mul", x, draft.OneOf({1.702, -1.0}));
    return Commuted(draft, "Mul", x, Unary(draft, "Sigmoid", scaled));
  }
  Value curve;
  if (draft.Chance(50)) {
    curve =
        draft.Chance(50) ? Binary(draft, "Div", x, about(sqrt2)) : Binary(draft, "Mul", x, about(1 / sqrt2));
    curve = Unary(draft, "Erf", curve);
  } else {
    curve =
        draft.Chance(50) ? Binary(draft, "Pow", x, 3) : Binary(draft, "Mul", Binary(draft, "Mul", x, x), x);
    curve = Commuted(draft, "Add", x, Binary(draft, "Mul", curve, about(0.044715)));
    curve = Unary(draft, "Tanh", Binary(draft, "Mul", curve, about(kTanhScale)));
  }
  const Value gate = Binary(draft, "Add", curve, about(1));
  if (draft.Chance(50)) return Binary(draft, "Mul", Commuted(draft, "Mul", x, gate), about(0.5));
  return Commuted(draft, "Mul", Binary(draft, "Mul", x, about(0.5)), gate);
}

Value AnyArithmetic(Draft& draft, const Value& x) { return Arithmetic(draft, x, true); }
Value AnyArithmeticInPlace(Draft& draft, const Value& x) { return Arithmetic(draft, x, false); }

Value AnyComparison(Draft& draft, const Value& x) {
  if (x->type == Type::kBool) {
    if (draft.Chance(25)) return draft.Emit("Not", {x}, {}, x->type, Map(*x, CURVE(1 - x, 0)));
    const std::string_view op = draft.OneOf({"And", "Or", "Xor", "Equal"});
    return Binary(draft, op, x, draft.Operand(x->type, x->dims));
  }
  if (x->type == Type::kU8 || x->type == Type::kI8 || draft.opset < 11) return Cast(draft, x, Type::kBool);
  if (x->type == Type::kF32 && draft.Chance(10))
    return draft.Emit("IsNaN", {x}, {}, Type::kBool, Map(*x, CURVE(std::isnan(x), 0)));
  if (x->type == Type::kF32 && draft.Chance(10)) {
    return draft.Emit("IsInf", {x}, {{"detect_negative", int64_t{0}}}, Type::kBool,
                      Map(*x, CURVE(x == kInfinity, 0)));
  }
  const std::string_view op = draft.opset >= 12 && draft.Chance(40)
                                  ? draft.OneOf({"LessOrEqual", "GreaterOrEqual"})
                                  : draft.OneOf({"Less", "Greater", "Equal"});
  if (!IsFloat(x->type) && draft.Chance(60)) return Binary(draft, op, x, draft.OneOf({0, 1, 1 << 24}));
  return Commuted(draft, op, x, draft.Operand(x->type, x->dims));
}

Value AnySelection(Draft& draft, const Value& x) {
  if (draft.opset < 9) return x;
  const Value condition = draft.Chance(50) ? AnyComparison(draft, x) : draft.Operand(Type::kBool, x->dims);
  const Value other = draft.Operand(x->type, x->dims);
  return draft.Chance(50) ? Where(draft, condition, x, other) : Where(draft, condition, other, x);
}

Value AnyCast(Draft& draft, const Value& x) {
  if (!IsFloat(x->type)) return Cast(draft, x, draft.Chance(85) ? Type::kF32 : Type::kF16);
  // No region holds float64, so paths through here leave a region and come back.
  if (draft.Chance(35)) {
    const Value negated = Unary(draft, "Neg", Cast(draft, x, Type::kF64));
    std::erase_if(draft.pool, [](const Value& value) { return value->type == Type::kF64; });
    return Cast(draft, negated, x->type);
  }
  return Cast(draft, x,
              draft.OneOf({Type::kF32, Type::kF32, Type::kF16, Type::kF16, Type::kBool, Type::kI32}));
}

}  // namespace onnx_fuse::differential
