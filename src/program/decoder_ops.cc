#include "src/program/decoder_ops.h"

#include <algorithm>

#include "src/program/blocked.h"
#include "src/program/shape_rules.h"

namespace onnx_fuse::program {
namespace {

std::string_view BlockedFault(const Program& program, const Instruction& instruction) {
  const std::vector<int>& operands = instruction.operands;
  if (operands.size() <= kBlockedScales || operands.size() > kBlockedZeros + 1)
    return "has the wrong number of operands";
  if (!Blocked::Of(instruction.integers).IsValid()) return "has sizes that no blocked weight has";
  if (!program.IsInputOf(operands[kBlockedCodes], {Type::kU8}) ||
      !program.IsInputOf(operands[kBlockedScales], {Type::kF32, Type::kF16, Type::kBF16}) ||
      (operands.size() > kBlockedZeros && !program.IsInputOf(operands[kBlockedZeros], {Type::kU8}))) {
    return "needs u8 inputs as its codes and zero points, and a float input as its scales";
  }
  if (instruction.op == Op::kGatherBlocked &&
      !program.IsInputOf(operands[kBlockedInput], {Type::kI32, Type::kI64})) {
    return "needs an integer input as its indices";
  }
  return {};
}

std::string_view AttentionFault(const Instruction& instruction) {
  if (instruction.operands.size() < kBiases || instruction.operands.size() > kBiases + kMostBiases)
    return "has the wrong number of operands";
  return instruction.integers[kWindow] < 0 ? "has a negative window" : "";
}

class Operands {
 public:
  Operands(const Instruction& instruction, const std::vector<Dims>& shapes)
      : instruction_(instruction), shapes_(shapes) {}

  const Dims& operator[](int operand) const { return shapes_[instruction_.operands[operand]]; }
  int size() const { return static_cast<int>(instruction_.operands.size()); }

  void RequireBroadcast(int operand, const Dims& to) const {
    if (Broadcast((*this)[operand], to) != to) Mismatch("broadcast", (*this)[operand], "to", to);
  }

 private:
  const Instruction& instruction_;
  const std::vector<Dims>& shapes_;
};

int64_t RowsOf(const Dims& matrices) { return matrices.end()[-2]; }

Dims Matrices(Dims batch, int64_t rows, int64_t columns) {
  batch.insert(batch.end(), {rows, columns});
  return batch;
}

Dims BlockedShape(const Instruction& instruction, const Operands& operands) {
  const Blocked weight = Blocked::Of(instruction.integers);
  const Dims wanted[] = {weight.CodesShape(), weight.ScalesShape(), weight.ZerosShape()};
  for (int i = kBlockedCodes; i < operands.size(); ++i) {
    if (operands[i] != wanted[i - kBlockedCodes])
      Mismatch("read", operands[i], "as the packed", wanted[i - kBlockedCodes]);
  }
  Dims result = operands[kBlockedInput];
  if (instruction.op == Op::kGatherBlocked) {
    result.push_back(weight.depth);
    return result;
  }
  if (result.size() < 2 || result.back() != weight.depth)
    Mismatch("multiply", result, "by", {weight.depth, weight.columns});
  result.back() = weight.columns;
  return result;
}

Dims RotaryShape(const Operands& operands) {
  const Dims& x = operands[kRotated];
  const Dims& table = operands[kCosines];
  if (x.size() < 2 || table.size() != 2 || table != operands[kSines] || 2 * table[1] > x.back())
    Mismatch("rotate", x, "by the table", table);
  operands.RequireBroadcast(kPositions, Matrices(BatchOf(x), RowsOf(x), 1));
  return x;
}

Dims AppendShape(const Operands& operands) {
  const Dims& past = operands[kPast];
  const Dims& added = operands[kAdded];
  if (past.size() < 2 || added.size() < 2 || Matrices(BatchOf(added), RowsOf(past), added.back()) != past ||
      operands[kLength].size() != 1) {
    Mismatch("append", added, "to the cache", past);
  }
  operands.RequireBroadcast(kStart, Matrices(BatchOf(past), 1, 1));
  return Matrices(BatchOf(past), std::max(RowsOf(past), operands[kLength][0]), past.back());
}

Dims AttentionShape(const Operands& operands) {
  const Dims& q = operands[kQueries];
  const Dims& k = operands[kKeys];
  const Dims& v = operands[kValues];
  if (q.size() < 2 || k.size() < 2 || q.back() != k.back()) Mismatch("attend from", q, "to the keys", k);
  if (v.size() < 2 || RowsOf(v) != RowsOf(k)) Mismatch("pair the keys", k, "with the values", v);
  const Dims batch = Broadcast(Broadcast(BatchOf(q), BatchOf(k)), BatchOf(v));
  for (const int number : {kScale, kCap}) {
    if (ElementCount(operands[number]) != 1) Mismatch("scale", q, "by", operands[number]);
  }
  operands.RequireBroadcast(kFirstPosition, Matrices(batch, 1, 1));
  operands.RequireBroadcast(kKeyCount, Matrices(batch, 1, 1));
  for (int i = kBiases; i < operands.size(); ++i)
    operands.RequireBroadcast(i, Matrices(batch, RowsOf(q), RowsOf(k)));
  Dims result = Matrices(batch, RowsOf(q), v.back());
  if (ElementCount(result) > 0 && ElementCount(k) == 0) Mismatch("attend from", q, "to the empty keys", k);
  return result;
}

}  // namespace

std::string_view DecoderOpFault(const Program& program, const Instruction& instruction) {
  const auto is_float_input = [&](int operand) {
    return program.IsInputOf(instruction.operands[operand], {Type::kF32});
  };
  switch (instruction.op) {
    case Op::kMatMulBlocked:
    case Op::kGatherBlocked:
      return BlockedFault(program, instruction);
    case Op::kRotary:
      return is_float_input(kCosines) && is_float_input(kSines) ? "" : "needs f32 inputs as its tables";
    case Op::kAppend:
      return is_float_input(kPast) ? "" : "needs an f32 input as its cache";
    case Op::kAttention:
      return AttentionFault(instruction);
    default:
      return {};
  }
}

Dims DecoderOpShape(const Instruction& instruction, const std::vector<Dims>& shapes) {
  const Operands operands(instruction, shapes);
  switch (instruction.op) {
    case Op::kRotary:
      return RotaryShape(operands);
    case Op::kAppend:
      return AppendShape(operands);
    case Op::kAttention:
      return AttentionShape(operands);
    default:
      return BlockedShape(instruction, operands);
  }
}

}  // namespace onnx_fuse::program
