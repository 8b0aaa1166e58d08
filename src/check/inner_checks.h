// Looks inside a candidate whose outputs have passed, for faults that rounding hides there.
#ifndef ONNX_FUSE_SRC_CHECK_INNER_CHECKS_H_
#define ONNX_FUSE_SRC_CHECK_INNER_CHECKS_H_

#include <optional>

#include "src/check/divergence.h"
#include "src/check/findings.h"

namespace onnx_fuse::check {

// What computes the candidate. A model without fused nodes has only the first.
enum class Arithmetic { kStandard, kKernels, kBodies };

class InnerChecks {
 public:
  // Run() fails rows of `findings`, and sets `divergence` if it is empty.
  InnerChecks(Inquiry inquiry, Findings& findings, std::optional<CheckResult::Divergence>& divergence)
      : inquiry_(std::move(inquiry)), findings_(findings), divergence_(divergence) {}

  // Returns a case that shows a fault, unless a verdict now names one.
  std::optional<size_t> Run(Arithmetic arithmetic);

 private:
  Traits TraitsOf(const std::string& value) const;
  void CompareBeforeSmallOutputs();
  void CompareInStages(bool uses_kernels);
  void CompareWithoutRounding();

  Inquiry inquiry_;
  Findings& findings_;
  std::optional<CheckResult::Divergence>& divergence_;
  std::optional<size_t> wrong_case_;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_INNER_CHECKS_H_
