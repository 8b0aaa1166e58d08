#include "src/check/outputs.h"

#include <algorithm>
#include <cmath>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "src/check/baseline.h"
#include "src/check/control_flow.h"
#include "src/check/divergence.h"
#include "src/check/edits.h"
#include "src/check/gates.h"
#include "src/check/referee.h"
#include "src/check/unrounded.h"
#include "src/document/document.h"
#include "src/inputs/npz.h"
#include "src/io/staging.h"

namespace onnx_fuse::check {
namespace {

using Rigor = Referee::Rigor;
using Row = CheckResult::Output;

// An original that magnifies float32's rounding past this leaves room for faults to hide in.
constexpr double kNoisy = 1e-4;

struct Mode {
  std::string name;
  std::filesystem::path library;

  std::string Label(std::string_view step) const {
    return name == "standard" ? std::string(step) : fmt::format("{} ({})", step, name);
  }
};

absl::StatusOr<std::vector<Mode>> ModesOf(const Subject& subject, const CheckOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path library, LibraryFor(subject, options.ops_library));
  if (library.empty()) return std::vector<Mode>{{"standard"}};
  return std::vector<Mode>{{"kernels", library}, {"function bodies"}};
}

void AddRunStep(const Mode& mode, const absl::Status& status, CheckResult& result) {
  result.steps.emplace_back(mode.Label("runs"), status.ok(),
                            status.ok() ? "loads and runs on every input" : std::string(status.message()));
}

void Fill(const Verdict& verdict, Row& row) {
  for (size_t i = 0; i < verdict.found.size(); ++i) {
    if (std::ranges::count(verdict.unstable, i) > 0) continue;
    row.max_absolute_error = std::max(row.max_absolute_error, verdict.found[i].max_absolute);
    row.max_relative_error = std::max(row.max_relative_error, verdict.found[i].max_relative);
    row.cosine_similarity = std::min(row.cosine_similarity, verdict.found[i].cosine);
  }
  row.atol = verdict.atol;
  row.rtol = verdict.rtol;
  row.rms_error = verdict.rms.error;
  row.rms_limit = verdict.rms.limit;
  row.peak_error = verdict.peak.error;
  row.peak_limit = verdict.peak.limit;
  row.rounding = verdict.rounding;
}

void Fail(Row& row, std::string status, std::string detail) {
  row.passed = false;
  row.status = std::move(status);
  row.detail = std::move(detail);
}

class Judge {
 public:
  // The two are the same for one model.
  Judge(const Subject& original, const Subject& candidate, const CheckOptions& options, CheckResult& result)
      : candidate_(candidate),
        options_(options),
        result_(result),
        gates_(original, options.gates),
        original_(original, {.threads = options.threads}, PinSeeds(original, original, candidate)) {
    // With --outputs, the candidate may give values that lie inside the original.
    if (!options.outputs.empty() && !is_alone()) original_ = original_.With(ExposeValues(options.outputs));
  }

  absl::Status Run() {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Mode> modes, ModesOf(candidate_, options_));
    if (const absl::Status status = original_.Open(); !status.ok()) {
      if (is_alone()) AddRunStep(modes.back(), status, result_);
      if (is_alone()) return absl::OkStatus();
      return absl::FailedPreconditionError(
          fmt::format("{}: ONNX Runtime {} cannot load it, so nothing was compared: {}", result_.original,
                      result_.runtime_version, status.message()));
    }
    ABSL_ASSIGN_OR_RETURN(baseline_, Baseline::Find(original_, options_, is_alone() ? nullptr : &candidate_));
    result_.cases = baseline_.descriptions;
    names_ = SharedOutputs(candidate_.model(), baseline_.outputs.front());
    ABSL_RETURN_IF_ERROR(gates_.Validate(names_));
    referee_.emplace(original_, ExecutionIn(modes.back()), baseline_.feeds, baseline_.outputs, options_);

