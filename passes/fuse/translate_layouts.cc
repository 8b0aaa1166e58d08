// The ops that move elements without changing them.

#include <algorithm>
#include <limits>
#include <numeric>

#include "passes/fuse/packing.h"
#include "passes/fuse/tied_lookups.h"
#include "passes/fuse/translate.h"
#include "passes/simplify/match.h"
#include "src/ir/operands.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;

Objection WithIntegers(const Node& node, Builder& builder, Op op, std::vector<int64_t> integers) {
  if (integers.size() > program::kMaxRank) return OverLimit("It names more axes than a program may have.");
  return Defined(node, builder, builder.Emit(op, {builder.Read(node.input(0))}, std::move(integers)));
}

// A spelled-out GroupNorm may have normalized the image itself, which its last Reshape then only gives back.
std::optional<int> UngroupedImage(const Node& reshape, Builder& builder) {
  const Node* norm =
      builder.Defines(reshape.input(0)) ? MadeBy(reshape.input(0), {"InstanceNormalization"}) : nullptr;
  const Node* first = norm != nullptr ? MadeBy(norm->input(0), {"Reshape"}) : nullptr;
  if (first == nullptr || !SameShape(*first->input(0), *reshape.output())) return std::nullopt;
  const program::Instruction& grouped = builder.program().instructions[builder.Read(reshape.input(0))];
  return grouped.op == Op::kReshapeLike ? std::optional(grouped.operands[0]) : std::nullopt;
}

// Reshape and Expand. A shape that is not constant is read when the node runs.
Objection ToShape(Node& node, Builder& builder) {
  const bool expands = node.Is("Expand");
  if (const std::optional<int> image = expands ? std::nullopt : UngroupedImage(node, builder))
    return Defined(node, builder, *image);
  const int64_t allow_zero = node.Int("allowzero", 0);
  const std::optional<std::vector<int64_t>> dims = node.Ints("shape", 1);
  if (dims && (allow_zero == 0 || std::ranges::count(*dims, 0) == 0)) {
    return WithIntegers(node, builder, expands ? Op::kExpand : Op::kReshape, *dims);
  }
  const std::vector<int> operands = {builder.Read(node.input(0)),
                                     builder.Input({node.input(1), Source::Form::kShape})};
  return Defined(
      node, builder,
      expands ? builder.Emit(Op::kExpandTo, operands) : builder.Emit(Op::kReshapeTo, operands, {allow_zero}));
}

Objection Flatten(Node& node, Builder& builder) {
  return WithIntegers(node, builder, Op::kFlatten, {node.Int("axis", 1)});
}

Objection SqueezeOrUnsqueeze(Node& node, Builder& builder) {
  const std::optional<std::vector<int64_t>> axes = node.Ints("axes", 1);
  if (!axes || axes->empty()) return UnknownOperand("Its axes are not constant.");
  if (node.Is("Squeeze") && !AreDistinct(*axes, node.input(0)->rank()))
    return UnsupportedOp("It may name an axis twice.");
  return WithIntegers(node, builder, node.Is("Squeeze") ? Op::kSqueeze : Op::kUnsqueeze, *axes);
}

Objection Transpose(Node& node, Builder& builder) {
  const std::optional<std::vector<int64_t>> order = Permutation(node);
  if (!order) return UnknownOperand("The rank of its input is not known.");
  return WithIntegers(node, builder, Op::kTranspose, *order);
}

Objection Slice(Node& node, Builder& builder) {
  const std::optional<std::vector<SliceAxis>> axes = SliceAxes(node);
  const auto is_fixed = [](const Value* input) { return input == nullptr || input->constant() != nullptr; };
  if (!axes || !std::ranges::all_of(std::span(node.inputs()).subspan(1), is_fixed)) {
    return UnknownOperand("Its bounds are not constant.");
  }
  int x = builder.Read(node.input(0));
  for (const auto& [axis, start, end, step] : *axes) {
    // ONNX Runtime reads such an end as "to the beginning", and ONNX as "nothing".
    if (step < 0 && end.value() >= std::numeric_limits<int32_t>::max())
      return UnsupportedOp("Runtimes disagree on its end.");
    x = builder.Emit(Op::kSlice, {x}, {axis, start.value(), end.value(), step});
  }
  return Defined(node, builder, x);
}

