#include "src/program/recurrence.h"

namespace onnx_fuse::program {

Recurrence RecurrenceOf(const Instruction& instruction, std::span<const Dims> shapes) {
  constexpr int64_t kMostUnits = 1 << 16;
  const auto require = [&](bool condition) {
    if (!condition)
      throw Error("the operands of " + std::string(Info(instruction.op).text) + " do not fit each other");
  };
  const auto shape = [&](size_t operand) -> const Dims& { return shapes[instruction.operands[operand]]; };
  const int64_t units = instruction.integers[0];
  const int64_t direction = instruction.integers[1];
  require(shape(0).size() == 3 && shape(0)[0] > 0 && units > 0 && units <= kMostUnits && direction >= 0 &&
          direction <= static_cast<int>(Direction::kBoth));
  const bool is_lstm = instruction.op == Op::kLstm;
  const Recurrence form{.is_lstm = is_lstm,
                        .reverses = direction == static_cast<int>(Direction::kReverse),
                        .resets_after_product = !is_lstm && instruction.integers[2] != 0,
                        .steps = shape(0)[0],
                        .directions = direction == static_cast<int>(Direction::kBoth) ? 2 : 1,
                        .rows = shape(0)[1],
                        .gates = is_lstm ? 4 : 3,
                        .units = units};
  const int64_t columns = form.Weights().columns;
  require(shape(0)[2] == columns && shape(1) == form.Weights().Shape() && shape(2) == Dims{columns});
  for (size_t operand = 3; operand < instruction.operands.size(); ++operand)
    require(shape(operand).empty() || shape(operand) == Dims{form.directions, form.rows, units});
  return form;
}

}  // namespace onnx_fuse::program
