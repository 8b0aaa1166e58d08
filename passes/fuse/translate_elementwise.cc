#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "passes/fuse/idioms.h"
#include "passes/fuse/translate.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

bool IsWideInteger(const Value* value) {
  return value->element_type() == ElementType::kInt32 || value->element_type() == ElementType::kInt64;
}

// Rounding to float32 keeps the order between any integer and one that is this small.
bool IsSmallConstant(const Value* value) {
  const std::optional<double> scalar =
      value->constant() != nullptr ? value->constant()->ToScalar() : std::nullopt;
  return scalar && std::abs(*scalar) < (1 << 24);
}

Objection ObjectToTypes(const Node& node, const program::OpInfo& info) {
  if (info.signature == program::Signature::kFloat) return RequireFloats(node);
  if (info.signature == program::Signature::kCompare && IsWideInteger(node.input(0)) &&
      std::ranges::none_of(node.inputs(), IsSmallConstant)) {
    return UnsupportedType("It compares integers that float32 may not tell apart.");
  }
  return std::nullopt;
}

// Exporters write what a Where or a Max fills in as a tensor of one element. As a number, it can be matched
// as a part of attention. Other such tensors are mostly weights, and layers that differ in them share a body.
int ReadOperand(const Node& node, Value* operand, Builder& builder) {
  const bool may_fill = (node.Is("Where") || node.Is("Max")) && operand != node.input(0);
  const std::optional<double> fill = may_fill ? ScalarBeside(operand, node.input(0)) : std::nullopt;
  return fill ? builder.Constant(*fill) : builder.Read(operand);
}

// An op of src/program/elementwise.h.
Objection FromTable(Node& node, Builder& builder) {
  const auto& info =
      *std::ranges::find(program::ElementwiseOps(), node.op_type(), &program::OpInfo::onnx_name);
  if (std::ranges::count(node.inputs(), nullptr) > 0) return UnknownOperand("An input is missing.");
  if (Objection objection = ObjectToTypes(node, info)) return objection;
  std::vector<int> operands;
  operands.reserve(info.operands);
  for (Value* input : node.inputs()) operands.push_back(ReadOperand(node, input, builder));
  for (const std::string_view entry : absl::StrSplit(info.attributes, ' ', absl::SkipEmpty())) {
    const std::pair<std::string_view, std::string_view> parts = absl::StrSplit(entry, '=');
    float fallback = 0;
    std::ignore = absl::SimpleAtof(parts.second, &fallback);
    const int64_t* integer = node.Find<int64_t>(parts.first);
    operands.push_back(builder.Constant(integer != nullptr ? static_cast<float>(*integer)
                                                           : node.Float(parts.first, fallback)));
  }
  if (std::ssize(operands) != info.operands) return UnknownOperand("It has the wrong number of inputs.");
  return Defined(
      node, builder,
      info.op == Op::kDiv ? builder.Divide(operands[0], operands[1]) : builder.Emit(info.op, operands));
}

// Mul and Div, either of which may end an activation.
Objection Factor(Node& node, Builder& builder) {
  const std::optional<Activation> match = MatchActivation(node);
  const auto in_region = [&](const Node* part) { return part == &node || builder.Defines(part->output()); };
  if (!match || !std::ranges::all_of(match->nodes, in_region)) return FromTable(node, builder);
  std::vector<int> operands = {builder.Read(match->input)};
  if (match->op == Op::kSwish) operands.push_back(builder.Constant(match->alpha));
  return Defined(node, builder, builder.Emit(match->op, operands));
}

Objection Variadic(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  if (std::ranges::count(node.inputs(), nullptr) > 0) return UnknownOperand("An input is missing.");
  const Op op = node.Is("Min") ? Op::kMin : node.Is("Max") ? Op::kMax : Op::kAdd;
  int result = builder.Read(node.input(0));
  for (Value* input : std::span(node.inputs()).subspan(1))
    result = builder.Emit(op, {result, ReadOperand(node, input, builder)});
  if (node.Is("Mean"))
    result = builder.Divide(result, builder.Constant(static_cast<double>(node.inputs().size())));
  return Defined(node, builder, result);
}

// Unlike sqrt, pow gives +∞ for -∞ and +0 for -0.
int HalfPower(Builder& builder, int x) {
  const int is_lowest = builder.Emit(Op::kEqual, {x, builder.Constant(-kInfinity)});
  const int base = builder.Emit(Op::kAdd, {x, builder.Constant(0)});
  return builder.Emit(Op::kSqrt, {builder.Emit(Op::kWhere, {is_lowest, builder.Constant(kInfinity), base})});
}

Objection Pow(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node, 1)) return objection;
  const int x = builder.Read(node.input(0));
  const std::optional<double> exponent = ScalarBeside(node.input(1), node.input(0));
  const auto square = [&](int value) { return builder.Emit(Op::kSquare, {value}); };
  if (exponent == 2.0) return Defined(node, builder, square(x));
  if (exponent == 3.0) return Defined(node, builder, builder.Emit(Op::kMul, {square(x), x}));
  if (exponent == 4.0) return Defined(node, builder, square(square(x)));
  if (exponent == 0.5) return Defined(node, builder, HalfPower(builder, x));
  if (exponent == -0.5) return Defined(node, builder, builder.Emit(Op::kReciprocal, {HalfPower(builder, x)}));
  if (exponent == -1.0) return Defined(node, builder, builder.Emit(Op::kReciprocal, {x}));
  if (IsWideInteger(node.input(1)) && !IsSmallConstant(node.input(1))) {
    return UnsupportedType("float32 may not tell whether its integer exponent is odd.");
  }
  return Defined(node, builder, builder.Emit(Op::kPow, {x, builder.Read(node.input(1))}));
}

