// Looks inside two models, at the tensors on the way to an output that have the same name in both.
#ifndef ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_
#define ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "onnx_fuse/check.h"
#include "src/check/compare.h"
#include "src/check/execution.h"

namespace onnx_fuse::check {

struct Inquiry {
  const Execution& original;
  const Execution& candidate;
  const inputs::Feed& feed;
  const std::string& output;
  std::function<Tolerance(const std::string& tensor)> tolerance;
};

// Traces a wrong output back to the first tensor that differs.
absl::StatusOr<CheckResult::Divergence> FindDivergence(const Inquiry& inquiry);

struct Stages {
  int count = 0;
  double worst_rms = 0;  // The largest relative RMS error of any.
  Comparison last;       // Of the output itself.
  std::optional<CheckResult::Divergence> first_wrong;
};

// Computes each tensor from the original's values of those before it, so that no error can grow on the way.
// This tests a model whose output rounding alone upsets. Fails if a single stage is that unstable.
absl::StatusOr<Stages> CompareStages(const Inquiry& inquiry);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_
