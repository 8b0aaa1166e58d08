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
#include "cli/commands.h"
#include "cli/folders.h"
#include "cli/fuse_model.h"
#include "cli/terminal.h"
#include "fmt/format.h"
#include "onnx_fuse/fuse.h"
#include "onnx_fuse/ops_library.h"
#include "onnx_fuse/precision_names.h"

namespace onnx_fuse::cli {
namespace {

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

void PrintSummary(const FuseResult& result, const Report& report, const FuseFlags& flags) {
  std::string text = RenderSummary(report);
  if (report.time)
    text += SummaryLine("Speedup", fmt::format("{:.2f}x on {}", report.time->speedup, report.time->inputs));
  for (const std::string& note : Notes(result, report, flags.options)) text += SummaryLine("Note", note);
  for (const std::filesystem::path& file : flags.report.files) text += SummaryLine("Report", file.string());
  if (!report.regions.empty()) text += HowToRunFast();
  Print(text);
}

absl::StatusOr<int> Run(FuseFlags& flags) {
  if (flags.list_passes) {
    ListPasses();
    return kSuccess;
  }
  if (flags.output.empty())
    return absl::InvalidArgumentError("give an input and an output model; see --help");
  ABSL_ASSIGN_OR_RETURN(const bool is_folder, IsFolder(flags.input, flags.models));
  if (is_folder) return FuseFolder(flags);
  if (flags.report.files.empty() && !flags.no_report) {
    flags.report.files = {std::filesystem::path(flags.output).replace_extension(".fusion.html")};
  }
  SetOutputFile(flags.output);
  // Freeing a large graph node by node takes a second, and the process is about to exit.
  static absl::NoDestructor<FuseResult> result;
  const FuseListener listener = {
      .checked = [](const CheckResult& checked) { Print(Render(checked, ResultFormat::kText) + "\n"); },
      .finished =
          [&](const Report& report, const std::string& explanations) {
            PrintSummary(*result, report, flags);
            if (!explanations.empty()) Print("\n" + explanations);
          }};
  ABSL_ASSIGN_OR_RETURN(const int verdict, FuseModel(flags, flags.output, listener, *result));
  if (verdict != kSuccess)
    Log(absl::StrCat("onnx-fuse: the check failed; ", flags.output, " was not written"));
  return verdict;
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
  app.add_flag("--freeze-initializers", options.freeze_initializers,
               "Make constants of the inputs that have an initializer");
  app.add_flag("--require-library", options.require_library,
               "Write a model that does not load without the ops library");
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
  app.add_option("input", flags->input, "The model to read: .onnx or .onnxtxt, or a folder");
  app.add_option("output", flags->output, "The model or folder to write; it may be the input");
  AddModelsFlag(app, flags->models);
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