Objection Mod(Node& node, Builder& builder) {
  if (node.Int("fmod", 0) != 1) return UnsupportedOp("Only Mod with fmod=1 has a kernel.");
  return FromTable(node, builder);
}

Objection Clip(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  // The default is float16's largest number where a runtime has a float16 kernel, and otherwise float32's.
  if (node.input(0)->element_type() != ElementType::kFloat32 && node.graph().model().opset() >= 11 &&
      (node.input(1) == nullptr || node.input(2) == nullptr)) {
    return UnsupportedOp("Runtimes disagree on the bound that it leaves out.");
  }
  const auto bound = [&](int index, const char* name, float widest) {
    Value* value = node.input(index);
    if (value == nullptr) return builder.Constant(node.Float(name, widest));
    // A bound is a scalar even if it is written as a vector of one.
    return value->rank() == 0 ? builder.Read(value) : builder.Emit(Op::kReshape, {builder.Read(value)});
  };
  constexpr float kLargest = std::numeric_limits<float>::max();
  return Defined(node, builder,
                 builder.Emit(Op::kClip, {builder.Read(node.input(0)), bound(1, "min", -kLargest),
                                          bound(2, "max", kLargest)}));
}

Objection Cast(Node& node, Builder& builder) {
  const int x = builder.Read(node.input(0));
  switch (node.output()->element_type()) {
    case ElementType::kFloat32:
      return Defined(node, builder, x);
    case ElementType::kFloat16:
      return Defined(node, builder, builder.Emit(Op::kToFloat16, {x}));
    case ElementType::kBfloat16:
      return Defined(node, builder, builder.Emit(Op::kToBFloat16, {x}));
    case ElementType::kBool:
      return Defined(node, builder, builder.Emit(Op::kToBool, {x}));
    default:
      return UnsupportedType("The kernels cast only to float32, float16, bfloat16 and bool.");
  }
}

// ONNX's Gelu, and Microsoft's Gelu, BiasGelu and FastGelu with their optional bias.
Objection Gelu(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  int x = builder.Read(node.input(0));
  if (node.input(1) != nullptr) x = builder.Emit(Op::kAdd, {x, builder.Read(node.input(1))});
  const bool tanh = node.op_type() == "FastGelu" || node.String("approximate", "none") == "tanh";
  return Defined(node, builder, builder.Emit(tanh ? Op::kGeluTanh : Op::kGelu, {x}));
}

Objection QuickGelu(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  return Defined(
      node, builder,
      builder.Emit(Op::kSwish, {builder.Read(node.input(0)), builder.Constant(node.Float("alpha", 1.702f))}));
}

// x × a + b, where a and b are worked out once for each channel.
Objection BatchNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  if (node.outputs().size() > 1 || node.Int("training_mode", 0) != 0 || node.Int("spatial", 1) != 1) {
    return UnsupportedOp("Only inference with statistics for each channel has a kernel.");
  }
  if (node.input(0)->rank() < 2) return UnknownOperand("The rank of its input is not known.");
  const auto read = [&](int index) { return builder.Read(node.input(index)); };
  const int variance = builder.Emit(Op::kAdd, {read(4), builder.Constant(node.Float("epsilon", 1e-5f))});
  const int scale = builder.Emit(Op::kDiv, {read(1), builder.Emit(Op::kSqrt, {variance})});
  const int shift = builder.Emit(Op::kSub, {read(2), builder.Emit(Op::kMul, {read(3), scale})});
  const int scaled = builder.Emit(Op::kMul, {read(0), PerChannel(builder, scale, node.input(0)->rank())});
  return Defined(node, builder,
                 builder.Emit(Op::kAdd, {scaled, PerChannel(builder, shift, node.input(0)->rank())}));
}

}  // namespace

void AddElementwiseTranslations(Translations& table) {
  const auto add = [&](std::initializer_list<std::string_view> names, int inputs,
                       decltype(Translation::emit) emit) {
    for (const std::string_view name : names) table[name] = {Family::kElementwise, inputs, emit};
  };
  for (const program::OpInfo& info : program::ElementwiseOps()) {
    if (!info.onnx_name.empty()) add({info.onnx_name}, 1, FromTable);
  }
  add({"Mul", "Div"}, 2, Factor);
  add({"Min", "Max", "Sum", "Mean"}, 1, Variadic);
  add({"Pow"}, 2, Pow);
  add({"Mod"}, 2, Mod);
  add({"Clip"}, 1, Clip);
  add({"Cast"}, 1, Cast);
  add({"Gelu", "com.microsoft.Gelu", "com.microsoft.BiasGelu", "com.microsoft.FastGelu"}, 1, Gelu);
  add({"com.microsoft.QuickGelu"}, 1, QuickGelu);
  add({"BatchNormalization"}, 5, BatchNormalization);
  table["Identity"].family = Family::kReshape;
}

}  // namespace onnx_fuse::fuse