Objection Split(Node& node, Builder& builder) {
  const std::optional<int64_t> axis = NormalizeAxis(node.Int("axis", 0), node.input(0)->rank());
  if (!axis || !node.Ints("split", 1)) return UnknownOperand("The sizes of its parts are not constant.");
  const int x = builder.Read(node.input(0));
  int64_t start = 0;
  for (const Value* part : node.outputs()) {
    if (part == nullptr || part->rank() <= *axis || !(*part->shape())[*axis].is_constant()) {
      return UnknownOperand("The sizes of its parts are not constant.");
    }
    const int64_t end = start + (*part->shape())[*axis].value();
    builder.Define(part, builder.Emit(Op::kSlice, {x}, {*axis, start, end, 1}));
    start = end;
  }
  return std::nullopt;
}

Objection Concat(Node& node, Builder& builder) {
  std::vector<int> pieces;
  for (Value* input : node.inputs()) {
    if (input == nullptr) return UnknownOperand("An input is missing.");
    pieces.push_back(builder.Read(input));
  }
  return Defined(node, builder, builder.Emit(Op::kConcat, std::move(pieces), {node.Int("axis", 0)}));
}

int GatherColumns(const Source& weight, Value* indices, Builder& builder) {
  const WeightMatrix matrix(weight);
  int rows = builder.Emit(Op::kGatherPacked, {builder.Input({indices}), builder.Input(weight)},
                          {matrix.channels, matrix.columns});
  if (weight.value->element_type() == ElementType::kUint8)
    rows = builder.Emit(Op::kAdd, {rows, builder.Constant(128)});
  if (matrix.columns_first) return rows;
  std::vector<int64_t> order(indices->rank() + 1, indices->rank());
  std::iota(order.begin() + 1, order.end(), 0);
  return builder.Emit(Op::kTranspose, {rows}, order);
}

Objection Gather(Node& node, Builder& builder) {
  const int64_t axis = node.Int("axis", 0);
  if (FamilyOf(node) == Family::kView) {
    const int64_t index = node.input(1)->constant()->ToInts().value_or(std::vector<int64_t>{0})[0];
    const int64_t end = index == -1 || index == INT64_MAX ? INT64_MAX : index + 1;
    const int slice = builder.Emit(Op::kSlice, {builder.Read(node.input(0))}, {axis, index, end, 1});
    return Defined(node, builder, builder.Emit(Op::kSqueeze, {slice}, {axis}));
  }
  if (Objection objection = IsByte(node.input(0)->element_type()) ? std::nullopt : RequireFloats(node, 1))
    return objection;
  if (const std::optional<Source> weight = TiedWeightOf(node, builder.options()))
    return Defined(node, builder, GatherColumns(*weight, node.input(1), builder));
  if (axis != 0 || BitWidth(node.input(1)->element_type()) < 32 ||
      !IsInteger(node.input(1)->element_type())) {
    return UnsupportedOp("Only a Gather of whole rows has a kernel.");
  }
  return Defined(node, builder,
                 builder.Emit(Op::kGather, {builder.Input({node.input(0)}), builder.Input({node.input(1)})}));
}

}  // namespace

void AddLayoutTranslations(Translations& table) {
  table.insert({
      {"Reshape", {Family::kReshape, 2, ToShape}},
      {"Flatten", {Family::kReshape, 1, Flatten}},
      {"Squeeze", {Family::kReshape, 1, SqueezeOrUnsqueeze}},
      {"Unsqueeze", {Family::kReshape, 1, SqueezeOrUnsqueeze}},
      {"Expand", {Family::kView, 2, ToShape}},
      {"Transpose", {Family::kView, 1, Transpose}},
      {"Slice", {Family::kView, 1, Slice}},
      {"Split", {Family::kView, 1, Split}},
      {"Concat", {Family::kView, 1, Concat}},
      {"Gather", {Family::kLookup, 2, Gather}},
  });
}

}  // namespace onnx_fuse::fuse
