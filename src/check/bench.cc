#include "onnx_fuse/bench.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "src/check/profile.h"
#include "src/check/timing.h"

namespace onnx_fuse {
namespace {

using check::Profile;
using check::Subject;

constexpr int kMinRounds = 10;

// The sizes that the candidate has fixed, which the baseline must then run at too.
inputs::Shapes FixedSizes(const Model& baseline, const Model& candidate) {
  inputs::Shapes shapes;
  for (const Value* input : inputs::RequiredInputs(candidate)) {
    if (!input->shape() || std::ranges::count(baseline.graph().inputs(), input->name(), &Value::name) == 0)
      continue;
    std::vector<int64_t>& shape = shapes[input->name()];
    for (const Dim& dim : *input->shape()) shape.push_back(dim.is_constant() ? dim.value() : -1);
  }
  return shapes;
}

std::vector<BenchResult::OpTime> TimeByOp(const Profile& baseline, const Profile* candidate) {
  auto before = baseline.ops;
  auto after = candidate != nullptr ? candidate->ops : decltype(before)();
  for (const auto& [op, total] : after) before[op];
  std::vector<BenchResult::OpTime> ops;
  ops.reserve(before.size());
  for (const auto& [op, total] : before)
    ops.emplace_back(op, total.seconds, after[op].seconds, total.calls, after[op].calls);
  std::ranges::stable_sort(ops, std::greater(), [](const BenchResult::OpTime& op) {
    return std::max(op.baseline_seconds, op.candidate_seconds);
  });
  return ops;
}

absl::StatusOr<BenchResult> MeasureCase(std::vector<check::Execution>& models, const inputs::Case& timed,
                                        const runner::Runtime& runtime, const BenchOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<check::Laps> laps,
                        check::Race(models, timed.feed, options.seconds, kMinRounds));

  BenchResult result{models[0].subject().path().string(),
                     "",
                     runtime.version(),
                     timed.description,
                     options.threads,
                     static_cast<int>(laps[0].size()),
                     check::SpreadOf(laps[0])};
  if (models.size() > 1) {
    result.candidate = models[1].subject().path().string();
    result.candidate_seconds = check::SpreadOf(laps[1]);
    result.speedup = check::Speedup(laps[0], laps[1]);
  }
  if (!options.profile) return result;
  std::vector<Profile> profiles;
  for (size_t i = 0; i < models.size(); ++i) {
    models[i].Close();
    absl::StatusOr<Profile> profile =
        check::MakeProfile(models[i], timed.feed, check::SpreadOf(laps[i]).median);
    if (!profile.ok()) return NameFile(models[i].subject().path(), profile.status());
    profiles.push_back(*std::move(profile));
  }
  const Profile* candidate = models.size() > 1 ? &profiles[1] : nullptr;
  result.ops = TimeByOp(profiles[0], candidate);
  result.layers = check::TimeByLayer(profiles[0], candidate);
  return result;
}

// For one model or two.
absl::StatusOr<BenchResult> Measure(const std::vector<std::filesystem::path>& paths,
                                    const BenchOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const runner::Runtime runtime, runner::Runtime::Start(options.runtime));
  std::vector<Subject> subjects(paths.size());
  std::vector<check::Execution> models;
  for (size_t i = 0; i < paths.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(subjects[i], Subject::Load(paths[i], runtime));
    ABSL_ASSIGN_OR_RETURN(check::Execution model,
                          check::InService(subjects[i], options.ops_library, options.threads));
    models.push_back(std::move(model));
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<inputs::Case> cases,
                        check::FindTimedCases(models[0], options.inputs,
                                              FixedSizes(subjects[0].model(), subjects.back().model())));
  ABSL_ASSIGN_OR_RETURN(BenchResult result, MeasureCase(models, cases.front(), runtime, options));
  if (cases.size() == 1) return result;
  ABSL_ASSIGN_OR_RETURN(BenchResult next, MeasureCase(models, cases.back(), runtime, options));
  result.next_token = std::make_shared<BenchResult>(std::move(next));
  return result;
}

}  // namespace

absl::StatusOr<BenchResult> Bench(const std::filesystem::path& baseline,
                                  const std::filesystem::path& candidate, const BenchOptions& options) {
  return Measure({baseline, candidate}, options);
}

absl::StatusOr<BenchResult> BenchAlone(const std::filesystem::path& model, const BenchOptions& options) {
  return Measure({model}, options);
}

}  // namespace onnx_fuse