    for (const Mode& mode : modes) AddRunStep(mode, RunMode(mode), result_);
    if (result_.passed() && names_.empty())
      result_.steps.emplace_back("outputs", false, "there are none to check");
    if (result_.passed()) result_.steps.push_back(RunOptimized(modes));
    if (wants_gates()) AdviseGates();
    return absl::OkStatus();
  }

 private:
  struct Findings {
    std::vector<Row> rows;
    std::vector<CheckResult::Score> scores;
    std::map<std::string, Verdict> verdicts;  // Of the outputs that no gate applies to.
  };

  bool is_alone() const { return &original_.subject() == &candidate_; }

  // Whether the candidate is a quantized form of the original, which no tolerance suits.
  bool wants_gates() const {
    constexpr int64_t kFewWeights = 256;
    const auto differs = [](const Row& row) { return row.status == "mismatch"; };
    return options_.gates.empty() && std::ranges::any_of(result_.outputs, differs) &&
           candidate_.traits().quantized_weights() >
               2 * original_.subject().traits().quantized_weights() + kFewWeights;
  }

  Execution ExecutionIn(const Mode& mode) const {
    return {candidate_,
            {.threads = options_.threads, .ops_library = mode.library},
            PinSeeds(candidate_, original_.subject(), candidate_)};
  }

  Traits TraitsOf(const std::string& value) const {
    return original_.subject().traits().Of(value) |= candidate_.traits().Of(value);
  }

  absl::Status RunMode(const Mode& mode) {
    const Execution execution = ExecutionIn(mode);
    const bool is_baseline = is_alone() && mode.library.empty();
    std::optional<size_t> failed;
    absl::StatusOr<Runs> runs = is_baseline ? baseline_.outputs : execution.RunAll(baseline_.feeds, &failed);
    if (failed) SaveFailingInput(*failed);
    ABSL_ASSIGN_OR_RETURN(const Runs actual, std::move(runs));
    if (is_alone()) CheckFinite(mode, actual);
    if (is_baseline || (is_alone() && !result_.passed())) return absl::OkStatus();

    Findings findings = Assess(mode, actual, Rigor::kStrict);
    if (mode.name != "function bodies") CompareBeforeSmallOutputs(execution, findings);
    CompareInStages(mode, execution, findings);
    if (mode.name == "function bodies") CompareWithoutRounding(execution, findings);
    if (is_alone()) {
      const std::string fault = FirstFault(findings);
      result_.steps.emplace_back("kernels", fault.empty(),
                                 fault.empty() ? "they agree with the function bodies" : fault);
    } else {
      std::ranges::move(findings.rows, std::back_inserter(result_.outputs));
      std::ranges::move(findings.scores, std::back_inserter(result_.gates));
    }
    Diagnose(execution, findings);
    return absl::OkStatus();
  }

  Row NewRow(const std::string& name, const Mode& mode, std::string status) const {
    const Traits traits = TraitsOf(name);
    Grade grade = traits.grade();
    for (const Tensor& tensor : baseline_.outputs.front().at(name))
      grade = std::max(grade, GradeOf(tensor.type()));
    return {name, mode.name, std::move(status), true, traits.random, std::string(Info(grade).name)};
  }

  void CheckFinite(const Mode& mode, const Runs& runs) {
    for (const std::string& name : names_) {
      Row& row = result_.outputs.emplace_back(NewRow(name, mode, "finite"));
      for (size_t i = 0; i < runs.size() && row.passed; ++i) {
        const int64_t count = CountNonFinite(runs[i].at(name));
        if (count == 0) continue;
        Fail(row, "not finite",
             fmt::format("case {}: {} elements are NaN or infinite{}", i + 1, count,
                         options_.inputs.files.empty()
                             ? "; if it takes only some values, give them with --inputs"
                             : ""));
        SaveFailingInput(i);
      }
    }
  }

