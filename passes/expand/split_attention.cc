// Microsoft's Attention(x, w, b) → MultiHeadAttention(x w₀ + b₀, x w₁ + b₁, x w₂ + b₂), and the same for
// QAttention with products of integers. The products are then packed, narrowed and fused like any others.

#include "passes/expand/split_attention.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "passes/expand/passes.h"
#include "passes/expand/spelled_attention.h"

namespace onnx_fuse {
namespace expand {
namespace {

struct Inputs {
  Value* x;
  Value* weight;
  Value* bias;
  Value* mask;
  Value* past;  // The keys and then the values, as [2, batch, heads, positions, size].
  Value* score_bias = nullptr;
  Value* x_scale = nullptr;
  Value* weight_scale = nullptr;
  Value* x_zero = nullptr;
  Value* weight_zero = nullptr;
};

using Widths = std::array<int64_t, 3>;
using Projections = std::array<Value*, 3>;

std::optional<Inputs> InputsOf(const Node& node) {
  const auto at = [&](size_t index) { return node.input(index); };
  if (node.Is("Attention", kMicrosoftDomain)) return Inputs{at(0), at(1), at(2), at(3), at(4), at(5)};
  if (!node.Is("QAttention", kMicrosoftDomain) || at(3) == nullptr || at(4) == nullptr) return std::nullopt;
  return Inputs{at(0), at(1), at(2), at(5), at(8), nullptr, at(3), at(4), at(6), at(7)};
}

bool HasCache(const Node& node, const Inputs& in) { return in.past != nullptr || node.output(1) != nullptr; }

// Whether MultiHeadAttention takes this form in every release of ONNX Runtime.
bool SuitsMultiHeadAttention(const Node& node, const Inputs& in) {
  return !HasCache(node, in) && node.Int("unidirectional", 0) == 0 &&
         (in.mask == nullptr || in.mask->rank() < 3);
}

// Of the queries, keys and values. Not set for a form that stays as it is.
std::optional<Widths> WidthsOf(const Node& node, const Inputs& in) {
  if (in.x == nullptr || in.weight == nullptr || in.bias == nullptr || node.output() == nullptr ||
      node.Int("do_rotary", 0) != 0 || node.Int("past_present_share_buffer", 0) != 0 ||
      node.graph().model().opset() < 10)
    return std::nullopt;
  if (in.x->rank() != 3 || in.weight->constant() == nullptr || in.weight->rank() != 2 ||
      in.weight->uses().size() > 1 || in.bias->element_type() != ElementType::kFloat32 ||
      !SpelledAttention::Takes(in.mask, *in.x) || (in.past != nullptr && in.past->rank() != 5))
    return std::nullopt;
  const int64_t columns = in.weight->constant()->dims()[1];
  const int64_t heads = node.Int("num_heads", 0);
  std::vector<int64_t> widths = node.Ints("qkv_hidden_sizes").value_or(std::vector<int64_t>());
  if (widths.empty()) widths.assign(3, columns / 3);
  const auto fits = [&](int64_t width) { return width > 0 && width <= columns && width % heads == 0; };
  if (heads <= 0 || widths.size() != 3 || !std::ranges::all_of(widths, fits) ||
      widths[0] + widths[1] + widths[2] != columns || (HasCache(node, in) && widths[1] != widths[2]))
    return std::nullopt;
  return Widths{widths[0], widths[1], widths[2]};
}

Value* Project(const Inputs& in, int64_t first, int64_t width, OpWriter& out) {
  const auto part = [&](Value* all) {
    if (all == nullptr || all->rank() == 0 || all->shape() == Shape{1}) return all;
    return out.Slice(all, all->rank() == 2 ? 1 : 0, first, first + width);
  };
  if (in.x_scale == nullptr) return out.Plus(out.Op("MatMul", {in.x, part(in.weight)}), part(in.bias));
  Value* const sums =
      out.Float(out.Op("MatMulInteger", {in.x, part(in.weight), in.x_zero, part(in.weight_zero)}));
  Value* const scaled = out.Times(sums, out.Times(in.x_scale, part(in.weight_scale)));
  return out.Plus(scaled, part(in.bias));
}

Value* AsMultiHeadAttention(const Node& node, const Inputs& in, const Projections& rows, OpWriter& out) {
  Rewriter::NodeSpec spec{.op_type = "MultiHeadAttention",
                          .domain = std::string(kMicrosoftDomain),
                          .inputs = {rows[0], rows[1], rows[2], nullptr, in.mask, in.score_bias}};
  for (const Attribute& attribute : node.attributes()) {
    if (attribute.name == "num_heads" || attribute.name == "scale" || attribute.name == "mask_filter_value")
      spec.attributes.push_back(attribute);
  }
  return out.Add(std::move(spec)).output();
}

void SplitProjected(Node& node, const Inputs& in, const Widths& widths) {
  OpWriter out(node);
  const Projections rows = {Project(in, 0, widths[0], out), Project(in, widths[0], widths[1], out),
                            Project(in, widths[0] + widths[1], widths[2], out)};
  if (SuitsMultiHeadAttention(node, in))
    return ReplaceUsedOutputs(node, {AsMultiHeadAttention(node, in, rows, out)});
  SpelledAttention attention(node, out);
  SpelledAttention::Operands operands{attention.InHeads(rows[0], widths[0]),
                                      attention.InHeads(rows[1], widths[1]),
                                      attention.InHeads(rows[2], widths[2]),
                                      in.past,
                                      in.mask,
                                      in.score_bias};
  Value* present = out.Concat({out.Unsqueeze(operands.keys, {0}), out.Unsqueeze(operands.values, {0})}, 0);
  if (in.past != nullptr) {
    present = out.Concat({in.past, present}, 3);
    const auto half = [&](int64_t i) {
      return out.Op("Gather", {present, out.Constant(Tensor::Ints({i}).Reshaped({}))});
    };
    operands.keys = half(0);
    operands.values = half(1);
  }
  ReplaceUsedOutputs(node, {attention.Attend(operands, widths[0], widths[2]), present});
}

void SpellOutCached(Node& node) {
  enum Input : uint8_t { kQ, kK, kV, kBias, kMask, kScoreBias, kPastK, kPastV, kInputs };
  const auto is_given = [](const Value* value) { return value != nullptr; };
  const auto has_heads = [&](Input input) { return SpelledAttention::HasHeads(node, node.input(input)); };
  if (node.output() == nullptr || node.output(1) == nullptr || node.output(2) == nullptr ||
      node.output(3) != nullptr || std::ranges::any_of(node.inputs() | std::views::drop(kInputs), is_given) ||
      is_given(node.input(kPastK)) != is_given(node.input(kPastV)) ||
      !std::ranges::all_of(std::array{kQ, kK, kV}, has_heads) ||
      !SpelledAttention::Takes(node.input(kMask), *node.input(kQ)))
    return;
  const auto length = [&](Input input) { return node.input(input)->shape()->at(1); };
  // With other numbers of queries and new keys, ONNX Runtime lines them up in more than one way.
  if (node.Int("unidirectional", 0) == 1 && length(kQ) != length(kK)) return;

  OpWriter out(node);
  SpelledAttention attention(node, out);
  Projections heads;
  int64_t first = 0;
  for (const Input input : {kQ, kK, kV}) {
    Value* rows = node.input(input);
    const int64_t width = FixedSize(rows, 2);
    if (Value* bias = node.input(kBias)) rows = out.Plus(rows, out.Slice(bias, 0, first, first + width));
    heads[input] = attention.InHeads(rows, width);
    if (Value* past = input == kQ ? nullptr : node.input(input == kK ? kPastK : kPastV))
      heads[input] = out.Concat({past, heads[input]}, 2);
    first += width;
  }
  Value* const result = attention.Attend(
      {heads[kQ], heads[kK], heads[kV], node.input(kPastK), node.input(kMask), node.input(kScoreBias)},
      FixedSize(node.input(kQ), 2), FixedSize(node.input(kV), 2));
  ReplaceUsedOutputs(node, {result, heads[kK], heads[kV]});
}

void SplitIf(Node& node, bool suits_multi_head_attention) {
  const std::optional<Inputs> inputs = InputsOf(node);
  if (!inputs || SuitsMultiHeadAttention(node, *inputs) != suits_multi_head_attention) return;
  if (const std::optional<Widths> widths = WidthsOf(node, *inputs)) SplitProjected(node, *inputs, *widths);
}

}  // namespace

bool SpellOutAttention(Node& node) {
  node.Is("MultiHeadAttention", kMicrosoftDomain) ? SpellOutCached(node) : SplitIf(node, false);
  return node.removed();
}

}  // namespace expand

Pass SplitAttention() {
  return NodePass("split-attention", "Take the weights' products out of Microsoft's Attention and QAttention",
                  [](Node& node, PassContext&) { expand::SplitIf(node, true); });
}

}  // namespace onnx_fuse
