// Finds the fastest precision that keeps a model's accuracy gates. docs/tune.md describes the search.
#ifndef ONNX_FUSE_TUNE_H_
#define ONNX_FUSE_TUNE_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/check.h"
#include "onnx_fuse/precision_names.h"

namespace onnx_fuse {

struct TuneResult {
  // One model that was measured.
  struct Trial {
    std::optional<Precision> precision;  // Not set for the original.
    std::vector<std::string> keep_float;
    double seconds = 0;
    double speedup = 1;
    int64_t bytes = 0;
    std::vector<CheckResult::Score> gates;  // For each metric, the output that comes nearest to its limit.
    bool passed = false;
    std::string detail;  // Why it failed, if the gates do not say.
  };

  std::string input;
  std::string output;
  std::string runtime_version;
  std::string timed_inputs;
  int search_cases = 0;
  int held_out_cases = 0;  // If there are any, the scores are theirs.
  std::vector<Trial> trials;
  std::optional<size_t> chosen;  // Not set if none passed.
  std::string flags;             // For a shell: what repeats the choice without the search.
  std::vector<std::string> notes;
};

struct TuneOptions {
  Options optimize;    // Its precision is what is searched for.
  CheckOptions check;  // Needs a gate.
  bool external_data = false;
  double seconds_each = 1;  // Of timing.
  // A precision that misses a gate is searched for sensitive layers if it is this many times as fast as the
  // best that passes.
  double gain_to_search = 1.1;
  // Called with the final result before the output is replaced. An error leaves it as it was.
  std::function<absl::Status(const TuneResult&)> before_commit;
};

// Writes the chosen model, which has passed Check. If none is chosen, it writes nothing.
absl::StatusOr<TuneResult> Tune(const std::filesystem::path& input, const std::filesystem::path& output,
                                const TuneOptions& options);

// kJUnit is for checks only, and gives the text.
std::string Render(const TuneResult& result, ResultFormat format);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_TUNE_H_
