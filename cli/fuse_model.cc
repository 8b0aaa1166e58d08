#include "cli/fuse_model.h"

#include <algorithm>
#include <set>

#include "absl/status/status_macros.h"
#include "cli/terminal.h"
#include "fmt/format.h"
#include "fmt/ranges.h"
#include "onnx_fuse/ops_library.h"
#include "src/document/document.h"

namespace onnx_fuse::cli {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<bool> PassesCheck(const fs::path& staged, const FuseFlags& flags,
                                 const FuseListener& listener) {
  ShowProgress("check");
  CheckOptions options = flags.check.options;
  options.input_shapes = flags.options.input_shapes;
  options.outputs = flags.options.outputs;
  options.freeze_initializers = flags.options.freeze_initializers;
  ABSL_ASSIGN_OR_RETURN(CheckResult checked, Check(flags.input, staged, options));
  checked.candidate = flags.output;
  listener.checked(checked);
  ABSL_RETURN_IF_ERROR(
      WriteResults([&](ResultFormat format) { return Render(checked, format); }, flags.check.result_files));
  return checked.passed();
}

}  // namespace

absl::StatusOr<int> FuseModel(FuseFlags flags, const fs::path& file, const FuseListener& listener,
                              FuseResult& result) {
  ABSL_RETURN_IF_ERROR(CheckReportFiles(flags.report, {flags.input, flags.output}));
  if (flags.check_first) {
    ABSL_RETURN_IF_ERROR(PrepareCheck(flags.check, flags.input, flags.output));
  }
  ABSL_ASSIGN_OR_RETURN(result, Fuse(flags.input, flags.options));
  // All that can be refused comes before the model is written.
  ShowProgress("report");
  const bool summary_only = flags.no_report && flags.report.explain.empty();
  ABSL_ASSIGN_OR_RETURN(Report report,
                        MakeReport(result, {flags.output, flags.check.options.inputs.dims, summary_only}));
  ABSL_ASSIGN_OR_RETURN(const std::string explanations, Explanations(report, flags.report));

  bool passed = true;
  flags.save.check = [&](const fs::path& staged) -> absl::Status {
    if (flags.check_first) {
      ABSL_ASSIGN_OR_RETURN(passed, PassesCheck(staged, flags, listener));
    }
    if (passed && flags.profile) {
      ABSL_ASSIGN_OR_RETURN(report.time, MeasureTime(flags.input, staged, flags.check.options));
    }
    return passed ? absl::OkStatus() : absl::AbortedError("");
  };
  flags.save.before_commit = [&](int64_t bytes) -> absl::Status {
    report.after.file_bytes = bytes;
    ABSL_RETURN_IF_ERROR(WriteReports(report, flags.report));
    listener.finished(report, explanations);
    return FlushStdout();
  };
  ShowProgress("save");
  const absl::Status saved = Save(result, file, flags.save).status();
  if (!passed) return kCheckFailed;
  ABSL_RETURN_IF_ERROR(saved);
  return kSuccess;
}

std::vector<std::string> Notes(const FuseResult& result, const Report& report, const Options& options) {
  std::vector<std::string> notes;
  const auto is_overridable = [](const Value* input) { return input->default_value() != nullptr; };
  if (const int64_t count = std::ranges::count_if(result.model->graph().inputs(), is_overridable);
      count > 0) {
    notes.push_back(
        fmt::format("The inputs include {}, which a caller could override, so none is folded or packed. "
                    "--freeze-initializers makes them constants.",
                    document::Plural(count, "initializer")));
  }
  std::set<std::string> foreign;
  result.model->ForEachNode([&](const Node& node) {
    if (!node.domain().empty() && !node.domain().starts_with("ai.onnx"))
      foreign.insert(node.domain() + "." + node.op_type());
  });
  if (options.target == Target::kStandard && !foreign.empty())
    notes.push_back(fmt::format("These ops are not standard, and stay: {}.", fmt::join(foreign, ", ")));
  if (options.require_library && report.regions.empty())
    notes.emplace_back("Nothing is fused, so the model loads without the library too.");
  return notes;
}

std::string HowToRunFast() {
  return SummaryLine("To run it fast",
                     fmt::format("call onnx_fuse.enable() in Python, or register {} with the session",
                                 OpsLibrary().value_or("libonnx_fuse_ops.so").string()));
}

}  // namespace onnx_fuse::cli