  Findings Assess(const Mode& mode, const Runs& actual, Rigor rigor,
                  const std::function<const Runs&()>& witness = nullptr) {
    Findings findings;
    for (const std::string& name : names_) {
      Row& row = findings.rows.emplace_back(NewRow(name, mode, "match"));
      std::vector<CheckResult::Score> scores =
          gates_.Measure(name, baseline_.feeds, baseline_.outputs, actual);
      if (scores.empty()) {
        Conclude(findings.verdicts[name] = referee_->Judge(name, actual, rigor, witness), row);
        continue;
      }
      Verdict unjudged;
      for (size_t i = 0; i < actual.size(); ++i)
        unjudged.found.push_back(Compare(baseline_.outputs[i].at(name), actual[i].at(name), {}));
      Fill(unjudged, row);
      for (CheckResult::Score& score : scores) {
        score.mode = mode.name;
        if (!score.passed && row.passed) {
          Fail(row, "mismatch",
               fmt::format("it misses --{} {} with a mean of {:.6g}", GateName(score.metric), score.limit,
                           score.mean));
        }
        findings.scores.push_back(std::move(score));
      }
    }
    return findings;
  }

  static void Conclude(const Verdict& verdict, Row& row) {
    Fill(verdict, row);
    int64_t elements = 0;
    int64_t nans = 0;
    for (const Comparison& found : verdict.found) {
      elements += found.elements;
      nans += found.nans;
    }
    if (!verdict.wrong.empty()) {
      Fail(row, "mismatch", fmt::format("case {}: {}", verdict.wrong.front() + 1, verdict.fault));
    } else if (elements == 0) {
      row.detail = "it is empty in every case, so only its shape was compared";
    } else if (nans == elements) {
      Fail(row, "inconclusive", "the original gives only NaN; give inputs that suit it with --inputs");
    }
  }

  void CompareBeforeSmallOutputs(const Execution& candidate, Findings& findings) {
    constexpr int kMostOutputs = 4;  // Each costs a check of its own, and they mostly share their layers.
    if (options_.atol || options_.rtol) return;
    int tried = 0;
    for (Row& row : findings.rows) {
      const auto verdict = findings.verdicts.find(row.name);
      if (!row.passed || verdict == findings.verdicts.end() || row.max_absolute_error == 0) continue;
      if (verdict->second.found.front().elements >= kFewValues || ++tried > kMostOutputs) continue;
      const std::optional<InnerFault> fault =
          CompareLastLayers({original_, candidate, baseline_.feeds, {row.name}, options_});
      if (!fault) continue;
      verdict->second.wrong = fault->verdict.wrong;
      Fill(fault->verdict, row);
      Fail(row, "mismatch",
           fmt::format(
               "it has too few values to show a small fault, but the layers before it differ. The figures "
               "are those of {}, in case {}: {}",
               fault->tensor, fault->verdict.wrong.front() + 1, fault->verdict.fault));
    }
  }

