#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/check_command.h"
#include "cli/folders.h"
#include "cli/terminal.h"

namespace onnx_fuse::cli {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<CheckResult> CheckPair(const fs::path& original, const fs::path& candidate,
                                      const CheckOptions& options) {
  if (fs::exists(candidate)) return Check(original, candidate, options);
  return CheckResult{.original = original,
                     .candidate = candidate,
                     .steps = {{"valid", false, "the folder lacks this model"}}};
}

}  // namespace

absl::StatusOr<int> CheckFolder(const fs::path& original, const std::optional<fs::path>& candidate,
                                const std::vector<std::string>& models, CheckFlags flags) {
  const fs::path checked = candidate.value_or(original);
  if (!fs::is_directory(checked)) {
    return absl::InvalidArgumentError(
        absl::StrCat(original.string(), " is a folder, and ", checked.string(), " is not one"));
  }
  if (flags.options.failing_input.empty())
    flags.options.failing_input = Beside(checked, ".failing-input.npz");
  ABSL_ASSIGN_OR_RETURN(const ModelFolder folder, FindModels(original, models, checked, flags.result_files));
  document::Table table{{"Model", "Check"}, "ll"};
  bool passed = true;
  for (const fs::path& name : folder.models) {
    CheckFlags own = {flags.options, ReportsFor(name, flags.result_files)};
    own.options.failing_input = ReportFor(name, flags.options.failing_input);
    ABSL_RETURN_IF_ERROR(PrepareCheck(own, original / name, checked / name));
    SetProgressSubject(name.string());
    ShowProgress("check");
    ABSL_ASSIGN_OR_RETURN(const CheckResult result,
                          candidate ? CheckPair(original / name, checked / name, own.options)
                                    : CheckAlone(original / name, own.options));
    if (!result.passed()) Print(Render(result, ResultFormat::kText) + "\n");
    ABSL_RETURN_IF_ERROR(
        WriteResults([&](ResultFormat format) { return Render(result, format); }, own.result_files));
    table.rows.push_back({name, result.passed() ? "passed" : "FAILED"});
    passed = passed && result.passed();
  }
  PrintTable(table);
  return passed ? kSuccess : kCheckFailed;
}

}  // namespace onnx_fuse::cli
