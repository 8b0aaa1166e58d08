#include "src/check/outputs.h"

#include <algorithm>

#include "fmt/format.h"
#include "src/check/compare.h"
#include "src/check/divergence.h"
#include "src/check/edits.h"
#include "src/check/execution.h"
#include "src/document/document.h"
#include "src/inputs/cases.h"
#include "src/inputs/npz.h"

namespace onnx_fuse::check {
namespace {

using inputs::Case;
using inputs::Feed;

struct Mode {
  std::string name;
  std::filesystem::path library;
};

absl::StatusOr<std::vector<Mode>> ModesOf(const Subject& subject, const CheckOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path library, LibraryFor(subject, options.ops_library));
  if (library.empty()) return std::vector<Mode>{{"standard"}};
  return std::vector<Mode>{{"kernels", library}, {"function bodies"}};
}

void AddRunStep(const Mode& mode, const absl::Status& status, CheckResult& result) {
  result.steps.emplace_back(mode.name == "standard" ? "runs" : fmt::format("runs ({})", mode.name),
                            status.ok(),
                            status.ok() ? "loads and runs on every input" : std::string(status.message()));
}

// Finds the cases, and keeps what the model gave for each.
class Baseline {
 public:
  absl::Status Find(Execution& execution, const CheckOptions& options, CheckResult& result) {
    std::vector<std::pair<Feed, Outputs>> runs;
    const auto probe = [&](const Feed& feed) -> absl::StatusOr<bool> {
      ABSL_ASSIGN_OR_RETURN(const Outputs given, execution.Run(feed));
      runs.emplace_back(feed, given);
      return AllFinite(given);
    };
    absl::StatusOr<std::vector<Case>> found =
        inputs::FindCheckCases(execution.subject().model(), options.inputs, options.input_shapes, probe);
    execution.Close();
    if (!found.ok()) return NameFile(execution.subject().path(), found.status());
    cases = *std::move(found);
    for (const Case& one : cases) {
      result.cases.push_back(one.description);
      outputs.push_back(std::ranges::find(runs, one.feed, &std::pair<Feed, Outputs>::first)->second);
    }
    return absl::OkStatus();
  }

  std::vector<Case> cases;
  std::vector<Outputs> outputs;
};

void SaveFailingInput(const Feed& feed, const CheckOptions& options, CheckResult& result) {
  if (options.failing_input.empty() || !result.failing_input.empty()) return;
  const absl::StatusOr<std::string> bytes = inputs::EncodeNpz(feed);
  const absl::Status status = bytes.ok() ? WriteFile(options.failing_input, *bytes) : bytes.status();
  if (status.ok()) result.failing_input = options.failing_input.string();
  if (!status.ok())
    result.notes.push_back(fmt::format("The failing input was not saved: {}", status.message()));
}

// The outputs of `model` that `known` has too, each once.
std::vector<std::string> SharedOutputs(const Model& model, const Outputs& known) {
  std::vector<std::string> names;
  std::set<std::string_view> seen;
  for (const Value* output : model.graph().outputs()) {
    if (known.contains(output->name()) && seen.insert(output->name()).second) names.push_back(output->name());
  }
  return names;
}

class Judge {
 public:
  Judge(const Subject& original, const Subject& candidate, const CheckOptions& options, CheckResult& result)
      : candidate_(candidate),
        options_(options),
        result_(result),
        original_traits_(original.model()),
        candidate_traits_(candidate.model()),
        original_(original, {.threads = options.threads}, Pinning(original_traits_)) {
    // With --outputs, the candidate may give values that lie inside the original.
    if (!options.outputs.empty()) original_ = original_.With(ExposeValues(options.outputs));
  }

  absl::Status Run() {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Mode> modes, ModesOf(candidate_, options_));
    if (const absl::Status status = original_.Open(); !status.ok()) {
      return absl::FailedPreconditionError(
          fmt::format("{}: ONNX Runtime {} cannot load it, so nothing was compared: {}", result_.original,
                      result_.runtime_version, status.message()));
    }
    ABSL_RETURN_IF_ERROR(baseline_.Find(original_, options_, result_));
    for (const Mode& mode : modes) AddRunStep(mode, RunMode(mode), result_);
    return absl::OkStatus();
  }

 private:
  struct Tally {
    CheckResult::Output row;
    int64_t elements = 0;
    int64_t nans = 0;
    std::vector<size_t> unstable_cases;

