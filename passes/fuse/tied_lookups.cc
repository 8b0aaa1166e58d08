#include "passes/fuse/tied_lookups.h"

#include "passes/fuse/packing.h"

namespace onnx_fuse::fuse {

namespace {

const Node* ProductBeside(const Node& lookup) {
  const Node* product = nullptr;
  ForEachUse(*lookup.input(0), [&](const Use& use) {
    if (&use.node->graph() == &lookup.graph() && HasConstantWeight(*use.node)) product = use.node;
  });
  return product;
}

}  // namespace

bool LooksUpColumns(const Node& node, const Source& weight) {
  if (!node.Is("Gather") || node.input(0) != weight.value || weight.value->rank() != 2) return false;
  const Value* indices = node.input(1);
  // In bfloat16 the lookup would round what the model only asked to have multiplied so.
  return indices != nullptr && indices->rank() >= 1 && IsInteger(indices->element_type()) &&
         BitWidth(indices->element_type()) >= 32 && weight.packed_type != ElementType::kBfloat16 &&
         node.Int("axis", 0) == (weight.form == Source::Form::kPacked ? 1 : 0) &&
         ProductBeside(node) != nullptr;
}

std::optional<Source> TiedWeightOf(const Node& node, const Options& options) {
  if (!node.Is("Gather") || node.input(0) == nullptr || node.input(0)->constant() == nullptr ||
      node.input(0)->uses().size() > kMostWeightReaders)
    return std::nullopt;
  const Node* product = ProductBeside(node);
  if (product == nullptr || ObjectToPacking(*product, options)) return std::nullopt;
  const Source weight = WeightOf(*product, options);
  return LooksUpColumns(node, weight) ? std::optional(weight) : std::nullopt;
}

}  // namespace onnx_fuse::fuse
