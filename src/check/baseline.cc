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

absl::StatusOr<Outputs> Prober::Run(const inputs::Feed& feed) {
  if (guarded_) {
    const absl::Status status = guarded_->Run(feed).status();
    if (absl::StrContains(status.message(), kPadGuard))
      return absl::OutOfRangeError("a reflecting Pad is wider than its input");
  }
  return execution_.Run(feed);
}

inputs::Outcome OutcomeOf(const Outputs& outputs) {
  inputs::Outcome outcome{.empty = true};
  for (const auto& [name, tensors] : outputs) {
    outcome.finite &= CountNonFinite(tensors) == 0;
    outcome.empty &= std::ranges::all_of(tensors, [](const Tensor& tensor) { return tensor.size() == 0; });
  }
  return outcome;
}

absl::StatusOr<Baseline> Baseline::Find(Execution& execution, const CheckOptions& options,
                                        const Subject* rival) {
  std::vector<std::pair<inputs::Feed, Outputs>> runs;
  Prober prober(execution);
  const auto probe = [&](const inputs::Feed& feed) -> absl::StatusOr<inputs::Outcome> {
    ABSL_ASSIGN_OR_RETURN(Outputs given, prober.Run(feed));
    return OutcomeOf(runs.emplace_back(feed, std::move(given)).second);
  };
  const absl::StatusOr<std::vector<inputs::Case>> cases =
      inputs::FindCheckCases(execution.subject().expanded(), options.inputs, options.input_shapes, probe,
                             rival != nullptr ? &rival->expanded() : nullptr);
  execution.Close();
  if (!cases.ok()) return NameFile(execution.subject().path(), cases.status());
  Baseline baseline;
  for (const auto& [description, feed] : *cases) {
    baseline.descriptions.push_back(description);
    baseline.feeds.push_back(feed);
    baseline.outputs.push_back(
        std::ranges::find(runs, feed, &std::pair<inputs::Feed, Outputs>::first)->second);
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
