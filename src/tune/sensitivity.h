#ifndef ONNX_FUSE_SRC_TUNE_SENSITIVITY_H_
#define ONNX_FUSE_SRC_TUNE_SENSITIVITY_H_

#include <functional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"

namespace onnx_fuse::tune {

// The loss when only the layers from `begin` up to `end` have the lower precision.
using RangeLoss = std::function<absl::StatusOr<double>(size_t begin, size_t end)>;

// The layers, with those first that add the most loss for their cost. Losses are taken to add up to `total`.
// Each of the `measurements` halves the range that loses the most, so that a few find one bad layer among
// many.
absl::StatusOr<std::vector<size_t>> RankLayers(std::span<const double> costs, double total, int measurements,
                                               const RangeLoss& measure);

}  // namespace onnx_fuse::tune

#endif  // ONNX_FUSE_SRC_TUNE_SENSITIVITY_H_
