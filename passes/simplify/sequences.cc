// Exporters turn Python lists into sequences. Where the elements are known, readers take them directly.
#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

constexpr int64_t kMaxElements = 256;

// The size of each part, if they are known.
std::optional<std::vector<int64_t>> PartSizes(const Node& split, const Dim& total) {
  auto sizes = split.Ints("", 1);
  if (!sizes || (split.input(1) && split.input(1)->rank() != 0)) return sizes;
  const int64_t size = sizes->empty() ? 1 : sizes->front();
  if (!total.is_constant() || size <= 0 || total.value() / size > kMaxElements) return std::nullopt;
  std::vector<int64_t> parts(total.value() / size, size);
  if (total.value() % size != 0) parts.push_back(total.value() % size);
  return parts;
}

std::optional<int64_t> Position(const Node& at, int64_t count) {
  const auto index = at.Is("SequenceAt") ? at.Ints("", 1) : std::nullopt;
  return index && index->size() == 1 ? NormalizeAxis(index->front(), count) : std::nullopt;
}

// SplitToSequence → SequenceAt...   becomes   Split
void SplitDirectly(Node& node) {
  const auto axis = NormalizeAxis(node.Int("axis", 0), node.input(0)->rank());
  const auto sizes = axis ? PartSizes(node, (*node.input(0)->shape())[*axis]) : std::nullopt;
  const std::vector<Use> uses = node.output()->uses();
  if (!sizes || node.output()->is_output() || uses.empty() || std::ssize(*sizes) > kMaxElements) return;
  if (!std::ranges::all_of(uses, [&](const Use& use) {
        return use.node->output() && Position(*use.node, std::ssize(*sizes));
      }))
    return;
  Rewriter rewriter(node);
  const bool as_inputs = node.graph().model().opset() >= 13;
  Rewriter::NodeSpec spec{"Split", "", {node.input(0)}, {{"axis", *axis}}, static_cast<int>(sizes->size())};
  if (as_inputs) {
    spec.inputs.push_back(rewriter.Ints(*sizes));
  } else {
    spec.attributes.push_back({"split", *sizes});
  }
  const Node& split = rewriter.Add(std::move(spec));
  const bool squeezes = node.input(1) == nullptr && node.Int("keepdims", 1) == 0;
  for (const Use& use : uses) {
    Value* part = split.output(*Position(*use.node, std::ssize(*sizes)));
    if (Rewriter reader(*use.node); squeezes) part = WithAxes(reader, "Squeeze", part, {*axis});
    Rewriter::Replace(use.node->output(), part);
  }
}

// The elements of a sequence that was built by appending.
std::optional<std::vector<Value*>> Elements(const Value* sequence) {
  std::vector<Value*> appended;
  while (const Node* insert = MadeBy(sequence, {"SequenceInsert"})) {
    if (!insert->input(1) || insert->input(2) || std::ssize(appended) == kMaxElements) return std::nullopt;
    appended.push_back(insert->input(1));
    sequence = insert->input(0);
  }
  const Node* start = sequence->producer();
  if (!start || !IsAnyOf(*start, {"SequenceEmpty", "SequenceConstruct"}) ||
      std::ssize(start->inputs()) > kMaxElements)
    return std::nullopt;
  std::vector<Value*> elements = start->inputs();
  elements.insert(elements.end(), appended.rbegin(), appended.rend());
  if (std::ranges::count(elements, nullptr) > 0) return std::nullopt;
  return elements;
}

void Rewrite(Node& node, PassContext&) {
  if (!HasOperands(node)) return;
  if (node.Is("SplitToSequence")) return SplitDirectly(node);
  if (!IsAnyOf(node, {"SequenceAt", "SequenceLength", "ConcatFromSequence"})) return;
  const auto elements = Elements(node.input(0));
  if (!elements) return;
  if (const auto position = Position(node, std::ssize(*elements))) {
    Rewriter::Replace(node.output(), (*elements)[*position]);
  } else if (node.Is("SequenceLength")) {
    Rewriter::ReplaceWithConstant(node.output(), Tensor::Ints({std::ssize(*elements)}).Reshaped({}));
  } else if (node.Is("ConcatFromSequence") && node.Int("new_axis", 0) == 0 && !elements->empty()) {
    Rewriter::Replace(node.output(), Rewriter(node).Op("Concat", *elements, {{"axis", node.Int("axis", 0)}}));
  }
}

}  // namespace

Pass ForwardSequences() {
  return NodePass("sequences", "Replace sequences of known elements with tensors", Rewrite);
}

}  // namespace onnx_fuse
