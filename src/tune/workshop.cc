#include "src/tune/workshop.h"

#include <algorithm>
#include <cmath>

#include "fmt/format.h"
#include "src/check/accuracy.h"
#include "src/check/baseline.h"
#include "src/check/edits.h"

namespace onnx_fuse::tune {
namespace {

std::vector<Gate> AsNoiseGates(std::vector<Gate> gates) {
  for (Gate& gate : gates) gate.metric = Metric::kSnr;
  return gates;
}

}  // namespace

Workshop::Workshop(const check::Subject& original, const runner::Runtime& runtime, const TuneOptions& options)
    : original_(original),
      runtime_(runtime),
      options_(options),
      gates_(original, options.check.gates),
      noise_(original, AsNoiseGates(options.check.gates)) {}

absl::Status Workshop::Prepare(const Cases& cases) {
  outputs_ = options_.optimize.outputs;
  if (outputs_.empty()) outputs_ = check::SharedOutputs(original_.model(), cases.expected.front());
  ABSL_RETURN_IF_ERROR(gates_.Validate(outputs_));
  for (const std::string& name : outputs_) {
    const std::vector<Tensor>& sample = cases.expected.front().at(name);
    const bool is_rounded =
        !sample.empty() && IsFloat(sample.back().type()) && original_.traits().Of(name).inexact;
    if (!is_rounded || !gates_.Measure(name, cases.feeds, cases.expected, cases.expected).empty()) continue;
    return absl::InvalidArgumentError(fmt::format(
        "no gate can be measured on output '{}'; give it one, such as {}, or drop it with --outputs", name,
        check::FlagFor({Metric::kSnr, 30, name})));
  }
  return absl::OkStatus();
}

Options Workshop::OptionsFor(const Choice& choice) const {
  Options options = options_.optimize;
  options.progress = nullptr;
  options.precision = choice.precision;
  options.keep_float.insert(options.keep_float.end(), choice.keep_float.begin(), choice.keep_float.end());
  return options;
}

absl::StatusOr<std::unique_ptr<Variant>> Workshop::Build(const Choice& choice) const {
  auto variant = std::make_unique<Variant>();
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path folder, variant->folder.Make());
  ABSL_ASSIGN_OR_RETURN(const FuseResult fused, Fuse(original_.path(), OptionsFor(choice)));
  ABSL_RETURN_IF_ERROR(Save(fused, folder / "model.onnx").status());
  ABSL_ASSIGN_OR_RETURN(variant->subject, check::Subject::Load(folder / "model.onnx", runtime_));
  return variant;
}

absl::StatusOr<Grades> Workshop::Grade(const Variant& variant, const Cases& cases) const {
  const check::Subject& subject = variant.subject;
  ABSL_ASSIGN_OR_RETURN(const auto library, check::LibraryFor(subject, options_.check.ops_library));
  const check::Execution execution(
      subject, {.optimize = true, .threads = options_.check.threads, .ops_library = library},
      check::PinSeeds(subject, original_, subject));
  ABSL_ASSIGN_OR_RETURN(const check::Runs actual, execution.RunAll(cases.feeds));
  Grades grades;
  for (const std::string& name : outputs_) {
    const std::vector<CheckResult::Score> scores = gates_.Measure(name, cases.feeds, cases.expected, actual);
    if (scores.empty() && !gates_.Measure(name, cases.feeds, cases.expected, cases.expected).empty())
      return Grades{.strain = INFINITY, .loss = INFINITY, .passed = false};
    for (const CheckResult::Score& score : scores) {
      grades.scores.push_back(score);
      grades.strain = std::max(grades.strain, Strain(score));
      grades.passed &= score.passed;
    }
    const std::vector<CheckResult::Score> noise = noise_.Measure(name, cases.feeds, cases.expected, actual);
    for (const CheckResult::Score& score : noise.empty() ? scores : noise)
      grades.loss += check::LossOf(score.metric, score.mean);
  }
  return grades;
}

double Strain(const CheckResult::Score& score) {
  const double loss = check::LossOf(score.metric, score.mean);
  return loss == 0 ? 0 : loss / check::LossOf(score.metric, score.limit);
}

}  // namespace onnx_fuse::tune
