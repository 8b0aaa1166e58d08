#include "src/check/inner_checks.h"

#include <algorithm>
#include <cmath>

#include "fmt/format.h"
#include "src/check/control_flow.h"
#include "src/check/unrounded.h"
#include "src/document/document.h"

namespace onnx_fuse::check {
namespace {

using Rigor = Referee::Rigor;

// An original that magnifies float32's rounding past this leaves room for faults to hide in.
constexpr double kNoisy = 1e-4;

}  // namespace

std::optional<size_t> InnerChecks::Run(Arithmetic arithmetic) {
  // A tolerance that the user gives is for the outputs alone.
  if (inquiry_.options.atol || inquiry_.options.rtol) return std::nullopt;
  if (arithmetic != Arithmetic::kBodies) CompareBeforeSmallOutputs();
  CompareInStages(arithmetic == Arithmetic::kKernels);
  if (arithmetic == Arithmetic::kBodies) CompareWithoutRounding();
  return wrong_case_;
}

Traits InnerChecks::TraitsOf(const std::string& value) const {
  return inquiry_.original.subject().traits().Of(value) |= inquiry_.candidate.subject().traits().Of(value);
}

void InnerChecks::CompareBeforeSmallOutputs() {
  constexpr int kMostOutputs = 4;  // Each costs a check of its own, and they mostly share their layers.
  int tried = 0;
  for (Row& row : findings_.rows) {
    const auto verdict = findings_.verdicts.find(row.name);
    if (!row.passed || verdict == findings_.verdicts.end() || row.max_absolute_error == 0) continue;
    if (verdict->second.found.front().elements >= kFewValues || ++tried > kMostOutputs) continue;
    const std::optional<InnerFault> fault = CompareLastLayers(
        {inquiry_.original, inquiry_.candidate, inquiry_.feeds, {row.name}, inquiry_.options});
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

// Also finds faults that these inputs do not carry to the outputs.
void InnerChecks::CompareInStages(bool uses_kernels) {
  std::vector<std::string> outputs;
  std::optional<size_t> unstable_case;
  double rounding = 0;
  for (const auto& [name, verdict] : findings_.verdicts) {
    const bool is_noisy = verdict.rounding > kNoisy && TraitsOf(name).grade() <= Grade::kFloat32;
    const bool differs =
        std::ranges::any_of(verdict.found, [](const Comparison& one) { return one.errors.peak > 0; });
    // A kernel may round more than its function body, so only the body is held to a stage's own rounding.
    const bool is_worthwhile = !verdict.unstable.empty() || is_noisy || (differs && !uses_kernels);
    if (!verdict.wrong.empty() || !is_worthwhile) continue;
    outputs.push_back(name);
    rounding = verdict.unstable.empty() ? std::max(rounding, verdict.rounding) : INFINITY;
    if (!unstable_case && !verdict.unstable.empty()) unstable_case = verdict.unstable.front();
  }
  if (outputs.empty() || (divergence_ && !unstable_case)) return;
  const size_t index = unstable_case.value_or(0);
  const Inquiry one_case{
      inquiry_.original, inquiry_.candidate, {inquiry_.feeds[index]}, outputs, inquiry_.options};
  const absl::StatusOr<Stages> stages =
      CompareStagesInBranches(one_case, rounding, uses_kernels ? Rigor::kLenient : Rigor::kAmongMany);
  for (Row& row : findings_.rows) {
    if (std::ranges::count(outputs, row.name) == 0 || !row.passed) continue;
    const size_t unstable = findings_.verdicts[row.name].unstable.size();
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
      if (unstable == inquiry_.feeds.size()) Fill(stages->nearest, row);
    } else if (unstable > 0) {
      Fail(row, "inconclusive",
           fmt::format("{}, and {}; give inputs that suit it with --inputs, or a tolerance", upset,
                       stages.status().message()));
    }
  }
  if (!stages.ok() || !stages->first_wrong) return;
  if (!divergence_) divergence_ = LookInside(one_case, *stages->first_wrong);
  wrong_case_ = index;
}

void InnerChecks::CompareWithoutRounding() {
  // Folding may have put an unrounded weight into another constant, which leaves far less than this.
  constexpr double kShareOfError = 0.25;
  const auto applies = [&](const Row& row) {
    return row.passed && findings_.verdicts.contains(row.name) && TraitsOf(row.name).bfloat16_products &&
           inquiry_.original.subject().traits().Of(row.name).grade() == Grade::kFloat32;
  };
  if (std::ranges::none_of(findings_.rows, applies)) return;
  const std::optional<Unrounded> both =
      WithoutRounding(inquiry_.original.subject(), inquiry_.candidate.subject());
  if (!both) return;
  const Execution before = inquiry_.original.On(both->original);
  const Execution after = inquiry_.candidate.On(both->candidate);
  const absl::StatusOr<Runs> expected = before.RunAll(inquiry_.feeds);
  const absl::StatusOr<Runs> actual = after.RunAll(inquiry_.feeds);
  if (!expected.ok() || !actual.ok()) return;
  Referee referee(before, after, inquiry_.feeds, *expected, inquiry_.options);
  for (Row& row : findings_.rows) {
    if (!applies(row) || !expected->front().contains(row.name)) continue;
    const Verdict verdict = referee.Judge(row.name, *actual, Rigor::kLenient);
    const auto wrong = std::ranges::find_if(verdict.wrong, [&](size_t i) {
      return verdict.found[i].errors.rms() >
             kShareOfError * findings_.verdicts.at(row.name).found[i].errors.rms();
    });
    if (wrong == verdict.wrong.end()) continue;
    Fill(verdict, row);
    Fail(row, "mismatch",
         fmt::format("case {}: bfloat16 does not explain its error. The figures are from both models in "
                     "float32, with the same rounded weights",
                     *wrong + 1));
    wrong_case_ = wrong_case_.value_or(*wrong);
    const auto found =
        FindDivergence({before, after, {inquiry_.feeds[*wrong]}, {row.name}, inquiry_.options});
    if (found.ok() && !divergence_) divergence_ = *found;
  }
}

}  // namespace onnx_fuse::check
