// The shape of an Einsum. ONNX's own rule does not broadcast, and overruns a buffer on capital letters.
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "src/ir/rules.h"

namespace onnx_fuse {
namespace {

constexpr char kEllipsis = '.';

std::optional<Shape> ResultShape(const Node& node) {
  const std::string equation = absl::StrReplaceAll(node.String("equation"), {{" ", ""}, {"...", "."}});
  const std::vector<std::string> sides = absl::StrSplit(equation, "->");
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  if (terms.size() != node.inputs().size()) return std::nullopt;
  std::map<char, Shape> sizes = {{kEllipsis, {}}};
  for (size_t i = 0; i < terms.size(); ++i) {
    const Value* input = node.input(i);
    const int64_t ellipses = std::ranges::count(terms[i], kEllipsis);
    const int64_t hidden = input ? input->rank() - std::ssize(terms[i]) + ellipses : -1;
    if (hidden < 0 || ellipses > 1 || (ellipses == 0 && hidden > 0)) return std::nullopt;
    auto next = input->shape()->begin();
    for (const char label : terms[i]) {
      const auto first = std::exchange(next, next + (label == kEllipsis ? hidden : 1));
      sizes[label] = BroadcastShapes(sizes[label], Shape(first, next));
    }
  }
  std::string result = sides.back();
  if (sides.size() == 1) {
    // The labels that occur once, in an order on which runtimes agree only for small letters.
    if (std::ranges::any_of(equation, absl::ascii_isupper)) return std::nullopt;
    result = kEllipsis;
    for (const auto& [label, unused] : sizes) {
      if (label != kEllipsis && std::ranges::count(equation, label) == 1) result += label;
    }
  }
  Shape shape;
  for (const char label : result) {
    if (!sizes.contains(label)) return std::nullopt;
    shape.insert(shape.end(), sizes[label].begin(), sizes[label].end());
  }
  return shape;
}

}  // namespace

Types InferEinsum(const Node& node) { return {{node.input(0)->element_type(), ResultShape(node)}}; }

}  // namespace onnx_fuse
