// Runs two models on the same inputs, and judges their outputs.
#ifndef ONNX_FUSE_SRC_CHECK_OUTPUTS_H_
#define ONNX_FUSE_SRC_CHECK_OUTPUTS_H_

#include "absl/status/status.h"
#include "onnx_fuse/check.h"
#include "src/check/subject.h"

namespace onnx_fuse::check {

// Adds the cases, the outputs and whether the candidate runs to `result`. Fails if the original does not run.
// Without one, the candidate's outputs must be finite, and the same in every way that it can be run.
absl::Status CheckOutputs(const Subject* original, const Subject& candidate, const CheckOptions& options,
                          CheckResult& result);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_OUTPUTS_H_
