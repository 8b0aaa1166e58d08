#ifndef ONNX_FUSE_LAYER_TIME_H_
#define ONNX_FUSE_LAYER_TIME_H_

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

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_LAYER_TIME_H_
