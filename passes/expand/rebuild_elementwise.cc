#include <cmath>
#include <numbers>

#include "absl/strings/str_split.h"
#include "passes/expand/rebuild.h"
#include "src/program/softmax.h"

namespace onnx_fuse::expand {
namespace {

using program::Instruction;
using program::Op;

// The op of the table's row, whose last operands are its attributes.
Value* AsInTheTable(const Instruction& instruction, Rebuilder& out) {
  const program::OpInfo& info = Info(instruction.op);
  const std::vector<std::string_view> defaults = absl::StrSplit(info.attributes, ' ', absl::SkipEmpty());
  std::vector<Value*> inputs(instruction.operands.size() - defaults.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_bool =
        info.signature == program::Signature::kLogic || (instruction.op == Op::kWhere && i == 0);
    inputs[i] = is_bool ? out.Bool(out.Operand(instruction, i)) : out.FloatOperand(instruction, i);
  }
  std::vector<Attribute> attributes;
  for (size_t i = 0; i < defaults.size(); ++i) {
    const std::string name(defaults[i].substr(0, defaults[i].find('=')));
    const std::optional<float> number = out.ConstantOperand(instruction, inputs.size() + i);
    if (!number) throw program::Error("the " + name + " of " + std::string(info.text) + " is not a constant");
    attributes.push_back({name, *number});
    if (instruction.op == Op::kIsInf) attributes.back().value = int64_t{*number != 0};
  }
  if (instruction.op == Op::kMod) attributes.push_back({"fmod", int64_t{1}});
  return out.Op(std::string(info.onnx_name), std::move(inputs), std::move(attributes));
}

// Null if the instruction does not end one.
Value* AsSoftmax(const Instruction& last, Rebuilder& out) {
  const std::optional<program::SpelledSoftmax> softmax = MatchSoftmax(out.program(), last);
  if (!softmax) return nullptr;
  Value* x = out.Float(out.ValueOf(softmax->input));
  const int64_t axis = softmax->axis;
  // Before opset 13 it also takes in the axes that follow.
  if (out.opset() < 13 && axis != -1 && axis != x->rank() - 1) return nullptr;
  return out.Op(softmax->is_log ? "LogSoftmax" : "Softmax", {x}, {{"axis", axis}});
}

// x / 2 × (1 + curve)
Value* Gelu(Value* x, Value* curve, OpWriter& out) {
  Value* half = out.Times(x, out.Number(0.5f));
  return out.Times(half, out.Plus(curve, out.Number(1)));
}

Value* TanhCurve(Value* x, OpWriter& out) {
  Value* cubic = out.Times(out.Op("Pow", {x, out.Number(3)}), out.Number(0.044715f));
  Value* sum = out.Plus(x, cubic);
  return out.Op("Tanh", {out.Times(sum, out.Number(static_cast<float>(std::sqrt(2 / std::numbers::pi))))});
}

// The ops that ONNX lacks, or that only some of its opsets or runtimes have. Null for the others.
Value* SpelledOut(const Instruction& instruction, Rebuilder& out) {
  const auto x = [&] { return out.FloatOperand(instruction, 0); };
  const auto y = [&] { return out.FloatOperand(instruction, 1); };
  switch (instruction.op) {
    case Op::kSquare:
      return out.Op("Pow", {x(), out.Number(2)});
    case Op::kSwish:
      return out.Times(
          x(), out.Op("Sigmoid", {out.ConstantOperand(instruction, 1) == 1 ? x() : out.Times(x(), y())}));
    case Op::kHardSwish:
      return out.Times(x(), out.Op("HardSigmoid", {x()}, {{"alpha", 1.0f / 6}}));
    case Op::kMish:
      return out.Times(x(), out.Op("Tanh", {out.Op("Softplus", {x()})}));
    case Op::kGelu:
      return Gelu(x(), out.Op("Erf", {out.Op("Div", {x(), out.Number(std::numbers::sqrt2_v<float>)})}), out);
    case Op::kGeluTanh:
      return Gelu(x(), TanhCurve(x(), out), out);
    case Op::kLessOrEqual:
    case Op::kGreaterOrEqual:
      if (out.opset() >= 12) return nullptr;
      return out.Op("Or", {out.Op(instruction.op == Op::kLessOrEqual ? "Less" : "Greater", {x(), y()}),
                           out.Op("Equal", {x(), y()})});
    case Op::kToBool:
      return out.Bool(out.Operand(instruction, 0));
    case Op::kToFloat16:
      return out.Cast(x(), ElementType::kFloat16);
    case Op::kToBFloat16:
      return out.Cast(x(), ElementType::kBfloat16);
    case Op::kToUint8:
    case Op::kToInt8:
      return ToByte(x(), instruction.op == Op::kToUint8 ? ElementType::kUint8 : ElementType::kInt8, out, y());
    default:
      return nullptr;
  }
}

}  // namespace

Value* RebuildElementwise(const Instruction& instruction, Rebuilder& out) {
  if (instruction.op == Op::kCopy) return out.Operand(instruction, 0);
  if (Value* softmax = AsSoftmax(instruction, out)) return softmax;
  Value* spelled = SpelledOut(instruction, out);
  return spelled != nullptr ? spelled : AsInTheTable(instruction, out);
}

Value* ToByte(Value* x, ElementType type, OpWriter& out, Value* zero) {
  const float lowest = type == ElementType::kUint8 ? 0 : -128;
  x = out.Op("Round", {x});
  if (zero != nullptr) x = out.Plus(x, zero);
  Value* clipped = out.Op("Clip", {x, out.Number(lowest), out.Number(lowest + 255)});
  return out.Cast(out.Op("Where", {out.Op("IsNaN", {x}), out.Number(lowest), clipped}), type);
}

}  // namespace onnx_fuse::expand
