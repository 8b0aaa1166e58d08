#ifndef ONNX_FUSE_PASSES_SIMPLIFY_EVALUATE_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_EVALUATE_H_

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Some nodes as a model of their own, to run in ONNX Runtime. It does not refer to the graph.
class Evaluation {
 public:
  // `nodes` are standard and in order. What they read is constant, or made by one of them.
  Evaluation(std::span<Node* const> nodes, std::span<Value* const> results);

  absl::Status Check() const;  // Whether ONNX Runtime has the kernels.
  absl::StatusOr<std::vector<Tensor>> Run() const;
  const std::vector<Tensor>& inputs() const { return inputs_; }

 private:
  std::string model_;
  std::vector<std::string> input_names_;
  std::vector<Tensor> inputs_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_EVALUATE_H_
