// Model validation. docs/check.md describes the method.
#ifndef ONNX_FUSE_INCLUDE_ONNX_FUSE_CHECK_H_
#define ONNX_FUSE_INCLUDE_ONNX_FUSE_CHECK_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/runtime_options.h"
#include "onnx_fuse/test_inputs.h"

namespace onnx_fuse {

// Each is taken along an output's last axis.
enum class Metric {
  kCosine,
  kTop1,  // The share of rows whose largest element is the same.
  kKl,    // The Kullback-Leibler divergence of the softmaxes, in nats. Its limit is a maximum.
  kSnr,   // In decibels.
  kRank,  // Spearman's correlation.
};

// "min-cosine", "min-top1", "max-kl", "min-snr" or "min-rank"
std::string_view GateName(Metric metric);

// A limit on a metric's mean. It replaces the comparison of single elements.
struct Gate {
  Metric metric = Metric::kCosine;
  double limit = 0;
  std::string output;  // Empty for all.
};

struct CheckOptions {
  TestInputs inputs;
  // With either, an element passes if |candidate - original| <= atol + rtol * |original|.
  std::optional<double> atol;
  std::optional<double> rtol;
  std::optional<double> min_fused_percent;
  std::optional<double> min_speedup;

  // Changes of the interface that were asked for, as in Options.
  std::map<std::string, std::vector<int64_t>> input_shapes;
  std::vector<std::string> outputs;

  std::filesystem::path ops_library;    // Needed if a model has fused nodes.
  std::filesystem::path failing_input;  // Where to save the first input that fails, as .npz.
  int threads = 0;                      // 0 is ONNX Runtime's default.
  std::vector<Gate> gates;
  RuntimeOptions runtime;
  bool freeze_initializers = false;  // Inputs that have an initializer may be gone, as in Options.
};

struct CheckResult {
  // A condition other than the outputs' values: validity, the interface, a gate.
  struct Step {
    std::string name;
    bool passed = false;
    std::string detail;
  };

  // One output in one mode, over all cases.
  struct Output {
    std::string name;
    std::string mode;    // "kernels" or "function bodies" for a fused model, else "standard".
    std::string status;  // "match", "mismatch" or "inconclusive". With one model: "finite" or "not finite".
    bool passed = false;
    bool random = false;    // By design. It is compared with the models' seeds pinned.
    std::string precision;  // The coarsest float type on the way to it, or "exact".
    double max_absolute_error = 0;
    double max_relative_error = 0;
    double cosine_similarity = 1;  // The lowest of any case.
    double atol = 0;
    double rtol = 0;
    std::string detail;
    // Errors relative to the element plus a typical one, each from where it came nearest to its limit. With a
    // given tolerance the peak is absolute, and there is no RMS.
    double rms_error = 0;
    double rms_limit = 0;
    double peak_error = 0;
    double peak_limit = 0;
    double rounding = 0;  // The original's own RMS error, if the verdict needed it.
  };

  // One gate on one output in one mode, over all cases.
  struct Score {
    std::string output;
    std::string mode;
    Metric metric = Metric::kCosine;
    double limit = 0;
    double mean = 0;
    double worst = 0;
    int64_t rows = 0;
    bool passed = false;
  };

  // The first tensor on the way to a wrong output that both models have, and that differs.
  struct Divergence {
    std::string node;  // In the candidate.
    std::string op;
    std::string original_node;
    std::string tensor;
    std::string detail;
  };

  std::string original;  // Empty if one model was checked alone.
  std::string candidate;
  std::string runtime_version;
  uint64_t seed = 0;
  std::vector<Step> steps;
  std::vector<std::string> cases;  // The shapes, or the file, of each set of inputs.
  std::vector<Output> outputs;
  std::optional<Divergence> divergence;
  std::string failing_input;  // The file that was saved, if any.
  std::vector<std::string> notes;
  std::vector<Score> gates;

  bool passed() const;
};

// A fault of the candidate is a result that has not passed. An error means that nothing could be compared.
absl::StatusOr<CheckResult> Check(const std::filesystem::path& original,
                                  const std::filesystem::path& candidate, const CheckOptions& options = {});
// Whether one model is valid, loads, and gives finite outputs that are the same however it is run.
absl::StatusOr<CheckResult> CheckAlone(const std::filesystem::path& model, const CheckOptions& options = {});

enum class ResultFormat { kText, kMarkdown, kJson, kJUnit };

// By the extension: .txt, .md, .json or .xml.
absl::StatusOr<ResultFormat> ResultFormatOf(const std::filesystem::path& file);
std::string Render(const CheckResult& result, ResultFormat format);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_INCLUDE_ONNX_FUSE_CHECK_H_
