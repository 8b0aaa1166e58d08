#include "src/program/softmax.h"

namespace onnx_fuse::program {

std::optional<SpelledSoftmax> MatchSoftmax(const Program& program, const Instruction& last) {
  if (last.op != Op::kDiv && last.op != Op::kMul && last.op != Op::kSub) return std::nullopt;
  SpelledSoftmax softmax{.is_log = last.op == Op::kSub};
  // Notes the part, and gives its first operand. Once one part is missing, so are all further ones.
  constexpr int kMissing = -1;
  const auto under = [&](int value, Op op, int reads) {
    if (value == kMissing || program.instructions[value].op != op) return kMissing;
    softmax.parts.push_back({value, reads});
    return program.instructions[value].operands[0];
  };
  const int total = last.op == Op::kDiv
                        ? last.operands[1]
                        : under(last.operands[1], softmax.is_log ? Op::kLog : Op::kReciprocal, 1);
  const int power = under(total, Op::kSum, 1);
  const int shifted = under(power, Op::kExp, softmax.is_log ? 1 : 2);
  softmax.input = under(shifted, Op::kSub, softmax.is_log ? 2 : 1);
  if (softmax.input == kMissing || last.operands[0] != (softmax.is_log ? shifted : power))
    return std::nullopt;
  const int largest = program.instructions[shifted].operands[1];
  const std::vector<int64_t>& axes = program.instructions[total].integers;
  if (under(largest, Op::kReduceMax, 1) != softmax.input || axes.size() != 1 ||
      program.instructions[largest].integers != axes)
    return std::nullopt;
  softmax.axis = axes[0];
  return softmax;
}

}  // namespace onnx_fuse::program
