#include <limits>

#include "passes/expand/rebuild.h"
#include "src/program/blocked.h"
#include "src/program/decoder_ops.h"

namespace onnx_fuse::expand {
namespace {

using program::Instruction;
using program::Op;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// 0, 1, 2... down a column as long as the matrices of `x`.
Value* RowNumbers(Value* x, OpWriter& out) {
  return out.Unsqueeze(out.Float(out.Count(out.Size(x, -2))), {1});
}

// The columns of a blocked weight as the rows of a matrix: all, or those of a vector of indices.
Value* Dequantized(const Instruction& op, Value* indices, Rebuilder& out) {
  const auto layout = program::Blocked::Of(op.integers);
  const auto rows = [&](int operand) {
    Value* panels = out.Operand(op, operand);
    if (IsFloat(panels->element_type())) panels = out.Float(panels);
    Value* all =
        out.Reshape(out.Transpose(panels, {0, 2, 1, 3}), {layout.PanelCount() * program::kPanelWidth, -1});
    all = out.Slice(all, 0, 0, layout.columns);
    return out.Float(indices != nullptr ? out.Op("Gather", {all, indices}) : all);
  };
  const auto codes = [&](int operand, int64_t bytes) {
    if (layout.bits == 8) return rows(operand);
    Value* pairs = out.Unsqueeze(rows(operand), {2});
    Value* high = out.Op("Floor", {out.Times(pairs, out.Number(1.0f / 16))});
    Value* low = out.Minus(pairs, out.Times(high, out.Number(16)));
    return out.Reshape(out.Concat({low, high}, 2), {-1, 2 * bytes});
  };
  Value* blocks = out.Reshape(codes(program::kBlockedCodes, layout.Words() * program::Blocked::kWordBytes),
                              {-1, layout.Blocks(), layout.block});
  Value* zeros =
      op.operands.size() > program::kBlockedZeros
          ? out.Unsqueeze(out.Slice(codes(program::kBlockedZeros, layout.ZeroBytes()), 1, 0, layout.Blocks()),
                          {2})
          : out.Number(static_cast<float>(layout.DefaultZero()));
  Value* centred = out.Minus(blocks, zeros);
  Value* weights = out.Times(centred, out.Unsqueeze(rows(program::kBlockedScales), {2}));
  return out.Slice(out.Reshape(weights, {-1, layout.Blocks() * layout.block}), 1, 0, layout.depth);
}

Value* BlockedLookup(const Instruction& op, Rebuilder& out) {
  Value* indices = out.Operand(op, program::kBlockedInput);
  Value* rows = Dequantized(op, out.Reshape(indices, {-1}), out);
  return out.Op("Reshape", {rows, out.Concat({out.Op("Shape", {indices}), out.Ints({op.integers[0]})}, 0)});
}

Value* Rotary(const Instruction& op, Rebuilder& out) {
  Value* x = out.FloatOperand(op, program::kRotated);
  Value* positions = out.Op("Expand", {out.FloatOperand(op, program::kPositions), out.Ints({1, 1})});
  if (op.integers[program::kPositionStep] != 0) positions = out.Plus(positions, RowNumbers(x, out));
  positions = out.Squeeze(out.Cast(positions, ElementType::kInt64), {-1});
  Value* cosines = out.Op("Gather", {out.Operand(op, program::kCosines), positions});
  Value* sines = out.Op("Gather", {out.Operand(op, program::kSines), positions});
  const int64_t pairs = FixedSize(out.Operand(op, program::kCosines), 1);
  const bool is_interleaved = op.integers[program::kInterleaved] != 0;
  Value* a = is_interleaved ? out.Slice(x, -1, 0, 2 * pairs, 2) : out.Slice(x, -1, 0, pairs);
  Value* b = is_interleaved ? out.Slice(x, -1, 1, 2 * pairs, 2) : out.Slice(x, -1, pairs, 2 * pairs);
  Value* const terms[] = {out.Times(a, cosines), out.Times(b, sines), out.Times(b, cosines),
                          out.Times(a, sines)};
  std::vector<Value*> halves = {out.Minus(terms[0], terms[1]), out.Plus(terms[2], terms[3])};
  if (is_interleaved) {
    Value* side_by_side = out.Concat({out.Unsqueeze(halves[0], {-1}), out.Unsqueeze(halves[1], {-1})}, -1);
    halves = {out.ReshapeLike(side_by_side, out.Slice(x, -1, 0, 2 * pairs))};
  }
  halves.push_back(out.Slice(x, -1, 2 * pairs, INT64_MAX));
  return out.Concat(std::move(halves), -1);
}

// Each row of the result is picked from the old rows followed by the added ones.
Value* Append(const Instruction& op, Rebuilder& out) {
  Value* past = out.Operand(op, program::kPast);
  Value* added = out.FloatOperand(op, program::kAdded);
  Value* start = out.FloatOperand(op, program::kStart);
  Value* old_rows = out.Float(out.Size(past, -2));
  Value* length = out.Op("Max", {old_rows, out.Reshape(out.FloatOperand(op, program::kLength), {1})});
  Value* row = out.Unsqueeze(out.Float(out.Count(out.Cast(length, ElementType::kInt64))), {1});
  Value* new_row = out.Minus(row, start);
  Value* is_filled = out.Op("Less", {new_row, out.Float(out.Size(added, -2))});
  Value* source = out.Op("Where", {out.Op("Less", {row, start}), row, out.Plus(new_row, old_rows)});
  source = out.Cast(out.Op("Where", {is_filled, source, out.Number(0)}), ElementType::kInt64);
  Value* one_row =
      out.Concat({out.Slice(out.Op("Shape", {past}), 0, 0, -2), out.Ints({1}), out.Size(past, -1)}, 0);
  Value* picked =
      out.Op("GatherElements", {out.Concat({past, added}, -2), out.Op("Expand", {source, one_row})},
             {{"axis", int64_t{-2}}});
  return out.Op("Where", {is_filled, picked, out.Number(0)});
}

Value* MaskedScores(const Instruction& op, Value* scores, Rebuilder& out) {
  const auto hide_unless = [&](Value* seen) {
    scores = out.Op("Where", {seen, scores, out.Number(-kInfinity)});
  };
  const auto key = [&] { return out.Float(out.Count(out.Size(out.Operand(op, program::kKeys), -2))); };
  if (out.ConstantOperand(op, program::kKeyCount) != kInfinity)
    hide_unless(out.Op("Less", {key(), out.FloatOperand(op, program::kKeyCount)}));
  const int64_t window = op.integers[program::kWindow];
  if (out.ConstantOperand(op, program::kFirstPosition) == kInfinity && window == 0) return scores;
  Value* first = out.FloatOperand(op, program::kFirstPosition);
  Value* position = out.Plus(first, RowNumbers(out.Operand(op, program::kQueries), out));
  Value* age = out.Minus(position, key());
  hide_unless(out.Op("Greater", {age, out.Number(-1)}));
  if (window > 0) hide_unless(out.Op("Less", {age, out.Number(static_cast<float>(window))}));
  return scores;
}

Value* Attention(const Instruction& op, Rebuilder& out) {
  Value* scores = out.Op("MatMul", {out.FloatOperand(op, program::kQueries),
                                    out.SwapLastAxes(out.FloatOperand(op, program::kKeys))});
  scores = out.Times(scores, out.FloatOperand(op, program::kScale));
  if (out.ConstantOperand(op, program::kCap) != 0) {
    Value* capped = out.Op("Tanh", {scores});
    scores = out.Times(capped, out.FloatOperand(op, program::kCap));
  }
  Value* const unmasked = scores;
  for (size_t i = program::kBiases; i < op.operands.size(); ++i)
    scores = out.Plus(scores, out.FloatOperand(op, i));
  scores = MaskedScores(op, scores, out);
  Value* weights = out.Op("Softmax", {scores}, {{"axis", int64_t{-1}}});
  Value* result = out.Op("MatMul", {weights, out.FloatOperand(op, program::kValues)});
  if (scores == unmasked) return result;
  Value* sees_none = out.Op("Equal", {out.Reduce("ReduceMax", scores, {-1}), out.Number(-kInfinity)});
  return out.Op("Where", {sees_none, out.Number(0), result});
}

}  // namespace

Value* RebuildDecoderOp(const Instruction& instruction, Rebuilder& out) {
  switch (instruction.op) {
    case Op::kMatMulBlocked:
      return out.Op("MatMul", {out.FloatOperand(instruction, program::kBlockedInput),
                               out.SwapLastAxes(Dequantized(instruction, nullptr, out))});
    case Op::kGatherBlocked:
      return BlockedLookup(instruction, out);
    case Op::kRotary:
      return Rotary(instruction, out);
    case Op::kAppend:
      return Append(instruction, out);
    case Op::kAttention:
      return Attention(instruction, out);
    default:
      throw program::Error(std::string(Info(instruction.op).text) + " has no standard form");
  }
}

}  // namespace onnx_fuse::expand
