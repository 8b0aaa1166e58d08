#ifndef ONNX_FUSE_SRC_CHECK_CONTROL_FLOW_H_
#define ONNX_FUSE_SRC_CHECK_CONTROL_FLOW_H_

#include "src/check/divergence.h"

namespace onnx_fuse::check {

// Narrows a divergence at an If, Loop or Scan down to a node within it, at any depth. It stays as it is if
// the fault is the node's own, as with another trip count, or if no tensor within has the same name in both
// models.
CheckResult::Divergence LookInside(const Inquiry& inquiry, const CheckResult::Divergence& outer);

// As CompareStages, but an If whose stage is unstable is taken apart into the stages of its branch. Fails if
// any other stage is unstable, and none is wrong.
absl::StatusOr<Stages> CompareStagesInBranches(const Inquiry& inquiry, double rounding, Referee::Rigor rigor);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_CONTROL_FLOW_H_
