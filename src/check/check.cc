#include "onnx_fuse/check.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "fmt/format.h"
#include "fmt/ranges.h"
#include "onnx_fuse/bench.h"
#include "src/analysis/nodes.h"
#include "src/check/interface.h"
#include "src/check/outputs.h"
#include "src/check/subject.h"

namespace onnx_fuse {
namespace {

using check::Subject;

// A fault that the original has too is not the candidate's. Models made for one runtime often have one.
CheckResult::Step Validity(const Subject* original, const Subject& candidate) {
  const absl::Status status = candidate.Validate();
  if (status.ok()) return {"valid", true, "ONNX's checker accepts it"};
  if (original == nullptr || original->Validate().ok())
    return {"valid", false, std::string(status.message())};
  return {"valid", true, fmt::format("neither model passes: {}", status.message())};
}

CheckResult::Step Interface(const Subject& original, const Subject& candidate, const CheckOptions& options) {
  const std::vector<std::string> changes =
      check::InterfaceChanges(original.model(), candidate.model(), options);
  if (changes.empty()) return {"interface", true, "inputs and outputs are kept"};
  return {"interface", false, fmt::to_string(fmt::join(changes, "; "))};
}

CheckResult::Step FusedGate(const Subject& candidate, double minimum) {
  const Report::Coverage coverage = analysis::MeasureCoverage(candidate.model());
  return {"min-fused", coverage.percent() >= minimum,
          fmt::format("{} of {} elementwise ops are fused ({:.1f}%); the minimum is {}%", coverage.fused,
                      coverage.fused + coverage.unfused, coverage.percent(), minimum)};
}

CheckResult::Step SpeedGate(const Subject& original, const Subject& candidate, const CheckOptions& options) {
  TestInputs inputs = options.inputs;
  for (const auto& [name, shape] : options.input_shapes) inputs.shapes.try_emplace(name, 1, shape);
  const absl::StatusOr<BenchResult> timed =
      Bench(original.path(), candidate.path(),
            {inputs, options.ops_library, options.threads, 3, false, options.runtime});
  if (!timed.ok()) return {"min-speedup", false, std::string(timed.status().message())};
  const std::string next =
      timed->next_token ? fmt::format(". The next token is at {:.2f}x", timed->next_token->speedup.median)
                        : "";
  return {"min-speedup", timed->speedup.median >= *options.min_speedup,
          fmt::format("{:.2f}x ({:.2f} to {:.2f}) on {}; the minimum is {}x{}", timed->speedup.median,
                      timed->speedup.low, timed->speedup.high, timed->inputs, *options.min_speedup, next)};
}

absl::StatusOr<CheckResult> RunChecks(const Subject* original, const std::filesystem::path& path,
                                      const runner::Runtime& runtime, const CheckOptions& options) {
  CheckResult result{original ? original->path().string() : "", path.string(), runtime.version(),
                     options.inputs.seed};
  const absl::StatusOr<Subject> loaded = Subject::Load(path, runtime);
  if (absl::IsDataLoss(loaded.status())) {
    result.steps.emplace_back("valid", false, std::string(loaded.status().message()));
    return result;
  }
  ABSL_RETURN_IF_ERROR(loaded.status());
  const Subject& candidate = *loaded;
  result.steps.push_back(Validity(original, candidate));
  if (original != nullptr) result.steps.push_back(Interface(*original, candidate, options));
  ABSL_RETURN_IF_ERROR(check::CheckOutputs(original, candidate, options, result));
  if (options.min_fused_percent) result.steps.push_back(FusedGate(candidate, *options.min_fused_percent));
  if (options.min_speedup) result.steps.push_back(SpeedGate(*original, candidate, options));
  return result;
}

}  // namespace

std::string_view GateName(Metric metric) {
  static constexpr std::string_view kNames[] = {"min-cosine", "min-top1", "max-kl", "min-snr", "min-rank"};
  return kNames[static_cast<int>(metric)];
}

bool CheckResult::passed() const {
  return std::ranges::all_of(steps, &Step::passed) && std::ranges::all_of(outputs, &Output::passed);
}

absl::StatusOr<CheckResult> Check(const std::filesystem::path& original,
                                  const std::filesystem::path& candidate, const CheckOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const runner::Runtime runtime, runner::Runtime::Start(options.runtime));
  ABSL_ASSIGN_OR_RETURN(const Subject before, Subject::Load(original, runtime));
  return RunChecks(&before, candidate, runtime, options);
}

absl::StatusOr<CheckResult> CheckAlone(const std::filesystem::path& model, const CheckOptions& options) {
  if (options.min_speedup) return absl::InvalidArgumentError("a minimum speedup needs two models");
  if (!options.gates.empty()) return absl::InvalidArgumentError("an accuracy gate needs two models");
  ABSL_ASSIGN_OR_RETURN(const runner::Runtime runtime, runner::Runtime::Start(options.runtime));
  return RunChecks(nullptr, model, runtime, options);
}

}  // namespace onnx_fuse