  // Looks inside, for faults that these inputs do not carry to the outputs, or that the rounding there hides.
  void CompareInStages(const Mode& mode, const Execution& candidate, Findings& findings) {
    if (options_.atol || options_.rtol) return;
    std::vector<std::string> outputs;
    std::optional<size_t> unstable_case;
    double rounding = 0;
    for (const auto& [name, verdict] : findings.verdicts) {
      const bool is_noisy = verdict.rounding > kNoisy && TraitsOf(name).grade() <= Grade::kFloat32;
      const bool differs =
          std::ranges::any_of(verdict.found, [](const Comparison& one) { return one.errors.peak > 0; });
      // A kernel may round more than its function body, so only the body is held to a stage's own rounding.
      const bool is_worthwhile = !verdict.unstable.empty() || is_noisy || (differs && mode.library.empty());
      if (!verdict.wrong.empty() || !is_worthwhile) continue;
      outputs.push_back(name);
      rounding = verdict.unstable.empty() ? std::max(rounding, verdict.rounding) : INFINITY;
      if (!unstable_case && !verdict.unstable.empty()) unstable_case = verdict.unstable.front();
    }
    if (outputs.empty() || (result_.divergence && !unstable_case)) return;
    const size_t index = unstable_case.value_or(0);
    const Inquiry inquiry{original_, candidate, {baseline_.feeds[index]}, outputs, options_};
    const absl::StatusOr<Stages> stages =
        CompareStages(inquiry, rounding, mode.library.empty() ? Rigor::kAmongMany : Rigor::kLenient);
    for (Row& row : findings.rows) {
      if (std::ranges::count(outputs, row.name) == 0 || !row.passed) continue;
      const size_t unstable = findings.verdicts[row.name].unstable.size();
      const std::string upset = "rounding alone upsets the original in " + document::Plural(unstable, "case");
      if (stages.ok() && stages->first_wrong) {
        Fail(row, "mismatch",
             fmt::format(
                 "case {}: the figures are those of tensor {}, computed from the original's values before it",
                 index + 1, stages->first_wrong->tensor));
        Fill(stages->nearest, row);
      } else if (stages.ok() && unstable > 0) {
        row.detail = fmt::format("{}, so case {} was compared in {}, each from the original's values", upset,
                                 index + 1, document::Plural(stages->count, "stage"));
        if (unstable == baseline_.feeds.size()) Fill(stages->nearest, row);
      } else if (unstable > 0) {
        Fail(row, "inconclusive",
             fmt::format("{}, and {}; give inputs that suit it with --inputs, or a tolerance", upset,
                         stages.status().message()));
      }
    }
    if (!stages.ok() || !stages->first_wrong) return;
    if (!result_.divergence) result_.divergence = LookInside(inquiry, *stages->first_wrong);
    SaveFailingInput(index);
  }

  void CompareWithoutRounding(const Execution& candidate, Findings& findings) {
    // Folding may have put an unrounded weight into another constant, which leaves far less than this.
    constexpr double kShareOfError = 0.25;
    const auto applies = [&](const Row& row) {
      return row.passed && findings.verdicts.contains(row.name) && TraitsOf(row.name).bfloat16_products &&
             original_.subject().traits().Of(row.name).grade() == Grade::kFloat32;
    };
    if (options_.atol || options_.rtol || std::ranges::none_of(findings.rows, applies)) return;
    const std::optional<Unrounded> both = WithoutRounding(original_.subject(), candidate_);
    if (!both) return;
    const Execution before = original_.On(both->original);
    const Execution after = candidate.On(both->candidate);
    const absl::StatusOr<Runs> expected = before.RunAll(baseline_.feeds);
    const absl::StatusOr<Runs> actual = after.RunAll(baseline_.feeds);
    if (!expected.ok() || !actual.ok()) return;
    Referee referee(before, after, baseline_.feeds, *expected, options_);
    for (Row& row : findings.rows) {
      if (!applies(row) || !expected->front().contains(row.name)) continue;
      const Verdict verdict = referee.Judge(row.name, *actual, Rigor::kLenient);
      const auto wrong = std::ranges::find_if(verdict.wrong, [&](size_t i) {
        return verdict.found[i].errors.rms() >
               kShareOfError * findings.verdicts.at(row.name).found[i].errors.rms();
      });
      if (wrong == verdict.wrong.end()) continue;
      Fill(verdict, row);
      Fail(row, "mismatch",
           fmt::format("case {}: bfloat16 does not explain its error. The figures are from both models in "
                       "float32, with the "
                       "same rounded weights",
                       *wrong + 1));
      SaveFailingInput(*wrong);
      const auto found = FindDivergence({before, after, {baseline_.feeds[*wrong]}, {row.name}, options_});
      if (found.ok() && !result_.divergence) result_.divergence = *found;
    }
  }

  static std::string FirstFault(const Findings& findings) {
    const auto row = std::ranges::find(findings.rows, false, &Row::passed);
    return row == findings.rows.end() ? "" : fmt::format("output {}: {}", row->name, row->detail);
  }