    void Add(const Comparison& found) {
      elements += found.elements;
      nans += found.nans;
      row.max_absolute_error = std::max(row.max_absolute_error, found.max_absolute);
      row.max_relative_error = std::max(row.max_relative_error, found.max_relative);
      row.cosine_similarity = std::min(row.cosine_similarity, found.cosine);
      row.atol = std::max(row.atol, found.atol);
      row.rtol = std::max(row.rtol, found.rtol);
    }
  };

  Edit Pinning(const ModelTraits& traits) const {
    if (traits.random_values().empty()) return nullptr;
    return PinSeeds(
        std::ranges::includes(original_traits_.random_values(), candidate_traits_.random_values()));
  }

  Traits TraitsOf(const std::string& value) const {
    return original_traits_.Of(value) |= candidate_traits_.Of(value);
  }
  Tolerance ToleranceOf(const std::string& value) const {
    return {TraitsOf(value).grade, options_.atol, options_.rtol};
  }

  absl::Status RunMode(const Mode& mode) {
    Execution execution(candidate_, {.threads = options_.threads, .ops_library = mode.library},
                        Pinning(candidate_traits_));
    ABSL_RETURN_IF_ERROR(execution.Open());
    std::vector<Tally> tallies;
    for (const std::string& name : SharedOutputs(candidate_.model(), baseline_.outputs.front())) {
      tallies.push_back({{name, mode.name, "match", true, TraitsOf(name).random}});
    }
    std::optional<std::pair<size_t, std::string>> first_wrong;
    for (size_t i = 0; i < baseline_.cases.size(); ++i) {
      const absl::StatusOr<Outputs> actual = execution.Run(baseline_.cases[i].feed);
      if (!actual.ok()) {
        SaveFailingInput(baseline_.cases[i].feed, options_, result_);
        return absl::InvalidArgumentError(fmt::format("case {}: {}", i + 1, actual.status().message()));
      }
      for (Tally& tally : tallies) {
        Score(i, actual->at(tally.row.name), tally);
        if (!first_wrong && tally.row.status == "mismatch") first_wrong.emplace(i, tally.row.name);
      }
    }
    execution.Close();
    for (Tally& tally : tallies) {
      if (tally.row.status == "match" && !tally.unstable_cases.empty()) ScoreStages(execution, tally);
      result_.outputs.push_back(Conclude(std::move(tally)));
    }
    if (first_wrong && !result_.divergence) Diagnose(execution, first_wrong->first, first_wrong->second);
    return absl::OkStatus();
  }

  void Score(size_t index, const std::vector<Tensor>& actual, Tally& tally) {
    CheckResult::Output& row = tally.row;
    const Comparison found = Compare(baseline_.outputs[index].at(row.name), actual, ToleranceOf(row.name));
    const std::optional<Comparison> noise =
        found.fault.empty() ? std::nullopt
                            : Noise(index, row.name, std::max(found.grade, TraitsOf(row.name).grade));
    row.precision = Info(std::max(found.grade, TraitsOf(row.name).grade)).name;
    if (noise && IsUnstable(*noise)) {
      tally.unstable_cases.push_back(index);
      return;
    }
    tally.Add(found);
    if (found.fault.empty() || row.status == "mismatch") return;

    if (noise && IsWithinNoise(found, *noise)) {
      row.detail = fmt::format(
          "case {} is past the tolerance, at a relative RMS error of {:.1e}, but rounding alone moves the "
          "original by {:.1e}",
          index + 1, found.relative_rms, noise->relative_rms);
    } else {
      row.status = "mismatch";
      row.detail = fmt::format("case {}: {}", index + 1, found.fault);
    }
  }

  // How far rounding alone moves the original. A tolerance that the user gave is taken literally.
  std::optional<Comparison> Noise(size_t index, const std::string& output, Grade grade) {
    if (options_.atol || options_.rtol || grade == Grade::kExact) return std::nullopt;
    auto [entry, is_new] = jiggled_.try_emplace(grade);
    if (is_new) {
      const double rounding = Info(grade).rounding;
      Execution jiggled = original_.With(JiggleWeights(rounding));
      for (const Case& one : baseline_.cases)
        entry->second.push_back(jiggled.Run(Jiggle(one.feed, rounding)));
    }
    const absl::StatusOr<Outputs>& moved = entry->second[index];
    if (!moved.ok()) return std::nullopt;
    return Compare(baseline_.outputs[index].at(output), moved->at(output), {grade});
  }

  Inquiry InquiryInto(const Execution& candidate, size_t index, const std::string& output) const {
    return {original_, candidate, baseline_.cases[index].feed, output,
            [this](const std::string& tensor) { return ToleranceOf(tensor); }};
  }

