#include "src/tune/layers.h"

#include <algorithm>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "src/analysis/weights.h"

namespace onnx_fuse::tune {
namespace {

// A table's rows cost little beside any product, and so are spared first.
double CostOf(const Node& node) {
  constexpr int64_t kSomeSize = 32;
  return std::max(1.0, analysis::Multiplications(node, [](std::string_view) { return kSomeSize; }));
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
    if (analysis::MayHaveWeight(node)) weighted.insert(node.name());
  });
  std::vector<Layer> layers;
  simplified.model->ForEachNode([&](const Node& node) {
    if (analysis::WeightOf(node) == nullptr) return;
    const std::vector<std::string> origins = node.origins();
    if (origins.empty()) return;
    const auto own =
        std::ranges::find_if(origins, [&](const std::string& name) { return weighted.contains(name); });
    const std::string pattern = PatternFor(own != origins.end() ? *own : origins.front());
    // The nodes of an inlined function all go by the name of its call.
    auto same = std::ranges::find(layers, pattern, &Layer::pattern);
    if (same == layers.end()) same = layers.insert(same, {pattern});
    same->cost += CostOf(node);
  });
  return layers;
}

}  // namespace onnx_fuse::tune
