#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_TRIAL_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_TRIAL_H_

#include <cstdint>
#include <string>
#include <vector>

namespace onnx_fuse::differential {

// Graphs with the same seed / kGraphsPerModel share an opset and options. They go into one model, because
// making a session takes far longer than running it.
inline constexpr uint64_t kGraphsPerModel = 20;

struct Tally {
  int64_t graphs = 0;
  int64_t rejected = 0;   // Graphs whose original ONNX Runtime cannot run.
  int64_t retreated = 0;  // Models whose first result it would not load.
  int64_t fused_nodes = 0;
  int64_t outputs = 0;
  int64_t disputed = 0;  // Outputs that the original itself gives out of range.
  double narrow = 0;     // Outputs, each counted by the share of its ranges that are within 0.1%.
  std::vector<std::string> failures;
};

// Optimizes the graphs of seeds [first, end), which belong to one model, and runs them in every way.
void TryGraphs(uint64_t first, uint64_t end, Tally& tally);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_TRIAL_H_
