#include <algorithm>
#include <cmath>

#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

bool IsUnsigned(ElementType type) { return TypeName(type).starts_with("uint"); }

// Whether a cast keeps every value, and any further cast then gives what it would have given directly.
bool IsExactCast(ElementType from, ElementType to) {
  if (from == ElementType::kBool) return IsFloat(to) || IsInteger(to);
  if (BitWidth(to) <= BitWidth(from)) return false;
  if (IsFloat(from)) return IsFloat(to);
  return IsInteger(from) && IsInteger(to) && (IsUnsigned(from) || !IsUnsigned(to));
}

// -0 + 0 is +0, so adding zero changes a value whose sign a later division would show.
bool IgnoresSignOfZero(const Node& node, const Value& operand, double zero) {
  if (!IsFloat(operand.element_type()) || std::signbit(zero) == node.Is("Add")) return true;
  const Node* reader = node.output()->sole_consumer();
  return MadeBy(&operand, {"MatMul", "Gemm", "Conv"}) || (reader != nullptr && reader->Is("Softmax"));
}

// x * 1, x + 0 and the like.
Value* WithoutNeutralOperand(const Node& node) {
  const bool commutes = IsAnyOf(node, {"Add", "Mul", "And", "Or", "Xor"});
  if (!commutes && !IsAnyOf(node, {"Sub", "Div", "Pow"})) return nullptr;
  for (int i = 0; i < (commutes ? 2 : 1); ++i) {
    Value* kept = node.input(i);
    const std::optional<double> other = UniformValue(node.input(1 - i));
    if (!kept || other != (IsAnyOf(node, {"Mul", "Div", "Pow", "And"}) ? 1 : 0)) continue;
    if (node.input(1 - i)->rank() != 0 && !SameShape(*kept, *node.output())) continue;
    if (!IsAnyOf(node, {"Add", "Sub"}) || IgnoresSignOfZero(node, *kept, *other)) return kept;
  }
  return nullptr;
}

bool KeepsOrder(const Node& node) {
  if (node.Is("Slice")) {
    const auto slices = SliceAxes(node);
    return slices && std::ranges::all_of(*slices, [](const SliceAxis& slice) { return slice.step > 0; });
  }
  if (node.Is("Gather")) {
    const auto indices = node.input(1) && node.input(1)->rank() == 1 ? node.Ints("", 1) : std::nullopt;
    int64_t next = 0;
    return indices && std::ranges::all_of(*indices, [&](int64_t index) { return index == next++; });
  }
  return IsAnyOf(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Expand", "Tile"});
}

bool PassesInputThrough(const Node& node) {
  const Value& input = *node.input(0);
  if (node.Is("Identity")) return true;
  if (node.Is("Cast"))
    return input.element_type() != ElementType::kUnknown &&
           node.Int("to", 0) == static_cast<int>(input.element_type());
  if (node.Is("Dropout")) {
    return (!node.input(2) || UniformValue(node.input(2)) == 0) &&
           !(node.output(1) && node.output(1)->is_used());
  }
  if (IsAnyOf(node, {"Concat", "Sum", "Mean", "Min", "Max"})) return node.inputs().size() == 1;
  if (node.Is("Split")) return node.outputs().size() == 1;
  if (node.Is("Relu")) return MadeBy(&input, {"Relu"}) != nullptr;
  if (node.Is("Transpose")) {
    const auto perm = Permutation(node);
    return perm && std::ranges::is_sorted(*perm);
  }
  if (node.Is("Pad")) {
    const auto pads = node.Ints("pads", 1);
    return pads && !pads->empty() && std::ranges::all_of(*pads, [](int64_t pad) { return pad == 0; });
  }
  return SameShape(input, *node.output()) && KeepsOrder(node);
}

// The existing value that the node's output equals, or null.
Value* Equivalent(const Node& node) {
  if (PassesInputThrough(node)) return node.input(0);
  if (IsAnyOf(node, {"Not", "Neg"})) {
    const Node* inner = MadeBy(node.input(0), {node.op_type()});
    return inner ? inner->input(0) : nullptr;
  }
  if (node.Is("Where")) {
    const std::optional<double> condition = node.input(1) == node.input(2) ? 1 : UniformValue(node.input(0));
    Value* chosen = condition ? node.input(*condition != 0 ? 1 : 2) : nullptr;
    return chosen && SameShape(*chosen, *node.output()) ? chosen : nullptr;
  }
  return WithoutNeutralOperand(node);
}

// Leaves out an input's producer where the node gives the same without it.
void SkipProducer(Node& node) {
  const Node* cast = node.Is("Cast") ? MadeBy(node.input(0), {"Cast"}) : nullptr;
  const ElementType to = node.output()->element_type();
  if (cast && IsExactCast(cast->input(0)->element_type(), cast->output()->element_type()) &&
      (IsFloat(to) || IsInteger(to) || to == ElementType::kBool)) {
    Rewriter::SetInput(node, 0, cast->input(0));
  }
  const Node* negation = node.Is("Where") ? MadeOnlyFor(node, node.input(0), {"Not"}) : nullptr;
  if (negation != nullptr) {
    Rewriter::Replace(node.output(),
                      Rewriter(node).Op("Where", {negation->input(0), node.input(2), node.input(1)}));
  }
}

void Rewrite(Node& node, PassContext&) {
  if (!node.domain().empty() || !HasOperands(node) || (IsQuantizedUnit(node) && !node.Is("Identity"))) return;
  if (node.Is("CastLike") && node.input(1) && node.input(1)->element_type() != ElementType::kUnknown) {
    std::vector<Attribute> attributes = node.attributes();
    attributes.push_back({"to", static_cast<int64_t>(node.input(1)->element_type())});
    Rewriter::Replace(node.output(), Rewriter(node).Op("Cast", {node.input(0)}, std::move(attributes)));
    return;
  }
  SkipProducer(node);
  if (node.removed()) return;
  if (Value* equivalent = Equivalent(node)) Rewriter::Replace(node.output(), equivalent);
}

}  // namespace

Pass RemoveNoOps() {
  return NodePass("no-ops", "Remove Identity, Dropout, and casts, views and arithmetic that change nothing",
                  Rewrite);
}

}  // namespace onnx_fuse
