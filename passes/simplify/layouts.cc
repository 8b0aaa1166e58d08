// Two Transposes, reshapes, Slices or Concats in a row become one.
#include <algorithm>

#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

// Keeps a chain of Concats from being copied once for each link.
constexpr size_t kMaxConcatInputs = 256;

// The axes of `longer` that leave `shorter` when they are taken out, if all have size 1.
std::optional<std::vector<int64_t>> UnitAxes(const Shape& longer, const Shape& shorter) {
  std::vector<int64_t> axes;
  size_t matched = 0;
  for (size_t i = 0; i < longer.size(); ++i) {
    if (matched < shorter.size() && longer[i] == shorter[matched]) {
      ++matched;
    } else if (longer[i] == 1) {
      axes.push_back(static_cast<int64_t>(i));
    } else {
      return std::nullopt;
    }
  }
  return matched == shorter.size() ? std::optional(axes) : std::nullopt;
}

// One node that gives `source` the shape of the node's output, or null.
Value* ReshapeDirectly(Node& node, Value* source) {
  const std::optional<Shape>& shape = node.output()->shape();
  if (SameShape(*source, *node.output())) return source;
  Rewriter rewriter(node);
  if (node.Is("Reshape") && node.input(1) != nullptr) {
    // A 0 in the target copies a size of the input, so such a target does not suit another input.
    const auto target = node.Ints("", 1);
    if (node.Int("allowzero", 0) != 0 || (target && std::ranges::count(*target, 0) == 0)) {
      return rewriter.Op("Reshape", {source, node.input(1)}, node.attributes());
    }
  }
  if (!shape) return nullptr;
  if (source->shape()) {
    if (const auto axes = UnitAxes(*shape, *source->shape()))
      return WithAxes(rewriter, "Unsqueeze", source, *axes);
    if (const auto axes = UnitAxes(*source->shape(), *shape))
      return WithAxes(rewriter, "Squeeze", source, *axes);
  }
  const auto target = ConstantReshape(source->shape(), *shape, NonzeroSizes(node));
  if (!target) return nullptr;
  return rewriter.Op("Reshape", {source, rewriter.Ints(*target)});
}

Value* MergeReshapes(Node& node) {
  const Node* inner = node.input(0)->producer();
  return IsReshape(&node) && IsReshape(inner) ? ReshapeDirectly(node, inner->input(0)) : nullptr;
}

Value* MergeTransposes(Node& node) {
  const Node* inner = node.Is("Transpose") ? MadeBy(node.input(0), {"Transpose"}) : nullptr;
  const auto first = inner ? Permutation(*inner) : std::nullopt;
  auto perm = inner ? Permutation(node) : std::nullopt;
  if (!first || !perm || first->size() != perm->size()) return nullptr;
  for (int64_t& axis : *perm) axis = (*first)[axis];
  if (std::ranges::is_sorted(*perm)) return inner->input(0);
  // If the inner one stays, the merged one saves nothing and may be a slower kind.
  if (inner->output()->sole_consumer() != &node) return nullptr;
  return Rewriter(node).Op("Transpose", {inner->input(0)}, {{"perm", *perm}});
}

// For each axis of `coarse`, the consecutive axes of `fine` that it splits into.
std::optional<std::vector<std::vector<int64_t>>> Refinement(const Shape& coarse, const Shape& fine) {
  std::vector<std::vector<int64_t>> groups(coarse.size());
  int64_t next = 0;
  for (size_t i = 0; i < coarse.size(); ++i) {
    Dim product = 1;
    while (next < std::ssize(fine) && (product != coarse[i] || i + 1 == coarse.size())) {
      product = product * fine[next];
      groups[i].push_back(next++);
    }
    if (product != coarse[i] || product == 0) return std::nullopt;
  }
  return next == std::ssize(fine) ? std::optional(groups) : std::nullopt;
}

