#include "passes/fuse/builder.h"

#include <algorithm>
#include <cmath>

namespace onnx_fuse::fuse {

using program::Op;

std::optional<program::Type> StoredAs(ElementType type) {
  const auto* row = std::ranges::find(program::kTypes, static_cast<int>(type), &program::TypeInfo::onnx_type);
  return row == std::end(program::kTypes) ? std::nullopt : std::optional(row->type);
}

int Builder::Read(Value* value) {
  if (const auto found = defined_.find(value); found != defined_.end()) return found->second;
  if (value->constant() != nullptr && value->rank() == 0) return Constant(*value->constant()->ToScalar());
  return Input({value});
}

int Builder::Input(Source source) {
  const auto [found, is_new] = inputs_.try_emplace(source);
  if (is_new) {
    program::Type type = *StoredAs(source.is_packed() ? source.packed_type : source.value->element_type());
    if (source.form == Source::Form::kShape) type = program::Type::kShape;
    if (source.form == Source::Form::kLength) type = program::Type::kLength;
    found->second = Add({.op = Op::kInput, .type = type});
    sources_.push_back(source);
  }
  return found->second;
}

void Builder::Define(const Value* value, int as) {
  if (value != nullptr) defined_[value] = as;
}

int Builder::Constant(double number) {
  return Add({.op = Op::kConst, .constant = static_cast<float>(number)});
}

int Builder::Emit(Op op, std::vector<int> operands, std::vector<int64_t> integers) {
  if (op == Op::kCopy) return operands[0];
  if (op == Op::kMul && operands[0] == operands[1]) return Add({Op::kSquare, {operands[0]}});
  return Add({op, std::move(operands), std::move(integers)});
}

int Builder::Divide(int a, int b) {
  const program::Instruction& divisor = program_.instructions[b];
  int exponent = 0;
  if (divisor.op == Op::kConst && std::abs(std::frexp(divisor.constant, &exponent)) == 0.5f &&
      std::abs(exponent) < 100) {
    return Emit(Op::kMul, {a, Constant(1 / divisor.constant)});
  }
  if (program_.instructions[a].op == Op::kConst && program_.instructions[a].constant == 1)
    return Emit(Op::kReciprocal, {b});
  // A square root is never so small or so large that its reciprocal overflows or vanishes.
  if (divisor.op == Op::kSqrt && follows_reduction_[b])
    return Emit(Op::kMul, {a, Emit(Op::kReciprocal, {b})});
  return Emit(Op::kDiv, {a, b});
}

int Builder::Add(program::Instruction instruction) {
  const auto reduced = [&](int operand) {
    return follows_reduction_[operand] || program_.instructions[operand].op == Op::kConst;
  };
  follows_reduction_.push_back(
      ClassOf(instruction.op) == program::OpClass::kReduction ||
      (!instruction.operands.empty() && std::ranges::all_of(instruction.operands, reduced)));
  return program_.Add(std::move(instruction));
}

}  // namespace onnx_fuse::fuse