  void Diagnose(const Execution& candidate, const Findings& findings) {
    const auto wrong = std::ranges::find_if(names_, [&](const std::string& name) {
      return findings.verdicts.contains(name) && !findings.verdicts.at(name).wrong.empty();
    });
    if (wrong == names_.end() || result_.divergence) return;
    const size_t index = findings.verdicts.at(*wrong).wrong.front();
    SaveFailingInput(index);
    if (wants_gates()) return;
    const Inquiry inquiry{original_, candidate, {baseline_.feeds[index]}, {*wrong}, options_};
    const absl::StatusOr<CheckResult::Divergence> found = FindDivergence(inquiry);
    if (found.ok()) result_.divergence = LookInside(inquiry, *found);
    if (!found.ok()) Note(fmt::format("No diverging node was found: {}", found.status().message()));
  }

  // The comparisons above run without ONNX Runtime's optimizations, which change results too. Service has
  // them.
  CheckResult::Step RunOptimized(const std::vector<Mode>& modes) {
    std::optional<absl::StatusOr<Runs>> original;
    const Runs none(baseline_.feeds.size());
    const auto run_original = [&]() -> const Runs& {
      if (!original) original = original_.Optimized().RunAll(baseline_.feeds);
      return original->ok() ? **original : none;
    };
    // Alone, a model is its own excuse only if it is quantized: the optimizer then picks other arithmetic.
    const bool excused = !is_alone() || candidate_.traits().quantized_weights() > 0;
    for (const Mode& mode : modes) {
      const auto failed = [&](std::string_view cause) {
        return CheckResult::Step{
            "optimizes", false,
            mode.Label("with all of ONNX Runtime's optimizations") + ": " + std::string(cause)};
      };
      const absl::StatusOr<Runs> actual = ExecutionIn(mode).Optimized().RunAll(baseline_.feeds);
      if (!actual.ok()) {
        if (is_alone() || &run_original() != &none) return failed(actual.status().message());
        return {"optimizes", true, fmt::format("neither model passes: {}", actual.status().message())};
      }
      const Findings findings =
          Assess(mode, *actual, Rigor::kLenient, excused ? run_original : std::function<const Runs&()>());
      for (const auto& [name, verdict] : findings.verdicts) {
        if (!verdict.wrong.empty()) SaveFailingInput(verdict.wrong.front());
      }
      if (const std::string fault = FirstFault(findings); !fault.empty()) return failed(fault);
    }
    return {"optimizes", true, "the outputs also hold with all of ONNX Runtime's optimizations"};
  }

  void AdviseGates() {
    const auto row = std::ranges::find(result_.outputs, "mismatch", &Row::status);
    const std::vector<Tensor>& sample = baseline_.outputs.front().at(row->name);
    if (sample.empty()) return;
    Note(fmt::format(
        "The candidate is a quantized form of the original, so it differs by more than rounding. Judge "
        "it with an accuracy gate on real --inputs, such as {}",
        FlagFor(SuitableGate(row->name, sample.back()))));
  }

  void SaveFailingInput(size_t index) {
    if (options_.failing_input.empty() || !result_.failing_input.empty()) return;
    const absl::StatusOr<std::string> bytes = inputs::EncodeNpz(baseline_.feeds[index]);
    const absl::Status status = bytes.ok() ? WriteFile(options_.failing_input, *bytes) : bytes.status();
    if (status.ok()) result_.failing_input = options_.failing_input.string();
    if (!status.ok()) Note(fmt::format("The failing input was not saved: {}", status.message()));
  }

  void Note(std::string note) {
    if (std::ranges::count(result_.notes, note) == 0) result_.notes.push_back(std::move(note));
  }

  const Subject& candidate_;
  const CheckOptions& options_;
  CheckResult& result_;
  Gatekeeper gates_;
  Execution original_;
  Baseline baseline_;
  std::vector<std::string> names_;  // Of the outputs that are compared.
  std::optional<Referee> referee_;
};

}  // namespace

absl::Status CheckOutputs(const Subject* original, const Subject& candidate, const CheckOptions& options,
                          CheckResult& result) {
  return Judge(original != nullptr ? *original : candidate, candidate, options, result).Run();
}

}  // namespace onnx_fuse::check
