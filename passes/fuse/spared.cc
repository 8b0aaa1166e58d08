#include "passes/fuse/spared.h"

#include <fnmatch.h>

#include <algorithm>

namespace onnx_fuse::fuse {
namespace {

// A name that holds brackets or backslashes also matches as it is.
bool Matches(const std::string& pattern, const std::string& name) {
  return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool IsNamedBy(const Node& node, const std::string& pattern) {
  return Matches(pattern, node.name()) ||
         std::ranges::any_of(node.origins(), [&](const std::string& name) { return Matches(pattern, name); });
}

}  // namespace

Precision PrecisionOf(const Node& node, const Options& options) {
  const bool is_kept = std::ranges::any_of(
      options.keep_float, [&](const std::string& pattern) { return IsNamedBy(node, pattern); });
  return is_kept ? Precision::kFloat32 : options.precision;
}

absl::Status CheckKeptNodes(const Model& model, const Options& options) {
  for (const std::string& pattern : options.keep_float) {
    bool found = false;
    model.ForEachNode([&](Node& node) { found = found || IsNamedBy(node, pattern); });
    if (!found) return absl::InvalidArgumentError("--keep-float '" + pattern + "' matches no node");
  }
  return absl::OkStatus();
}

}  // namespace onnx_fuse::fuse
