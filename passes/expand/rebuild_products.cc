#include <bit>

#include "passes/expand/rebuild.h"
#include "src/program/recurrence.h"

namespace onnx_fuse::expand {
namespace {

using program::Instruction;
using program::Op;

Value* WeightMatrix(const Instruction& product, Value* packed, Rebuilder& out) {
  return Unpacked(packed, std::nullopt, out.Size(out.Operand(product, 0), -1), product.integers[0], out);
}

// The same numbers plus 128, as uint8.
Value* Unsigned(Value* weight, OpWriter& out) {
  const Tensor* tensor = weight->constant();
  if (tensor == nullptr) throw program::Error("'" + weight->name() + "' is not a constant");
  std::string bytes(tensor->bytes());
  for (char& byte : bytes) byte = static_cast<char>(byte ^ 0x80);
  return out.Constant(Tensor::FromBytes(ElementType::kUint8, tensor->dims(), std::move(bytes)),
                      weight->name());
}

// Both operands get one type, since ONNX Runtime saturates a product of uint8 and int8 on some CPUs.
Value* IntegerProduct(const Instruction& product, Rebuilder& out) {
  const bool is_signed = product.integers[1] != 0;
  const ElementType type = is_signed ? ElementType::kInt8 : ElementType::kUint8;
  Value* weight = is_signed ? out.Operand(product, 1) : Unsigned(out.Operand(product, 1), out);
  Value* weight_zero = out.Plus(out.FloatOperand(product, 3), out.Number(is_signed ? 0 : 128));
  return out.Op("MatMulInteger", {out.Cast(out.Operand(product, 0), type), WeightMatrix(product, weight, out),
                                  out.Reshape(out.Cast(out.Operand(product, 2), type), {}),
                                  out.Reshape(out.Cast(weight_zero, type), {-1})});
}

Value* Hadamard(Value* x, OpWriter& out) {
  constexpr int64_t kSide = program::kHadamardBlock;
  std::vector<float> signs(kSide * kSide);
  for (size_t i = 0; i < signs.size(); ++i) signs[i] = std::popcount(i / kSide & i % kSide) % 2 == 0 ? 1 : -1;
  Value* matrix = out.Constant(Tensor::From(ElementType::kFloat32, {kSide, kSide}, signs));
  return out.ReshapeLike(out.Op("MatMul", {out.Reshape(x, {-1, kSide}), matrix}), x);
}

// ONNX's ops multiply their inputs themselves, so they take in the product that comes before.
Value* Recurrent(const Instruction& steps, Rebuilder& out) {
  const Instruction& sum = out.Source(steps, 0);
  if (sum.op != Op::kAdd || out.Source(sum, 0).op != Op::kMatMulPacked)
    throw program::Error("its recurrent op does not follow a product");
  const Instruction& product = out.Source(sum, 0);
  const bool is_lstm = steps.op == Op::kLstm;
  const int64_t units = steps.integers[0];
  const auto direction = static_cast<program::Direction>(steps.integers[1]);
  const int64_t directions = direction == program::Direction::kBoth ? 2 : 1;
  const int64_t rows = (is_lstm ? 4 : 3) * units;
  const auto stacked = [&](Value* matrix) {
    return out.Reshape(out.SwapLastAxes(matrix), {directions, rows, -1});
  };
  const auto bias = [&](Value* all) { return out.Reshape(all, {directions, rows}); };

  Rewriter::NodeSpec spec{.op_type = is_lstm ? "LSTM" : "GRU", .outputs = is_lstm ? 3 : 2};
  spec.inputs = {
      out.FloatOperand(product, 0), stacked(WeightMatrix(product, out.Operand(product, 1), out)),
      stacked(Unpacked(out.Operand(steps, 1), std::nullopt, out.Ints({units}), directions * rows, out)),
      out.Concat({bias(out.FloatOperand(sum, 1)), bias(out.FloatOperand(steps, 2))}, 1), nullptr};
  for (size_t state = 3; state < steps.operands.size(); ++state)
    spec.inputs.push_back(out.ConstantOperand(steps, state) == 0 ? nullptr : out.FloatOperand(steps, state));
  const char* way = directions == 2                             ? "bidirectional"
                    : direction == program::Direction::kReverse ? "reverse"
                                                                : "forward";
  spec.attributes = {{"hidden_size", units}, {"direction", std::string(way)}};
  if (!is_lstm) spec.attributes.push_back({"linear_before_reset", steps.integers[2]});
  std::vector<Value*> results = out.Add(std::move(spec)).outputs();
  for (Value*& last : std::span(results).subspan(1)) last = out.Unsqueeze(last, {0});
  return out.Concat(std::move(results), 0);
}

}  // namespace

Value* RebuildProduct(const Instruction& instruction, Rebuilder& out) {
  switch (instruction.op) {
    case Op::kMatMulPacked:
      return out.Op("MatMul", {out.FloatOperand(instruction, 0),
                               out.Float(WeightMatrix(instruction, out.Operand(instruction, 1), out))});
    case Op::kMatMulInteger:
      return IntegerProduct(instruction, out);
    case Op::kGatherPacked: {
      Value* matrix = Unpacked(out.Operand(instruction, 1), std::nullopt, out.Ints({instruction.integers[0]}),
                               instruction.integers[1], out);
      return out.Op("Gather", {out.SwapLastAxes(matrix), out.Operand(instruction, 0)});
    }
    case Op::kHadamard:
      return Hadamard(out.FloatOperand(instruction, 0), out);
    case Op::kGru:
    case Op::kLstm:
      return Recurrent(instruction, out);
    default:
      return out.Op("MatMul", {out.FloatOperand(instruction, 0), out.FloatOperand(instruction, 1)});
  }
}

Value* Unpacked(Value* packed, std::optional<int64_t> taps, Value* depth, int64_t columns, OpWriter& out) {
  if (packed->element_type() == ElementType::kBfloat16) packed = out.Float(packed);
  const int64_t width = FixedSize(packed, 0) * program::kPanelWidth;
  Value* rows = out.Transpose(packed, RankOf(packed) == 3 ? Integers{1, 0, 2} : Integers{1, 3, 0, 2});
  rows = out.Reshape(rows, taps ? Integers{*taps, -1, width} : Integers{-1, width});
  // Without a group, only the columns are padded. The weight then folds even if `depth` is not fixed.
  if (RankOf(packed) > 3) rows = out.Op("Slice", {rows, out.Ints({0}), depth, out.Ints({-2})});
  return out.Slice(rows, -1, 0, columns);
}

}  // namespace onnx_fuse::expand
