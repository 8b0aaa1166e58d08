#include "cli/folders.h"

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/terminal.h"
#include "src/io/links.h"
#include "src/io/staged_folder.h"

namespace onnx_fuse::cli {
namespace {

namespace fs = std::filesystem;

// The same folder, with its own name last.
fs::path Named(fs::path folder) {
  while (!folder.has_filename() && folder.has_relative_path()) folder = folder.parent_path();
  const bool is_dots = folder.filename() == "." || folder.filename() == "..";
  return is_dots ? Named(fs::weakly_canonical(fs::absolute(folder))) : folder;
}

std::string OtherFiles(const ModelFolder& input) {
  std::string lines = SummaryLine("Copied", document::Plural(std::ssize(input.files), "other file"));
  for (const fs::path& link : input.links) lines += SummaryLine("Still a link", link.string());
  return lines;
}

}  // namespace

void AddModelsFlag(CLI::App& app, std::vector<std::string>& models) {
  AddList(app, "--models", models, "Take only these models of a folder; * and ? are wildcards");
}

absl::StatusOr<bool> IsFolder(const fs::path& input, const std::vector<std::string>& models) {
  std::error_code ignored;
  if (fs::is_directory(input, ignored)) return true;
  if (models.empty()) return false;
  return absl::InvalidArgumentError(
      absl::StrCat("--models needs a folder, and ", input.string(), " is not one"));
}

absl::StatusOr<ModelFolder> FindModels(const fs::path& folder, const std::vector<std::string>& models,
                                       const fs::path& result, const std::vector<fs::path>& reports) {
  std::vector<fs::path> skipped = {result};
  std::ranges::transform(reports, std::back_inserter(skipped), ReportFolder);
  ABSL_ASSIGN_OR_RETURN(ModelFolder found, ReadModelFolder(folder, models, skipped));
  if (found.models.empty()) return absl::NotFoundError(folder.string() + ": the folder holds no .onnx file");
  // A report could replace a file such as Piper's MODEL.onnx.json.
  for (const fs::path& report : reports) {
    const auto is_there = [&](const fs::path& name) { return fs::exists(ReportFolder(report) / name); };
    if (std::ranges::none_of(found.models, is_there)) continue;
    return absl::InvalidArgumentError(absl::StrCat(report.string(),
                                                   ": its files would go among the models in ",
                                                   ReportFolder(report).string(), "; give it another name"));
  }
  return found;
}

fs::path Beside(const fs::path& folder, std::string_view suffix) { return Named(folder) += suffix; }

fs::path ReportFolder(const fs::path& report) { return fs::path(report).replace_extension(); }

fs::path ReportFor(const fs::path& model, const fs::path& report) {
  return ReportFolder(report) / model += report.extension();
}

std::vector<fs::path> ReportsFor(const fs::path& model, std::vector<fs::path> reports) {
  for (fs::path& report : reports) report = ReportFor(model, report);
  return reports;
}

void PrintTable(const document::Table& table) {
  document::Document page(document::Document::Syntax::kText);
  page.Add(table);
  Print(std::move(page).Finish());
}

absl::StatusOr<int> WriteFolder(const FolderJob& job) {
  const fs::path output = Named(job.output);
  if (HasModelName(output) && !fs::is_directory(output))
    return absl::InvalidArgumentError(output.string() +
                                      ": the input is a folder, so the output must be one too");
  for (const fs::path& report : job.reports) {
    if (LiesIn(ReportFolder(report), output))
      return absl::InvalidArgumentError(report.string() + ": reports must lie outside the output folder");
  }
  ABSL_ASSIGN_OR_RETURN(const ModelFolder input, FindModels(job.input, job.models, output, job.reports));
  SetOutputFile(output);
  StagedFolder staged(input, output);
  ShowProgress("copy");
  ABSL_RETURN_IF_ERROR(staged.CopyTheRest());
  int64_t failures = 0;
  for (const fs::path& name : input.models) {
    SetProgressSubject(name.string());
    ABSL_ASSIGN_OR_RETURN(const int verdict, job.write(name, staged.PathOf(name)));
    failures += verdict == kSuccess ? 0 : 1;
  }
  job.summarize(failures == 0, staged.is_in_place() ? "" : OtherFiles(input));
  ABSL_RETURN_IF_ERROR(FlushStdout());
  if (failures > 0) {
    Log(absl::StrCat("onnx-fuse: ", document::Plural(failures, "model"), " did not pass; ", output.string(),
                     " was not written"));
    return kCheckFailed;
  }
  ABSL_RETURN_IF_ERROR(staged.Commit());
  return kSuccess;
}

}  // namespace onnx_fuse::cli
