#include "src/check/baseline.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "src/check/compare.h"
#include "src/check/edits.h"

namespace onnx_fuse::check {

Prober::Prober(Execution& execution) : execution_(execution) {
  bool reflects = false;
  execution.subject().expanded().ForEachNode([&](const Node& node) { reflects |= IsReflectPad(node); });
  if (reflects && !guarded_.emplace(execution.With(GuardReflectPads())).Open().ok()) guarded_.reset();
}

absl::StatusOr<inputs::Outcome> Prober::operator()(const inputs::Feed& feed) {
  if (guarded_) {
    const absl::Status status = guarded_->Run(feed).status();
    if (absl::StrContains(status.message(), kPadGuard))
      return absl::OutOfRangeError("a reflecting Pad is wider than its input");
  }
  inputs::Outcome outcome{.empty = true};
  ABSL_ASSIGN_OR_RETURN(outcome.outputs, execution_.Run(feed));
  for (const auto& [name, tensors] : outcome.outputs) {
    outcome.finite &= CountNonFinite(tensors) == 0;
    outcome.empty &= std::ranges::all_of(tensors, [](const Tensor& tensor) { return tensor.size() == 0; });
  }
  return outcome;
}

absl::StatusOr<Baseline> Baseline::Find(Execution& execution, const CheckOptions& options,
                                        const Subject* rival) {
  Prober prober(execution);
  const absl::StatusOr<std::vector<inputs::Case>> cases =
      inputs::FindCheckCases(execution.subject().expanded(), options.inputs, options.input_shapes,
                             std::ref(prober), rival != nullptr ? &rival->expanded() : nullptr);
  execution.Close();
  if (!cases.ok()) return NameFile(execution.subject().path(), cases.status());
  Baseline baseline;
  for (const auto& [description, feed, outputs, is_step] : *cases) {
    baseline.descriptions.push_back(description);
    baseline.feeds.push_back(feed);
    baseline.outputs.push_back(outputs);
    baseline.steps += is_step ? 1 : 0;
  }
  return baseline;
}

std::vector<std::string> SharedOutputs(const Model& model, const Outputs& known) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Value* output : model.graph().outputs()) {
    if (known.contains(output->name()) && seen.insert(output->name()).second) names.push_back(output->name());
  }
  return names;
}

}  // namespace onnx_fuse::check
