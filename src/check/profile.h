#ifndef ONNX_FUSE_SRC_CHECK_PROFILE_H_
#define ONNX_FUSE_SRC_CHECK_PROFILE_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/layer_time.h"
#include "src/check/execution.h"

namespace onnx_fuse::check {

struct OpTotal {
  double seconds = 0;
  int64_t calls = 0;
};

// The typical cost of a run, from ONNX Runtime's profiler.
struct Profile {
  const Model* model = nullptr;
  std::map<std::string, OpTotal> ops;  // Fused nodes go by the kind of their program.
  // For the main graph. What the runtime has merged goes to the last of the nodes, and null is what no node
  // owns.
  std::map<const Node*, double> nodes;
};

// `seconds` is about what a run takes.
absl::StatusOr<Profile> MakeProfile(const Execution& execution, const inputs::Feed& feed, double seconds);

// The candidate's nodes in graph order. Without one, the baseline's.
std::vector<LayerTime> TimeByLayer(const Profile& baseline, const Profile* candidate);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_PROFILE_H_
