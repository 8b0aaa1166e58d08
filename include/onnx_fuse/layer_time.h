#ifndef ONNX_FUSE_INCLUDE_ONNX_FUSE_LAYER_TIME_H_
#define ONNX_FUSE_INCLUDE_ONNX_FUSE_LAYER_TIME_H_

#include <string>
#include <vector>

namespace onnx_fuse {

// A node of the optimized model, with the time of a profiled run that goes to it, and to what it has
// replaced.
struct LayerTime {
  std::string node;
  std::string kind;  // Its op, or for a fused node such as "fused: attention".
  std::vector<std::string> original_nodes;
  double baseline_seconds = 0;
  double candidate_seconds = 0;
};

// "/layer.0/Add and 11 before it"
inline std::string OriginalNodesText(const LayerTime& layer) {
  const std::vector<std::string>& names = layer.original_nodes;
  if (names.empty()) return layer.node;
  return names.back() + (names.size() > 1 ? " and " + std::to_string(names.size() - 1) + " before it" : "");
}

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_INCLUDE_ONNX_FUSE_LAYER_TIME_H_
