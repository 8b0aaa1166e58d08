#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>
#include <set>
#include <string>

#include "absl/base/no_destructor.h"
#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/check_command.h"
#include "cli/commands.h"
#include "cli/report_command.h"
#include "cli/terminal.h"
#include "fmt/format.h"
#include "onnx_fuse/fuse.h"
#include "onnx_fuse/ops_library.h"
#include "onnx_fuse/precision_names.h"
#include "src/document/escape.h"

namespace onnx_fuse::cli {
namespace {

struct FuseFlags {
  std::string input;
  std::string output;
  Options options;
  SaveOptions save;
  bool list_passes = false;
  ReportFlags report;
  bool no_report = false;
  CheckFlags check;
  bool check_first = false;
  bool profile = false;
};

template <typename Enum>
void AddChoice(CLI::App& app, const char* flag, Enum& value, const std::map<std::string, Enum>& choices,
               const char* description) {
  app.add_option_function<std::string>(
         flag, [&value, choices](const std::string& name) { value = choices.at(name); }, description)
      ->check(CLI::IsMember(choices));
}

void ListPasses() {
  std::set<std::string> listed;
  for (const Stage& stage : DefaultPipeline()) {
    for (const Pass& pass : stage.passes) {
      if (listed.insert(pass.name).second) Print(fmt::format("{:<20} {}\n", pass.name, pass.description));
    }
  }
}

// Saves the model, unless it is to be checked and fails. Returns the verdict.
absl::StatusOr<int> CheckAndSave(const FuseResult& result, FuseFlags& flags, Report& report) {
  int verdict = kSuccess;
  if (flags.check_first) {
    flags.check.options.input_shapes = flags.options.input_shapes;
    flags.check.options.outputs = flags.options.outputs;
    flags.save.check = [&](const std::filesystem::path& staged) -> absl::Status {
      ShowProgress("check");
      ABSL_ASSIGN_OR_RETURN(CheckResult checked, Check(flags.input, staged, flags.check.options));
      checked.candidate = flags.output;
      ABSL_ASSIGN_OR_RETURN(verdict, PresentCheck(checked, flags.check));
      Print("\n");
      return verdict == kSuccess ? absl::OkStatus() : absl::AbortedError("");
    };
  }
  if (flags.profile) {
    flags.save.check = [&, check = flags.save.check](const std::filesystem::path& staged) -> absl::Status {
      ABSL_RETURN_IF_ERROR(check ? check(staged) : absl::OkStatus());
      ABSL_ASSIGN_OR_RETURN(report.time, MeasureTime(flags.input, staged, flags.check.options));
      return absl::OkStatus();
    };
  }
  ShowProgress("save");
  const absl::StatusOr<int64_t> bytes = Save(result, flags.output, flags.save);
  if (verdict == kSuccess && !bytes.ok()) return bytes.status();
  return verdict;
}

void PrintSummary(const Report& report, const FuseFlags& flags) {
  std::string text = RenderSummary(report);
  const auto line = [&](std::string_view label, std::string_view value) {
    text += fmt::format("{:<17}{}\n", label, document::Printable(value));
  };
  if (report.time) line("Speedup", fmt::format("{:.2f}x on {}", report.time->speedup, report.time->inputs));
  for (const std::filesystem::path& file : flags.report.files) line("Report", file.string());
  if (!report.regions.empty()) {
    line("To run it fast", fmt::format("session_options.register_custom_ops_library({:?})",
                                       OpsLibrary().value_or("libonnx_fuse_ops.so").string()));
  }
  Print(text);
}

absl::StatusOr<int> Run(FuseFlags& flags) {
  if (flags.list_passes) {
    ListPasses();
    return kSuccess;
  }
  if (flags.output.empty())
    return absl::InvalidArgumentError("give an input and an output model; see --help");
  ABSL_RETURN_IF_ERROR(CheckReportFiles(flags.report, {flags.input, flags.output}));
  if (flags.report.files.empty() && !flags.no_report) {
    flags.report.files = {std::filesystem::path(flags.output).replace_extension(".fusion.html")};
  }
  if (flags.check_first) {
    ABSL_RETURN_IF_ERROR(PrepareCheck(flags.check, flags.input, flags.output));
  }
  SetOutputFile(flags.output);

  // Freeing a large graph node by node takes a second, and the process is about to exit.
  static absl::NoDestructor<FuseResult> kept;
  FuseResult& result = *kept;
  ABSL_ASSIGN_OR_RETURN(result, Fuse(flags.input, flags.options));
  // All that can be refused comes before the model is written.
  ShowProgress("report");
  const bool summary_only = flags.no_report && flags.report.explain.empty();
  ABSL_ASSIGN_OR_RETURN(Report report,
                        MakeReport(result, {flags.output, flags.check.options.inputs.dims, summary_only}));
  ABSL_ASSIGN_OR_RETURN(const std::string explanations, Explanations(report, flags.report));
  flags.save.before_commit = [&](int64_t bytes) -> absl::Status {
    report.after.file_bytes = bytes;
    ABSL_RETURN_IF_ERROR(WriteReports(report, flags.report));
    PrintSummary(report, flags);
    if (!explanations.empty()) Print("\n" + explanations);
    return FlushStdout();
  };
  ABSL_ASSIGN_OR_RETURN(const int verdict, CheckAndSave(result, flags, report));
  if (verdict == kSuccess) return kSuccess;
  Log(absl::StrCat("onnx-fuse: the check failed; ", flags.output, " was not written"));
  return kCheckFailed;
}

}  // namespace

void AddList(CLI::App& app, const char* flag, std::vector<std::string>& names, const char* description) {
  app.add_option(flag, names, description)->delimiter(',')->allow_extra_args(false)->type_name("NAME,...");
}

void AddShapeFlag(CLI::App& app, const char* flag, const std::string& description,
                  const ShapeHandler& handle) {
  app.add_option(flag, description)->type_name("NAME:1,128")->take_all()->each([=](const std::string& text) {
    const size_t colon = text.rfind(':');  // The last, since TensorFlow's names hold one.
    const auto invalid = [&] { return CLI::ValidationError("'" + text + "' is not like name:1,128"); };
    if (colon == std::string::npos) throw invalid();
    std::vector<int64_t> shape;
    if (colon + 1 < text.size()) {
      for (const std::string_view size : absl::StrSplit(std::string_view(text).substr(colon + 1), ',')) {
        if (!absl::SimpleAtoi(size, &shape.emplace_back()) || shape.back() < -1) throw invalid();
      }
    }
    handle(text.substr(0, colon), shape);
  });
}

void AddDimFlag(CLI::App& app, std::map<std::string, int64_t>& dims) {
  app.add_option("--dim", "The size to assume for a dynamic dimension; it stays dynamic. Repeatable")
      ->type_name("NAME=SIZE")
      ->take_all()
      ->each([&dims](const std::string& text) {
        const size_t equals = text.rfind('=');
        int64_t size = 0;
        if (equals == std::string::npos || !absl::SimpleAtoi(text.substr(equals + 1), &size) || size < 0) {
          throw CLI::ValidationError("'" + text + "' is not like batch=8");
        }
        dims[text.substr(0, equals)] = size;
      });
}

void AddOptimizeFlags(CLI::App& app, Options& options) {
  options.log = Log;
  options.progress = ShowProgress;
  AddChoice(app, "--target", options.target, {{"fused", Target::kFused}, {"standard", Target::kStandard}},
            "fused (the default) for ONNX Runtime, or standard operators only for any runtime");
  AddChoice(app, "--precision", options.precision,
            std::map<std::string, Precision>(std::begin(kPrecisions), std::end(kPrecisions)),
            "The type of the weights; float32 by default");
  AddList(app, "--keep-float", options.keep_float,
          "Spare these nodes from --precision; * and ? are wildcards");
  app.add_flag("--fuse-all", options.fuse_all, "Fuse whatever is legal, even where it would not gain");
  AddShapeFlag(app, "--input-shape", "Pin an input's shape; -1 leaves a size as it is. Repeatable",
               [&options](const std::string& name, const std::vector<int64_t>& shape) {
                 if (options.input_shapes.emplace(name, shape).second) return;
                 throw CLI::ValidationError("'" + name + "' is given twice");
               });
  AddList(app, "--outputs", options.outputs, "Keep only these outputs");
  app.add_option("--opset", options.opset, "Convert the model to this opset")->check(CLI::PositiveNumber);
  AddList(app, "--passes", options.passes, "Run only these passes");
  AddList(app, "--skip", options.skip, "Do not run these passes");
  AddList(app, "--print-ir-after", options.print_ir_after, "Print the model to stderr after these passes");
  app.add_flag("--print-ir-after-all", options.print_ir_after_all,
               "Print the model to stderr after each pass");
  app.add_flag("--debug", options.debug, "Trace every match that was tried, and why it failed");
}

Command FuseCommand(CLI::App& app) {
  auto flags = std::make_shared<FuseFlags>();
  app.add_option("input", flags->input, "The model to read: .onnx or .onnxtxt");
  app.add_option("output", flags->output, "The model to write; it may be the input");
  AddOptimizeFlags(app, flags->options);
  app.add_flag("--external-data", flags->save.external_data, "Write the weights to OUTPUT.data");
  app.add_flag("--list-passes", flags->list_passes, "List the passes in the order they run");
  AddReportFlags(app, flags->report);
  app.add_flag("--no-report", flags->no_report, "Do not write OUTPUT.fusion.html")->excludes("--report");
  app.add_flag("--profile", flags->profile, "Time both models by layer, for the report");
  AddDimFlag(app, flags->check.options.inputs.dims);
  CLI::App& checking = AddCheckFlags(app, flags->check, "--check-report");
  checking.add_flag("--check",
                    "Compare the output with the input, and write it only if it passes. "
                    "Every flag of this group implies it");
  return [flags, &checking] {
    flags->check_first = checking.count_all() > 0;
    return Run(*flags);
  };
}

Command OpsLibraryCommand(CLI::App&) {
  return []() -> absl::StatusOr<int> {
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path, OpsLibrary());
    Print(path.string() + "\n");
    return kSuccess;
  };
}

}  // namespace onnx_fuse::cli
