#include "src/engine/loops/storage.h"

#include <algorithm>

namespace onnx_fuse::engine {
namespace {

using program::Instruction;
using program::Op;
using program::OpClass;
using program::Program;

// Who evaluates a value: one reader, named by its number, or one of these.
constexpr int kNobody = -1;
constexpr int kSeveral = -2;
constexpr int kRepeatedly = -3;  // Each element is needed many times, as under a broadcast.

int Join(int a, int b) {
  if (a == kNobody || a == b) return b;
  if (b == kNobody) return a;
  return std::min({a, b, kSeveral});
}

}  // namespace

std::vector<bool> ChooseStored(const Program& program, std::span<const int64_t> sizes) {
  const std::vector<Instruction>& instructions = program.instructions;
  const int count = static_cast<int>(instructions.size());
  // These have a loop of their own whatever else reads them.
  std::vector<bool> has_loop(count);
  for (const program::Output& output : program.outputs) has_loop[output.value] = true;
  for (const Instruction& instruction : instructions) {
    if (ClassOf(instruction.op) == OpClass::kReduction) has_loop[instruction.operands[0]] = true;
  }
  const auto always_stored = [&](int value) {
    const Op op = instructions[value].op;
    if (ClassOf(op) == OpClass::kElementwise) return static_cast<bool>(has_loop[value]);
    return !IsView(op) && op != Op::kConst && op != Op::kCount;
  };
  // Such as x - mean: one load and one op, which is less than a store and a load.
  const auto cheaper_to_repeat = [&](int value) {
    const Instruction& instruction = instructions[value];
    if (Info(instruction.op).cost > 1) return false;
    const auto is_full = [&](int operand) { return sizes[operand] == sizes[value]; };
    return std::ranges::count_if(instruction.operands, is_full) == 1 &&
           always_stored(*std::ranges::find_if(instruction.operands, is_full));
  };

  std::vector<bool> stored(count);
  std::vector<int> reader(count, kNobody);
  for (int value = count - 1; value >= 0; --value) {
    const Instruction& instruction = instructions[value];
    const OpClass op_class = ClassOf(instruction.op);
    int passed_on = has_loop[value] ? Join(reader[value], value) : reader[value];
    stored[value] = always_stored(value) ||
                    (op_class == OpClass::kElementwise &&
                     (passed_on == kRepeatedly || (passed_on == kSeveral && !cheaper_to_repeat(value))));
    if (op_class == OpClass::kReduction) continue;
    // Two views of one value read it at different positions, so each counts as a reader.
    if (stored[value] || (op_class == OpClass::kView && passed_on >= 0)) passed_on = value;
    for (int i = 0; i < DataOperands(instruction); ++i) {
      const int operand = instruction.operands[i];
      const bool repeated =
          IsRoutine(instruction.op) || (op_class != OpClass::kConcat && sizes[operand] < sizes[value]);
      reader[operand] = Join(reader[operand], repeated ? kRepeatedly : passed_on);
    }
  }
  return stored;
}

}  // namespace onnx_fuse::engine
