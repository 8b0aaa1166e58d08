#ifndef ONNX_FUSE_SRC_CHECK_BASELINE_H_
#define ONNX_FUSE_SRC_CHECK_BASELINE_H_

#include <optional>
#include <string>
#include <vector>

#include "onnx_fuse/check.h"
#include "src/check/execution.h"
#include "src/inputs/cases.h"

namespace onnx_fuse::check {

// Tries inputs on a model. It also refuses those on which ONNX Runtime would read out of bounds.
class Prober {
 public:
  explicit Prober(Execution& execution);

  absl::StatusOr<inputs::Outcome> operator()(const inputs::Feed& feed);

 private:
  Execution& execution_;
  std::optional<Execution> guarded_;
};

// The cases of a check, and what the original gives for each.
struct Baseline {
  // Some cases aim at where `rival` differs. Errors name the model.
  static absl::StatusOr<Baseline> Find(Execution& execution, const CheckOptions& options,
                                       const Subject* rival = nullptr);

  std::vector<std::string> descriptions;
  std::vector<inputs::Feed> feeds;
  std::vector<Outputs> outputs;
  size_t steps = 0;  // So many of the last cases continue a decoder's prompt.
};

// The outputs of `model` that `known` has too, each once.
std::vector<std::string> SharedOutputs(const Model& model, const Outputs& known);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_BASELINE_H_
