#include "src/program/program.h"

#include <algorithm>

#include "src/program/decoder_ops.h"
#include "src/program/panels.h"

namespace onnx_fuse::program {
namespace {

// The reason why an instruction is malformed, or nothing.
std::string_view Fault(const Program& program, int value) {
  const Instruction& instruction = program.instructions[value];
  const OpInfo& info = Info(instruction.op);
  const std::vector<int>& operands = instruction.operands;
  if (info.format == 0) return "is in no stored format";
  if (info.operands == kMany ? operands.empty() : std::ssize(operands) != info.operands) {
    return "has the wrong number of operands";
  }
  const int64_t integers = std::ssize(instruction.integers);
  if (info.integers == kMany ? integers > kMaxRank : integers != info.integers) {
    return "has the wrong number of integers";
  }
  const Op op = instruction.op;
  const bool takes_shape = op == Op::kReshapeTo || op == Op::kExpandTo || op == Op::kResizeTo;
  for (int i = 0; i < std::ssize(operands); ++i) {
    if (operands[i] < 0 || operands[i] >= value) return "uses a value that is not defined before it";
    if (program.IsInputOf(operands[i], {Type::kShape}) != (takes_shape && i == 1) ||
        program.IsInputOf(operands[i], {Type::kLength}) != (instruction.op == Op::kAppend && i == kLength)) {
      return "mixes up a shape and a tensor";
    }
  }
  if (instruction.op == Op::kGather && (program.instructions[operands[0]].op != Op::kInput ||
                                        !program.IsInputOf(operands[1], {Type::kI32, Type::kI64}))) {
    return "needs an input as its table and an integer input as its indices";
  }
  if (op == Op::kGatherPacked && (!program.IsInputOf(operands[0], {Type::kI32, Type::kI64}) ||
                                  !program.IsInputOf(operands[1], {Type::kF32, Type::kF16, Type::kI8})))
    return "needs an integer input as its indices and a packed input as its weight";
  if ((op == Op::kMatMulPacked || op == Op::kConv || op == Op::kConvTranspose) &&
      !program.IsInputOf(operands[1], {Type::kF32, Type::kF16, Type::kBF16})) {
    return "needs a float input as its weight";
  }
  if ((op == Op::kMatMulInteger || op == Op::kConvInteger) && !program.IsInputOf(operands[1], {Type::kI8}))
    return "needs an int8 input as its weight";
  if (ClassOf(op) == OpClass::kRecurrent && !program.IsInputOf(operands[1], {Type::kF32}))
    return "needs a float32 input as its weight";
  const auto is_constant = [&](int operand) { return program.instructions[operand].op == Op::kConst; };
  if (op == Op::kResize && !(is_constant(operands[1]) && is_constant(operands[2])))
    return "needs constant scales";
  return DecoderOpFault(program, instruction);
}

}  // namespace

std::vector<Type> Program::InputTypes() const {
  std::vector<Type> types;
  for (const Instruction& instruction : instructions) {
    if (instruction.op == Op::kInput) types.push_back(instruction.type);
  }
  return types;
}

bool Program::IsInputOf(int value, std::initializer_list<Type> types) const {
  const Instruction& source = instructions[value];
  return source.op == Op::kInput && std::ranges::find(types, source.type) != types.end();
}

const Instruction& Program::Source(int value) const {
  while (instructions[value].op == Op::kCopy) value = instructions[value].operands[0];
  return instructions[value];
}

int DataOperands(const Instruction& instruction) {
  if (instruction.op == Op::kResize || instruction.op == Op::kResizeTo) return 1;
  if (instruction.op == Op::kAppend) return kLength;
  switch (ClassOf(instruction.op)) {
    case OpClass::kLeaf:
      return 0;
    case OpClass::kReshape:
    case OpClass::kView:
      return 1;
    default:
      return static_cast<int>(instruction.operands.size());
  }
}

int OldestFormat(const Program& program) {
  int format = 1;
  for (const Instruction& instruction : program.instructions) {
    const bool has_ragged_gates =
        ClassOf(instruction.op) == OpClass::kRecurrent && instruction.integers[0] % kPanelWidth != 0;
    format = std::max(format, has_ragged_gates ? 3 : Info(instruction.op).format);
  }
  for (const Output& output : program.outputs) format = std::max(format, Info(output.type).output_format);
  return format;
}

void Validate(const Program& program) {
  const int size = static_cast<int>(program.instructions.size());
  if (program.instructions.size() + program.outputs.size() > kMaxInstructions) {
    throw Error("the program has more than " + std::to_string(kMaxInstructions) + " instructions");
  }
  for (int value = 0; value < size; ++value) {
    if (const std::string_view fault = Fault(program, value); !fault.empty()) {
      throw Error("%" + std::to_string(value) + " (" +
                  std::string(Info(program.instructions[value].op).text) + ") " + std::string(fault));
    }
  }
  if (program.outputs.empty()) throw Error("the program has no output");
  for (const Output& output : program.outputs) {
    if (output.value < 0 || output.value >= size ||
        program.IsInputOf(output.value, {Type::kShape, Type::kLength})) {
      throw Error("an output names no tensor");
    }
    if (Info(output.type).output_format == 0)
      throw Error("an output cannot be " + std::string(Info(output.type).text));
  }
}

Program Rewrite(const Program& program, const Emitter& emit, std::span<const int> order) {
  Program result{{}, program.outputs};
  std::vector<int> renumbered(program.instructions.size());
  for (int i = 0; i < std::ssize(renumbered); ++i) {
    const int value = order.empty() ? i : order[i];
    Instruction instruction = program.instructions[value];
    for (int& operand : instruction.operands) operand = renumbered[operand];
    renumbered[value] = emit(value, std::move(instruction), result);
  }
  for (Output& output : result.outputs) output.value = renumbered[output.value];
  return result;
}

Program WithInputsFirst(const Program& program, std::vector<int> order) {
  for (int value = 0; value < std::ssize(program.instructions); ++value) {
    if (program.instructions[value].op != Op::kInput) order.push_back(value);
  }
  const auto keep = [](int, Instruction kept, Program& result) { return result.Add(std::move(kept)); };
  return Rewrite(program, keep, order);
}

Program WithoutDeadCode(const Program& program) {
  const int size = static_cast<int>(program.instructions.size());
  std::vector<bool> live(size);
  for (const Output& output : program.outputs) live[output.value] = true;
  for (int value = size - 1; value >= 0; --value) {
    if (!live[value]) continue;
    for (const int operand : program.instructions[value].operands) live[operand] = true;
  }
  return Rewrite(program, [&](int value, Instruction instruction, Program& result) {
    return live[value] || instruction.op == Op::kInput ? result.Add(std::move(instruction)) : -1;
  });
}

bool UsesBFloat16Products(const Program& program) {
  return std::ranges::any_of(program.instructions, [&](const Instruction& instruction) {
    const bool has_panels = instruction.op == Op::kMatMulPacked || ClassOf(instruction.op) == OpClass::kConv;
    return instruction.op == Op::kMatMulBF16 ||
           (instruction.op == Op::kAttention && instruction.integers[kMayRound] != 0) ||
           (has_panels && program.IsInputOf(instruction.operands[1], {Type::kBF16}));
  });
}

}  // namespace onnx_fuse::program
