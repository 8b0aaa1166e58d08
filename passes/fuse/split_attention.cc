// Microsoft's Attention(x, w, b) → MultiHeadAttention(x w₀ + b₀, x w₁ + b₁, x w₂ + b₂), and the same for
// QAttention with products of integers. The products are then packed, narrowed and fused like any others.

#include <algorithm>

#include "onnx_fuse/rewriter.h"
#include "passes/fuse/passes.h"

namespace onnx_fuse {
namespace {

struct Inputs {
  Value* x;
  Value* weight;
  Value* bias;
  Value* mask;
  Value* past;
  Value* score_bias = nullptr;
  Value* x_scale = nullptr;
  Value* weight_scale = nullptr;
  Value* x_zero = nullptr;
  Value* weight_zero = nullptr;
};

std::optional<Inputs> InputsOf(const Node& node) {
  const auto at = [&](size_t index) { return node.input(index); };
  if (node.Is("Attention", kMicrosoftDomain)) return Inputs{at(0), at(1), at(2), at(3), at(4), at(5)};
  if (!node.Is("QAttention", kMicrosoftDomain) || at(3) == nullptr || at(4) == nullptr) return std::nullopt;
  return Inputs{at(0), at(1), at(2), at(5), at(8), nullptr, at(3), at(4), at(6), at(7)};
}

// Whether MultiHeadAttention takes this form in every release of ONNX Runtime.
bool CanSplit(const Node& node, const Inputs& in) {
  if (in.x == nullptr || in.weight == nullptr || in.bias == nullptr || in.past != nullptr ||
      node.output() == nullptr || node.output(1) != nullptr)
    return false;
  if (node.Int("unidirectional", 0) != 0 || node.Int("do_rotary", 0) != 0 ||
      node.graph().model().opset() < 10)
    return false;
  if (in.x->rank() != 3 || in.weight->constant() == nullptr || in.weight->rank() != 2 ||
      in.weight->uses().size() > 1 || in.bias->element_type() != ElementType::kFloat32) {
    return false;
  }
  const Shape& rows = *in.x->shape();
  return in.mask == nullptr || in.mask->shape() == Shape{rows[0]} ||
         (in.mask->rank() == 2 && in.mask->shape()->back() != 1);
}

void Split(Node& node, const Inputs& in) {
  const int64_t columns = in.weight->constant()->dims()[1];
  std::vector<int64_t> widths = node.Ints("qkv_hidden_sizes").value_or(std::vector<int64_t>());
  if (widths.empty()) widths.assign(3, columns / 3);
  if (widths.size() != 3 ||
      std::ranges::any_of(widths, [&](int64_t width) { return width <= 0 || width > columns; }) ||
      widths[0] + widths[1] + widths[2] != columns) {
    return;
  }
  Rewriter rewriter(node);
  Rewriter::NodeSpec spec{.op_type = "MultiHeadAttention", .domain = std::string(kMicrosoftDomain)};
  int64_t first = 0;
  for (const int64_t width : widths) {
    const auto part = [&](Value* all) {
      if (all == nullptr || all->rank() == 0 || all->shape() == Shape{1}) return all;
      return rewriter.Op("Slice", {all, rewriter.Ints({first}), rewriter.Ints({first + width}),
                                   rewriter.Ints({all->rank() == 2 ? 1 : 0})});
    };
    Value* y = nullptr;
    if (in.x_scale == nullptr) {
      y = rewriter.Op("MatMul", {in.x, part(in.weight)});
    } else {
      y = rewriter.Op("MatMulInteger", {in.x, part(in.weight), in.x_zero, part(in.weight_zero)});
      y = rewriter.Op("Cast", {y}, {{"to", static_cast<int64_t>(ElementType::kFloat32)}});
      y = rewriter.Op("Mul", {y, rewriter.Op("Mul", {in.x_scale, part(in.weight_scale)})});
    }
    spec.inputs.push_back(rewriter.Op("Add", {y, part(in.bias)}));
    first += width;
  }
  spec.inputs.insert(spec.inputs.end(), {nullptr, in.mask, in.score_bias});
  for (const Attribute& attribute : node.attributes()) {
    if (attribute.name == "num_heads" || attribute.name == "scale" || attribute.name == "mask_filter_value")
      spec.attributes.push_back(attribute);
  }
  Rewriter::Replace(node.output(), rewriter.Add(std::move(spec)).output());
}

}  // namespace

Pass SplitAttention() {
  return NodePass("split-attention", "Take the weights' products out of Microsoft's Attention and QAttention",
                  [](Node& node, PassContext&) {
                    const std::optional<Inputs> inputs = InputsOf(node);
                    if (inputs && CanSplit(node, *inputs)) Split(node, *inputs);
                  });
}

}  // namespace onnx_fuse
