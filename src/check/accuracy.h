// How well a candidate keeps what an output means: directions, choices, distributions and orders.
#ifndef ONNX_FUSE_SRC_CHECK_ACCURACY_H_
#define ONNX_FUSE_SRC_CHECK_ACCURACY_H_

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "onnx_fuse/check.h"
#include "onnx_fuse/tensor.h"

namespace onnx_fuse::check {

// Averages a metric over the rows of an output, which lie along its last axis.
class Accuracy {
 public:
  explicit Accuracy(Metric metric) : metric_(metric) {}

  // The tensors have one shape. `counts` says whether the element at a flat index is more than padding.
  void Add(const Tensor& original, const Tensor& candidate, const std::function<bool(int64_t)>& counts);

  // Sets the score's mean, worst and rows.
  void Finish(CheckResult::Score& score) &&;

 private:
  void AddRow(std::span<const double> original, std::span<const double> candidate);
  void AddLoss(double loss);

  Metric metric_;
  int64_t rows_ = 0;
  double total_loss_ = 0;
  double worst_loss_ = 0;
  // Rows of one value, such as a ranker's scores, make one row together.
  std::vector<double> single_originals_;
  std::vector<double> single_candidates_;
};

// A metric's value as a loss: 0 for equal rows, and growing with the error so that losses can be added.
double LossOf(Metric metric, double value);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_ACCURACY_H_
