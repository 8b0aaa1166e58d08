#include "src/check/outputs.h"

#include <algorithm>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "src/check/baseline.h"
#include "src/check/control_flow.h"
#include "src/check/divergence.h"
#include "src/check/edits.h"
#include "src/check/findings.h"
#include "src/check/gates.h"
#include "src/check/inner_checks.h"
#include "src/check/referee.h"
#include "src/inputs/npz.h"
#include "src/io/staging.h"

namespace onnx_fuse::check {
namespace {

using Rigor = Referee::Rigor;

struct Mode {
  std::string name;
  Arithmetic arithmetic;
  std::filesystem::path library;

  std::string Label(std::string_view step) const {
    return arithmetic == Arithmetic::kStandard ? std::string(step) : fmt::format("{} ({})", step, name);
  }
};

absl::StatusOr<std::vector<Mode>> ModesOf(const Subject& subject, const CheckOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const std::filesystem::path library, LibraryFor(subject, options.ops_library));
  if (library.empty()) return std::vector<Mode>{{"standard", Arithmetic::kStandard}};
  return std::vector<Mode>{{"kernels", Arithmetic::kKernels, library},
                           {"function bodies", Arithmetic::kBodies}};
}

void AddRunStep(const Mode& mode, const absl::Status& status, CheckResult& result) {
  result.steps.emplace_back(mode.Label("runs"), status.ok(),
                            status.ok() ? "loads and runs on every input" : std::string(status.message()));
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
    InnerChecks inner({original_, execution, baseline_.feeds, names_, options_}, findings,
                      result_.divergence);
    if (const std::optional<size_t> wrong = inner.Run(mode.arithmetic)) SaveFailingInput(*wrong);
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
    Traits traits = original_.subject().traits().Of(name);
    traits |= candidate_.traits().Of(name);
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
