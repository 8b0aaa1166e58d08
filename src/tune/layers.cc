#include "src/tune/layers.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "passes/simplify/match.h"
#include "src/inputs/roles.h"

namespace onnx_fuse::tune {
namespace {

bool MayHaveWeight(const Node& node) {
  return IsAnyOf(node, {"Conv", "ConvTranspose", "Gather", "Gemm", "MatMul"});
}

const Tensor* WeightOf(const Node& node) {
  if (!MayHaveWeight(node) || !HasOperands(node)) return nullptr;
  const Value* operand = node.input(node.Is("Gather") ? 0 : 1);
  const Tensor* weight = operand != nullptr ? operand->constant() : nullptr;
  return weight != nullptr && IsFloat(weight->type()) && weight->dims().size() > 1 ? weight : nullptr;
}

double CostOf(const Node& node, const Tensor& weight) {
  constexpr int64_t kSomeSize = 32;
  const Value* output = node.output();
  const int64_t channels = inputs::ConstantDim(output, node.op_type().starts_with("Conv") ? 1 : -1);
  if (channels <= 0) return weight.size();
  const double elements = Product(*output->shape()).Evaluate([](std::string_view) { return kSomeSize; });
  return std::max(1.0, node.Is("Gather") ? elements : elements / channels * weight.size());
}

// Whatever a list, a pattern, a shell or a terminal would take for more than text becomes a wildcard.
std::string PatternFor(std::string name) {
  std::ranges::replace_if(
      name, [](char c) { return !absl::ascii_isgraph(c) || absl::StrContains(",*[]\\'\"`#", c); }, '?');
  if (name.starts_with('-')) name[0] = '?';
  return name;
}

}  // namespace

std::vector<Layer> FindLayers(const FuseResult& simplified) {
  std::set<std::string_view> weighted;
  simplified.original->ForEachNode([&](const Node& node) {
    if (MayHaveWeight(node)) weighted.insert(node.name());
  });
  std::vector<Layer> layers;
  simplified.model->ForEachNode([&](const Node& node) {
    const Tensor* weight = WeightOf(node);
    const std::vector<std::string> origins = weight != nullptr ? node.origins() : std::vector<std::string>();
    if (origins.empty()) return;
    const auto own =
        std::ranges::find_if(origins, [&](const std::string& name) { return weighted.contains(name); });
    const std::string pattern = PatternFor(own != origins.end() ? *own : origins.front());
    // The nodes of an inlined function all go by the name of its call.
    auto same = std::ranges::find(layers, pattern, &Layer::pattern);
    if (same == layers.end()) same = layers.insert(same, {pattern});
    same->cost += CostOf(node, *weight);
  });
  return layers;
}

}  // namespace onnx_fuse::tune