  void ScoreStages(const Execution& candidate, Tally& tally) {
    CheckResult::Output& row = tally.row;
    const size_t index = tally.unstable_cases.front();
    const absl::StatusOr<Stages> stages = CompareStages(InquiryInto(candidate, index, row.name));
    row.detail = fmt::format("rounding alone upsets the original in {}",
                             document::Plural(tally.unstable_cases.size(), "case"));
    if (!stages.ok()) {
      row.status = "inconclusive";
      row.detail += fmt::format(", and {}; give inputs that suit it with --inputs, or a tolerance",
                                stages.status().message());
      return;
    }
    tally.Add(stages->last);
    row.detail += fmt::format(
        ", so case {} was compared in {}, each from the original's values. The table has the last stage; the "
        "worst has a relative RMS error of {:.1e}",
        index + 1, document::Plural(stages->count, "stage"), stages->worst_rms);
    if (!stages->first_wrong) return;
    row.status = "mismatch";
    if (!result_.divergence) result_.divergence = stages->first_wrong;
    SaveFailingInput(baseline_.cases[index].feed, options_, result_);
  }

  static CheckResult::Output Conclude(Tally tally) {
    CheckResult::Output& row = tally.row;
    if (row.status == "match" && tally.elements == 0) {
      row.detail = "it is empty in every case, so only its shape was compared";
    } else if (row.status == "match" && tally.nans == tally.elements) {
      row.status = "inconclusive";
      row.detail = "the original gives only NaN; give inputs that suit it with --inputs";
    }
    row.passed = row.status == "match";
    return row;
  }

  void Diagnose(const Execution& candidate, size_t index, const std::string& output) {
    SaveFailingInput(baseline_.cases[index].feed, options_, result_);
    const absl::StatusOr<CheckResult::Divergence> found =
        FindDivergence(InquiryInto(candidate, index, output));
    if (found.ok()) result_.divergence = *found;
    if (!found.ok())
      result_.notes.push_back(fmt::format("No diverging node was found: {}", found.status().message()));
  }

  const Subject& candidate_;
  const CheckOptions& options_;
  CheckResult& result_;
  ModelTraits original_traits_;
  ModelTraits candidate_traits_;
  Execution original_;
  Baseline baseline_;
  std::map<Grade, std::vector<absl::StatusOr<Outputs>>> jiggled_;
};

absl::Status CheckFiniteIn(const Mode& mode, Execution& execution, const Baseline& baseline,
                           const CheckOptions& options, CheckResult& result) {
  const Model& model = execution.subject().model();
  const ModelTraits traits(model);
  std::vector<CheckResult::Output> rows;
  for (const std::string& name : SharedOutputs(model, baseline.outputs.front())) {
    rows.push_back({name, mode.name, "finite", true, traits.Of(name).random,
                    std::string(Info(traits.Of(name).grade).name)});
  }
  for (size_t i = 0; i < baseline.cases.size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(const Outputs outputs,
                          mode.library.empty() ? baseline.outputs[i] : execution.Run(baseline.cases[i].feed));
    for (CheckResult::Output& row : rows) {
      const int64_t count = CountNonFinite(outputs.at(row.name));
      if (count == 0 || !row.passed) continue;
      row.status = "not finite";
      row.passed = false;
      row.detail = fmt::format(
          "case {}: {} elements are NaN or infinite{}", i + 1, count,
          options.inputs.files.empty() ? "; if it takes only some values, give them with --inputs" : "");
      SaveFailingInput(baseline.cases[i].feed, options, result);
    }
  }
  result.outputs.insert(result.outputs.end(), rows.begin(), rows.end());
  return absl::OkStatus();
}

}  // namespace

absl::Status CompareOutputs(const Subject& original, const Subject& candidate, const CheckOptions& options,
                            CheckResult& result) {
  return Judge(original, candidate, options, result).Run();
}

absl::Status CheckFinite(const Subject& model, const CheckOptions& options, CheckResult& result) {
  ABSL_ASSIGN_OR_RETURN(const std::vector<Mode> modes, ModesOf(model, options));
  Execution plain(model, {.threads = options.threads}, nullptr);
  if (const absl::Status status = plain.Open(); !status.ok()) {
    AddRunStep(modes.back(), status, result);
    return absl::OkStatus();
  }
  Baseline baseline;
  ABSL_RETURN_IF_ERROR(baseline.Find(plain, options, result));
  for (const Mode& mode : modes) {
    Execution execution(model, {.threads = options.threads, .ops_library = mode.library}, nullptr);
    AddRunStep(mode, CheckFiniteIn(mode, execution, baseline, options, result), result);
  }
  return absl::OkStatus();
}

}  // namespace onnx_fuse::check
