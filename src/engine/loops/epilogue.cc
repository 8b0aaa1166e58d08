#include "src/engine/loops/epilogue.h"

#include <limits>

namespace onnx_fuse::engine {
namespace {

constexpr int kUnread = -1;
constexpr int kReadWidely = -2;

}  // namespace

EpilogueFinder::EpilogueFinder(const program::Program& program, std::span<const Dims> shapes)
    : program_(program), shapes_(shapes), sole_reader_(shapes.size(), kUnread), taken_(shapes.size()) {
  for (int value = 0; value < std::ssize(shapes); ++value) {
    const program::Instruction& instruction = program.instructions[value];
    for (const int operand : std::span(instruction.operands).first(DataOperands(instruction)))
      sole_reader_[operand] = sole_reader_[operand] == kUnread ? value : kReadWidely;
  }
  for (const program::Output& output : program.outputs) sole_reader_[output.value] = kReadWidely;
}

EpilogueMatch EpilogueFinder::Take(int routine, const std::function<bool(int value)>& can_read) {
  EpilogueMatch match{routine};
  Epilogue& epilogue = match.epilogue;
  const Dims& shape = shapes_[routine];
  const auto next = [&](Op op) -> const program::Instruction* {
    const int reader = sole_reader_[match.last];
    const bool fits =
        reader >= 0 && !taken_[reader] && program_.instructions[reader].op == op && shapes_[reader] == shape;
    return fits ? &program_.instructions[reader] : nullptr;
  };
  const auto advance = [&] { taken_[match.last = sole_reader_[match.last]] = true; };
  const auto take = [&](Op op, int& slot, auto suits) {
    const program::Instruction* reader = next(op);
    if (reader == nullptr) return;
    const int other = reader->operands[reader->operands[0] == match.last ? 1 : 0];
    if (!suits(shapes_[other]) || !can_read(other)) return;
    slot = other;
    advance();
  };
  const auto has_columns = [&](const Dims& dims) { return !dims.empty() && dims.back() == shape.back(); };
  const auto is_one_row = [&](const Dims& d) {
    return has_columns(d) && program::ElementCount(d) == d.back();
  };
  take(Op::kMul, epilogue.row_scale, [](const Dims& dims) { return dims.empty() || dims.back() == 1; });
  take(Op::kMul, epilogue.column_scale, is_one_row);
  take(Op::kAdd, epilogue.bias, is_one_row);
  take(Op::kAdd, epilogue.addend, has_columns);

  const auto clamp = [&](float low, float high) {
    epilogue.clamps = true;
    epilogue.low = low;
    epilogue.high = high;
    advance();
  };
  if (next(Op::kRelu) != nullptr) {
    clamp(0, std::numeric_limits<float>::infinity());
  } else if (const program::Instruction* clip = next(Op::kClip)) {
    const program::Instruction& low = program_.instructions[clip->operands[1]];
    const program::Instruction& high = program_.instructions[clip->operands[2]];
    if (low.op == Op::kConst && high.op == Op::kConst) clamp(low.constant, high.constant);
  }
  return match;
}

}  // namespace onnx_fuse::engine
