#include "cli/report_command.h"

#include <CLI/CLI.hpp>
#include <memory>

#include "absl/status/status_macros.h"
#include "cli/files.h"
#include "cli/terminal.h"
#include "src/io/staging.h"

namespace onnx_fuse::cli {
namespace {

struct Flags {
  std::filesystem::path input;
  Options options;
  ReportOptions report_options;
  ReportFlags report;
  bool stops = false;
};

absl::StatusOr<int> Run(const Flags& flags) {
  ABSL_RETURN_IF_ERROR(CheckReportFiles(flags.report, {flags.input}));
  const bool only_stops = flags.stops && flags.report.files.empty() && flags.report.explain.empty();
  ABSL_ASSIGN_OR_RETURN(const FuseResult result,
                        only_stops ? Fuse(flags.input, {}, {}) : Fuse(flags.input, flags.options));
  ShowProgress("report");
  ABSL_ASSIGN_OR_RETURN(const Report report, MakeReport(result, flags.report_options));
  ABSL_ASSIGN_OR_RETURN(std::string text, Explanations(report, flags.report));
  ABSL_RETURN_IF_ERROR(WriteReports(report, flags.report));
  if (flags.stops) text = RenderStops(report.stops) + text;
  if (text.empty())
    text = flags.report.files.empty() ? Render(report, ReportFormat::kText) : RenderSummary(report);
  Print(text);
  return kSuccess;
}

}  // namespace

void AddReportFlags(CLI::App& app, ReportFlags& flags) {
  app.add_option("--report", flags.files, "Write the report: .html, .json, .md, .txt or .mapping. Repeatable")
      ->type_name("FILE")
      ->allow_extra_args(false);
  app.add_option("--explain", flags.explain, "Say what became of a node, and why. Repeatable")
      ->type_name("NODE")
      ->allow_extra_args(false);
}

absl::Status CheckReportFiles(const ReportFlags& flags, const std::vector<std::filesystem::path>& models) {
  for (const std::filesystem::path& file : flags.files) {
    ABSL_RETURN_IF_ERROR(ReportFormatOf(file).status());
    ABSL_RETURN_IF_ERROR(CheckWritable(file, models));
  }
  return absl::OkStatus();
}

absl::Status WriteReports(const Report& report, const ReportFlags& flags) {
  for (const std::filesystem::path& file : flags.files) {
    ABSL_ASSIGN_OR_RETURN(const ReportFormat format, ReportFormatOf(file));
    ABSL_RETURN_IF_ERROR(WriteFile(file, Render(report, format)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Explanations(const Report& report, const ReportFlags& flags) {
  std::string text;
  for (const std::string& node : flags.explain) {
    ABSL_ASSIGN_OR_RETURN(const std::string answer, Explain(report, node));
    text += (text.empty() ? "" : "\n") + answer;
  }
  return text;
}

Command ReportCommand(CLI::App& app) {
  auto flags = std::make_shared<Flags>();
  app.add_option("model", flags->input, "The model to analyse")->required();
  AddReportFlags(app, flags->report);
  app.add_flag("--stops", flags->stops, "List where a MatMul's elementwise chain reaches several consumers");
  AddDimFlag(app, flags->report_options.dims);
  AddOptimizeFlags(app, flags->options);
  app.footer(R"(Examples:
  onnx-fuse report model.onnx --report model.html
  onnx-fuse report model.onnx --explain /encoder/layer.0/output/Add)");
  return [flags] { return Run(*flags); };
}

}  // namespace onnx_fuse::cli
