#ifndef ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_
#define ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "onnx_fuse/check.h"
#include "src/check/compare.h"
#include "src/check/execution.h"

namespace onnx_fuse::check {

// Traces a wrong output back through the tensors that have the same name in both models.
absl::StatusOr<CheckResult::Divergence> FindDivergence(
    const Execution& original, const Execution& candidate, const inputs::Feed& feed,
    const std::string& output, const std::function<Tolerance(const std::string& tensor)>& tolerance);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_DIVERGENCE_H_
