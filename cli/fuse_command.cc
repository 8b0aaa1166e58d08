#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>
#include <set>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "fmt/base.h"
#include "onnx_fuse/fuse.h"
#include "onnx_fuse/ops_library.h"

namespace onnx_fuse::cli {
namespace {

struct FuseFlags {
  std::string input;
  std::string output;
  Options options;
  SaveOptions save;
  bool list_passes = false;
};

// The last colon splits, since TensorFlow's names hold one.
void ParseInputShape(const std::string& text, Options& options) {
  const size_t colon = text.rfind(':');
  const auto invalid = [&] {
    return CLI::ValidationError("--input-shape", "'" + text + "' is not like name:1,128");
  };
  if (colon == std::string::npos) throw invalid();
  const auto [entry, is_new] = options.input_shapes.try_emplace(text.substr(0, colon));
  if (!is_new) throw CLI::ValidationError("--input-shape", "'" + entry->first + "' is given twice");
  if (colon + 1 == text.size()) return;
  for (const std::string_view size : absl::StrSplit(std::string_view(text).substr(colon + 1), ',')) {
    if (!absl::SimpleAtoi(size, &entry->second.emplace_back()) || entry->second.back() < -1) throw invalid();
  }
}

template <typename Enum>
void AddChoice(CLI::App& app, const char* flag, Enum& value, const std::map<std::string, Enum>& choices,
               const char* description) {
  app.add_option_function<std::string>(
         flag, [&value, choices](const std::string& name) { value = choices.at(name); }, description)
      ->check(CLI::IsMember(choices));
}

void AddList(CLI::App& app, const char* flag, std::vector<std::string>& names, const char* description) {
  app.add_option(flag, names, description)->delimiter(',')->allow_extra_args(false)->type_name("NAME,...");
}

void ListPasses() {
  std::set<std::string> listed;
  for (const Stage& stage : DefaultPipeline()) {
    for (const Pass& pass : stage.passes) {
      if (listed.insert(pass.name).second) fmt::print("{:<20} {}\n", pass.name, pass.description);
    }
  }
}

absl::StatusOr<int> Run(const FuseFlags& flags) {
  if (flags.list_passes) {
    ListPasses();
    return kSuccess;
  }
  if (flags.output.empty())
    return absl::InvalidArgumentError("give an input and an output model; see --help");
  SetInterruptMessage(absl::StrCat("interrupted; ", flags.output, " was not written"));
  ABSL_ASSIGN_OR_RETURN(const FuseResult result, Fuse(flags.input, flags.options));
  ShowProgress("save");
  ABSL_RETURN_IF_ERROR(Save(result, flags.output, flags.save).status());
  HideProgress();
  fmt::print("Nodes: {} -> {}\n", result.original->CountNodes(), result.model->CountNodes());
  return kSuccess;
}

}  // namespace

void AddOptimizeFlags(CLI::App& app, Options& options) {
  options.log = Log;
  options.progress = ShowProgress;
  AddChoice(app, "--target", options.target, {{"fused", Target::kFused}, {"standard", Target::kStandard}},
            "fused (the default) for ONNX Runtime, or standard operators only for any runtime");
  AddChoice(app, "--precision", options.precision,
            {{"float32", Precision::kFloat32}, {"bf16", Precision::kBfloat16}},
            "The type of fused MatMul weights; float32 by default");
  app.add_flag("--fuse-all", options.fuse_all, "Fuse whatever is legal, even where it would not gain");
  app.add_option("--input-shape", "Pin an input's shape; -1 leaves a size as it is. Repeatable")
      ->type_name("NAME:1,128")
      ->take_all()
      ->each([&options](const std::string& text) { ParseInputShape(text, options); });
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
  return [flags] { return Run(*flags); };
}

Command OpsLibraryCommand(CLI::App&) {
  return []() -> absl::StatusOr<int> {
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path path, OpsLibrary());
    fmt::print("{}\n", path.string());
    return kSuccess;
  };
}

}  // namespace onnx_fuse::cli
