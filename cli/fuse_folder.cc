#include <set>

#include "absl/status/status_macros.h"
#include "cli/folders.h"
#include "cli/fuse_model.h"
#include "cli/terminal.h"
#include "fmt/format.h"

namespace onnx_fuse::cli {
namespace {

namespace fs = std::filesystem;

class FolderFusion {
 public:
  explicit FolderFusion(const FuseFlags& flags) : flags_(flags) {
    if (flags.check_first) table_.header.emplace_back("Check");
    if (flags.profile) table_.header.emplace_back("Speedup");
    table_.alignment.resize(table_.header.size(), 'r');
  }

  absl::StatusOr<int> Write(const fs::path& name, const fs::path& file) {
    FuseFlags flags = flags_;
    flags.input = flags_.input / name;
    flags.output = flags_.output / name;
    flags.report.files = ReportsFor(name, flags.report.files);
    flags.check.result_files = ReportsFor(name, flags.check.result_files);
    flags.check.options.failing_input = ReportFor(name, flags.check.options.failing_input);
    FuseResult result;
    const FuseListener listener = {
        .checked = [&](const CheckResult& checked) { ShowIfFailed(name, checked); },
        .finished =
            [&](const Report& report, const std::string& explanations) {
              AddRow(name, report);
              for (const std::string& note : Notes(result, report, flags_.options))
                notes_ += SummaryLine("Note", name.string() + ": " + note);
              if (!explanations.empty()) explanations_ += "\n" + explanations;
            }};
    return FuseModel(std::move(flags), file, listener, result);
  }

  void Summarize(bool passed, const std::string& other_files) const {
    PrintTable(table_);
    if (!passed) return;
    std::set<fs::path> folders;
    for (const fs::path& report : flags_.report.files) folders.insert(ReportFolder(report));
    std::string text = "\n" + other_files + notes_;
    for (const fs::path& folder : folders) text += SummaryLine("Reports", folder.string());
    Print(text + (has_fused_nodes_ ? HowToRunFast() : "") + explanations_);
  }

 private:
  void ShowIfFailed(const fs::path& name, const CheckResult& checked) {
    if (checked.passed()) return;
    Print(Render(checked, ResultFormat::kText) + "\n");
    table_.rows.push_back({name, "", "", "", "FAILED"});
    table_.rows.back().resize(table_.header.size());
  }

  void AddRow(const fs::path& name, const Report& report) {
    using document::Bytes;
    std::vector<std::string> row = {
        name, fmt::format("{} -> {}", report.before.nodes, report.after.nodes),
        fmt::format("{} -> {}", Bytes(report.before.file_bytes), Bytes(report.after.file_bytes)),
        fmt::format("{} of {}", report.elementwise.fused,
                    report.elementwise.fused + report.elementwise.unfused)};
    if (flags_.check_first) row.emplace_back("passed");
    if (report.time) row.push_back(fmt::format("{:.2f}x", report.time->speedup));
    table_.rows.push_back(std::move(row));
    has_fused_nodes_ = has_fused_nodes_ || !report.regions.empty();
  }

  const FuseFlags& flags_;
  document::Table table_ = {{"Model", "Nodes", "Size", "Elementwise ops fused"}, "l"};
  std::string notes_;
  std::string explanations_;
  bool has_fused_nodes_ = false;
};

}  // namespace

absl::StatusOr<int> FuseFolder(FuseFlags flags) {
  if (flags.report.files.empty() && !flags.no_report)
    flags.report.files = {Beside(flags.output, ".fusion.html")};
  fs::path& failing_input = flags.check.options.failing_input;
  if (failing_input.empty()) failing_input = Beside(flags.output, ".failing-input.npz");
  std::vector<fs::path> reports = flags.report.files;
  std::ranges::copy(flags.check.result_files, std::back_inserter(reports));
  reports.push_back(failing_input);
  FolderFusion fusion(flags);
  return WriteFolder({flags.input, flags.output, flags.models, reports,
                      std::bind_front(&FolderFusion::Write, &fusion),
                      std::bind_front(&FolderFusion::Summarize, &fusion)});
}

}  // namespace onnx_fuse::cli
