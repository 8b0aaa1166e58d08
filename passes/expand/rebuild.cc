#include "passes/expand/rebuild.h"

#include <algorithm>

#include "src/program/shapes.h"

namespace onnx_fuse::expand {
namespace {

using program::Instruction;
using program::Op;
using program::OpClass;

ElementType ElementOf(program::Type type) { return static_cast<ElementType>(Info(type).onnx_type); }

Value* Count(const Instruction& count, Rebuilder& out) {
  Value* product = out.Ints({1});
  for (const int64_t axis : count.integers)
    product = out.Times(product, out.Size(out.Operand(count, 0), axis));
  return out.Squeeze(product, {0});
}

Value* Concat(const Instruction& concat, Rebuilder& out) {
  std::vector<Value*> pieces;
  pieces.reserve(concat.operands.size());
  for (size_t i = 0; i < concat.operands.size(); ++i) pieces.push_back(out.FloatOperand(concat, i));
  return out.Concat(std::move(pieces), concat.integers[0]);
}

Value* Reduction(const Instruction& reduction, Rebuilder& out) {
  const char* op_type = reduction.op == Op::kSum         ? "ReduceSum"
                        : reduction.op == Op::kMean      ? "ReduceMean"
                        : reduction.op == Op::kReduceMax ? "ReduceMax"
                                                         : "ReduceMin";
  return out.Reduce(op_type, out.FloatOperand(reduction, 0), reduction.integers);
}

Value* Layout(const Instruction& layout, Rebuilder& out) {
  const Integers& integers = layout.integers;
  Value* x = out.Operand(layout, 0);
  // Few ops of ONNX Runtime take it.
  if (x->element_type() == ElementType::kBfloat16 && layout.op != Op::kGather) x = out.Float(x);
  switch (layout.op) {
    case Op::kReshape:
      return out.Reshape(x, integers);
    case Op::kReshapeTo:
      if (integers[0] == 0) return out.Op("Reshape", {x, out.Operand(layout, 1)});
      return out.Op("Reshape", {x, out.Operand(layout, 1)}, {{"allowzero", int64_t{1}}});
    case Op::kReshapeLike:
      return out.ReshapeLike(x, out.Operand(layout, 1));
    case Op::kFlatten:
      return out.Op("Flatten", {x}, {{"axis", integers[0]}});
    case Op::kSqueeze:
      return out.Squeeze(x, integers);
    case Op::kUnsqueeze:
      return out.Unsqueeze(x, integers);
    case Op::kTranspose:
      return out.Transpose(x, integers);
    case Op::kSlice:
      return out.Slice(x, integers[0], integers[1], integers[2], integers[3]);
    case Op::kExpand:
      return out.Op("Expand", {x, out.Ints(integers)});
    default:
      return out.Op(layout.op == Op::kGather ? "Gather" : "Expand", {x, out.Operand(layout, 1)});
  }
}

Value* Rebuild(const Instruction& instruction, Rebuilder& out) {
  if (instruction.op == Op::kMatMulBlocked) return RebuildDecoderOp(instruction, out);
  switch (ClassOf(instruction.op)) {
    case OpClass::kElementwise:
      return RebuildElementwise(instruction, out);
    case OpClass::kLeaf:
      return instruction.op == Op::kConst ? out.Number(instruction.constant) : Count(instruction, out);
    case OpClass::kReduction:
      return Reduction(instruction, out);
    case OpClass::kReshape:
    case OpClass::kView:
      return Layout(instruction, out);
    case OpClass::kGather:
      return instruction.op == Op::kGather ? Layout(instruction, out) : RebuildProduct(instruction, out);
    case OpClass::kConcat:
      return Concat(instruction, out);
    case OpClass::kMatMul:
    case OpClass::kRotate:
    case OpClass::kRecurrent:
      return RebuildProduct(instruction, out);
    case OpClass::kConv:
    case OpClass::kWindow:
      return RebuildImageOp(instruction, out);
    case OpClass::kRoutine:
      break;
  }
  return RebuildDecoderOp(instruction, out);
}

}  // namespace

Rebuilder::Rebuilder(Node& node, const program::Program& program, const std::vector<Value*>& inputs)
    : OpWriter(node), program_(program), values_(program.instructions.size()) {
  if (inputs.size() != program.InputTypes().size() || std::ranges::count(inputs, nullptr) > 0)
    throw program::Error("its inputs do not match its program");
  auto input = inputs.begin();
  for (size_t value = 0; value < values_.size(); ++value) {
    const Instruction& instruction = program.instructions[value];
    if (instruction.op == Op::kInput) values_[value] = *input++;
  }
}

std::vector<Value*> Rebuilder::Outputs() {
  std::vector<Value*> outputs;
  for (const program::Output& output : program_.outputs) {
    Value* value = ValueOf(output.value);
    const ElementType type = ElementOf(output.type);
    if (IsInteger(type) && value->element_type() != type) value = ToByte(Float(value), type, *this);
    outputs.push_back(Cast(value, type));
  }
  return outputs;
}

Value* Rebuilder::Operand(const Instruction& instruction, size_t index) {
  return ValueOf(instruction.operands[index]);
}

std::optional<float> Rebuilder::ConstantOperand(const Instruction& instruction, size_t index) const {
  const Instruction& source = Source(instruction, index);
  return source.op == Op::kConst ? std::optional(source.constant) : std::nullopt;
}

Value* Rebuilder::ValueOf(int value) {
  if (values_[value] == nullptr) values_[value] = Rebuild(program_.instructions[value], *this);
  return values_[value];
}

}  // namespace onnx_fuse::expand
