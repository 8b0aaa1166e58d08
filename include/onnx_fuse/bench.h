// Times one model, or two against each other, with all of ONNX Runtime's optimizations on.
#ifndef ONNX_FUSE_INCLUDE_ONNX_FUSE_BENCH_H_
#define ONNX_FUSE_INCLUDE_ONNX_FUSE_BENCH_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/check.h"
#include "onnx_fuse/layer_time.h"
#include "onnx_fuse/test_inputs.h"

namespace onnx_fuse {

struct BenchOptions {
  TestInputs inputs;                  // The first case is the one timed.
  std::filesystem::path ops_library;  // Needed if a model has fused nodes.
  int threads = 0;                    // 0 is ONNX Runtime's default.
  double seconds = 5;                 // Slow models take longer: there are at least ten rounds.
  bool profile = true;                // Also measure the time by op kind and by layer.
  RuntimeOptions runtime;
};

struct BenchResult {
  struct Spread {
    double median = 0;
    double low = 0;   // The 10th percentile.
    double high = 0;  // The 90th.
  };

  // Per run, from ONNX Runtime's profiler.
  struct OpTime {
    std::string op;
    double baseline_seconds = 0;
    double candidate_seconds = 0;
    int64_t baseline_calls = 0;
    int64_t candidate_calls = 0;
  };

  std::string baseline;
  std::string candidate;  // Empty for one model, and its figures are then 0.
  std::string runtime_version;
  std::string inputs;
  int threads = 0;
  int rounds = 0;
  Spread baseline_seconds;
  Spread candidate_seconds;
  Spread speedup;                 // The baseline's time over the candidate's, round by round.
  std::vector<OpTime> ops;        // Slowest first.
  std::vector<LayerTime> layers;  // In graph order.
  // Set if the inputs are a decoder's prompt: the same for the token that follows it.
  std::shared_ptr<const BenchResult> next_token;
};

absl::StatusOr<BenchResult> Bench(const std::filesystem::path& baseline,
                                  const std::filesystem::path& candidate, const BenchOptions& options = {});
absl::StatusOr<BenchResult> BenchAlone(const std::filesystem::path& model, const BenchOptions& options = {});

// kJUnit is for checks only, and gives the text.
std::string Render(const BenchResult& result, ResultFormat format);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_INCLUDE_ONNX_FUSE_BENCH_H_
