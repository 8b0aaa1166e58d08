#include "src/engine/attention/stages.h"

#include <algorithm>

#include "src/engine/attention/routine.h"
#include "src/program/decoder_ops.h"

namespace onnx_fuse::engine {

static_assert(program::kMostBiases <= kMostMasks);

std::optional<int> StageAttention(const program::Instruction& instruction, const Dims& shape,
                                  StagedProgram& staged) {
  if (instruction.op != Op::kAttention) return std::nullopt;
  const auto operand = [&](int index) { return staged.Operand(instruction, index); };
  const auto number = [&](int index) {
    const program::Instruction& source = staged.At(operand(index));
    return source.op == Op::kConst ? Number{source.constant} : Number{0, operand(index)};
  };
  constexpr int64_t kLongestWindow = int64_t{1} << 48;
  AttentionOperands attention{
      .form = {.window = std::min(instruction.integers[program::kWindow], kLongestWindow),
               .may_round = instruction.integers[program::kMayRound] != 0,
               .blind = AttentionForm::Blind::kZero},
      .q = operand(program::kQueries),
      .k = operand(program::kKeys),
      .v = operand(program::kValues),
      .scale = number(program::kScale),
      .cap = number(program::kCap),
      .first_position = number(program::kFirstPosition),
      .key_count = number(program::kKeyCount)};
  for (Number* single : {&attention.scale, &attention.cap}) {
    if (single->value) single->value = staged.Reshape(*single->value, {});
  }
  for (int i = program::kBiases; i < std::ssize(instruction.operands); ++i) {
    attention.form.masks.emplace_back();
    attention.masks.push_back(operand(i));
  }
  return AddAttention(attention, shape, staged);
}

}  // namespace onnx_fuse::engine