// Reshape → Transpose → Reshape, where the last only splits axes: the first can make that split.
Value* SplitBeforeTranspose(Node& node) {
  const Node* transpose = IsReshape(&node) ? MadeOnlyFor(node, node.input(0), {"Transpose"}) : nullptr;
  const Node* first = transpose ? transpose->input(0)->producer() : nullptr;
  if (!IsReshape(first) || first->Is("Transpose") || !node.input(0)->shape() || !node.output()->shape())
    return nullptr;
  const Shape& result = *node.output()->shape();
  const auto old_perm = Permutation(*transpose);
  const auto groups = old_perm ? Refinement(*node.input(0)->shape(), result) : std::nullopt;
  if (!groups || groups->size() != old_perm->size() || result.empty()) return nullptr;
  Shape split;
  std::vector<int64_t> perm(result.size());
  for (int64_t axis = 0; axis < std::ssize(*old_perm); ++axis) {
    for (const int64_t part : (*groups)[std::ranges::find(*old_perm, axis) - old_perm->begin()]) {
      perm[part] = std::ssize(split);
      split.push_back(result[part]);
    }
  }
  Rewriter rewriter(node);
  Value* source = first->input(0);
  if (source->shape() != split) {
    const auto target =
        first->output()->sole_consumer() ? ConstantReshape(source->shape(), split) : std::nullopt;
    if (!target) return nullptr;
    source = rewriter.Op("Reshape", {source, rewriter.Ints(*target)});
  }
  return rewriter.Op("Transpose", {source}, {{"perm", perm}});
}

// x[a:b][c:d] is x[a+c : min(b, a+d)], where none of them counts from the end.
bool Compose(SliceAxis& first, const SliceAxis& second) {
  for (const SliceAxis& slice : {first, second}) {
    if (slice.step != 1 || slice.start.value() < 0 || slice.end.value() < 0) return false;
  }
  const auto shifted = [a = first.start.value()](const Dim& index) {
    return a + std::min(index.value(), INT64_MAX - a);
  };
  first = {first.axis, shifted(second.start), std::min(first.end.value(), shifted(second.end)), 1};
  return true;
}

Value* MergeSlices(Node& node) {
  const Node* inner = node.Is("Slice") ? MadeOnlyFor(node, node.input(0), {"Slice"}) : nullptr;
  auto slices = inner ? SliceAxes(*inner) : std::nullopt;
  const auto outer = inner ? SliceAxes(node) : std::nullopt;
  const auto is_constant = [](const SliceAxis& slice) {
    return slice.start.is_constant() && slice.end.is_constant();
  };
  if (!slices || !outer || !std::ranges::all_of(*slices, is_constant) ||
      !std::ranges::all_of(*outer, is_constant))
    return nullptr;
  for (const SliceAxis& slice : *outer) {
    const auto same = std::ranges::find(*slices, slice.axis, &SliceAxis::axis);
    if (same == slices->end()) {
      slices->push_back(slice);
    } else if (!Compose(*same, slice)) {
      return nullptr;
    }
  }
  std::vector<int64_t> starts, ends, axes, steps;
  for (const SliceAxis& slice : *slices) {
    starts.push_back(slice.start.value());
    ends.push_back(slice.end.value());
    axes.push_back(slice.axis);
    steps.push_back(slice.step);
  }
  Rewriter rewriter(node);
  if (node.graph().model().opset() < 10) {
    return rewriter.Op("Slice", {inner->input(0)}, {{"starts", starts}, {"ends", ends}, {"axes", axes}});
  }
  return rewriter.Op("Slice", {inner->input(0), rewriter.Ints(starts), rewriter.Ints(ends),
                               rewriter.Ints(axes), rewriter.Ints(steps)});
}

// Also drops the inputs that are empty.
Value* MergeConcats(Node& node) {
  const auto axis =
      node.Is("Concat") ? NormalizeAxis(node.Int("axis", 0), node.output()->rank()) : std::nullopt;
  if (!axis) return nullptr;
  std::vector<Value*> inputs;
  for (Value* input : node.inputs()) {
    if (input == nullptr || input->rank() != node.output()->rank()) return nullptr;
    const Node* inner = MadeOnlyFor(node, input, {"Concat"});
    if (inner && NormalizeAxis(inner->Int("axis", 0), input->rank()) == axis &&
        inputs.size() + inner->inputs().size() + node.inputs().size() <= kMaxConcatInputs) {
      inputs.insert(inputs.end(), inner->inputs().begin(), inner->inputs().end());
    } else if ((*input->shape())[*axis] != 0) {
      inputs.push_back(input);
    }
  }
  return inputs.empty() || inputs == node.inputs() ? nullptr
                                                   : Rewriter(node).Op("Concat", inputs, node.attributes());
}

void Rewrite(Node& node, PassContext&) {
  if (!HasOperands(node) ||
      !IsAnyOf(node, {"Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Slice", "Concat"}))
    return;
  for (const auto merge : {MergeTransposes, MergeReshapes, SplitBeforeTranspose, MergeSlices, MergeConcats}) {
    if (Value* merged = merge(node)) {
      Rewriter::Replace(node.output(), merged);
      return;
    }
  }
}

}  // namespace

Pass MergeLayouts() {
  return NodePass("layouts", "Merge chains of Transposes, reshapes, Slices and Concats", Rewrite);
}

}  // namespace onnx_fuse
