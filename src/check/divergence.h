// Looks inside two models, at the tensors on the way to an output that have the same name in both.
#ifndef ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_
#define ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/check.h"
#include "src/check/referee.h"

namespace onnx_fuse::check {

struct Inquiry {
  const Execution& original;
  const Execution& candidate;
  std::vector<inputs::Feed> feeds;  // FindDivergence and CompareStages take one.
  std::vector<std::string> outputs;
  const CheckOptions& options;
};

// Traces wrong outputs back to the first tensor that differs.
absl::StatusOr<CheckResult::Divergence> FindDivergence(const Inquiry& inquiry);

// A tensor with fewer elements can hide a small fault in its rounding.
inline constexpr int64_t kFewValues = 64;

struct InnerFault {
  std::string tensor;
  Verdict verdict;
};

// An output of a few values says little, so this compares the last wide tensors before it. There is a fault
// if they all differ: one alone may be a name that an optimizer has reused.
std::optional<InnerFault> CompareLastLayers(const Inquiry& inquiry);

struct Stages {
  int count = 0;
  Verdict nearest;  // Of the stage that is wrong, or else of the one that comes nearest to its limit.
  std::optional<CheckResult::Divergence> first_wrong;
  std::vector<CheckResult::Divergence> unstable;  // The nodes whose own stage rounding upsets.

  void KeepIfNearer(Verdict verdict);
};

// Computes each tensor from the original's values of those before it, so that no error can grow on the way,
// and none can hide in the rounding of the rest. `rounding` is the RMS error that the outputs have by that
// alone, or infinity if it upsets them.
absl::StatusOr<Stages> CompareStages(const Inquiry& inquiry, double rounding, Referee::Rigor rigor);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_
