#include <CLI/CLI.hpp>
#include <memory>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "cli/check_command.h"
#include "cli/files.h"
#include "cli/folders.h"
#include "cli/terminal.h"
#include "onnx_fuse/ops_library.h"
#include "onnx_fuse/tune.h"

namespace onnx_fuse::cli {
namespace {

struct TuneFlags {
  std::filesystem::path input;
  std::filesystem::path output;
  TuneOptions options;
  std::vector<std::filesystem::path> result_files;
  std::vector<std::string> models;
};

absl::StatusOr<int> Run(TuneFlags& flags) {
  flags.options.check.ops_library = OpsLibrary().value_or("");
  ABSL_ASSIGN_OR_RETURN(const bool is_folder, IsFolder(flags.input, flags.models));
  if (is_folder)
    return TuneFolder(flags.input, flags.output, flags.models, flags.options, flags.result_files);
  ABSL_RETURN_IF_ERROR(CheckPlainResultFiles(flags.result_files, {flags.input, flags.output}));
  // The search takes minutes, which a mistyped folder should not cost.
  ABSL_RETURN_IF_ERROR(CheckWritable(flags.output, {}));
  SetOutputFile(flags.output);
  flags.options.before_commit = [&](const TuneResult& result) -> absl::Status {
    ABSL_RETURN_IF_ERROR(
        Present([&](ResultFormat format) { return Render(result, format); }, flags.result_files));
    return FlushStdout();
  };
  ABSL_ASSIGN_OR_RETURN(const TuneResult result, Tune(flags.input, flags.output, flags.options));
  if (result.chosen) return kSuccess;
  Log(absl::StrCat("onnx-fuse: nothing passed; ", flags.output.string(), " was not written"));
  return kCheckFailed;
}

}  // namespace

Command TuneCommand(CLI::App& app) {
  auto flags = std::make_shared<TuneFlags>();
  CheckOptions& check = flags->options.check;
  app.add_option("input", flags->input, "The model or folder to read")->required();
  app.add_option("output", flags->output, "The model or folder to write")->required();
  AddModelsFlag(app, flags->models);
  AddGateFlags(app, check.gates);
  AddRunFlags(app, check.inputs, check.threads, check.runtime);
  AddDimFlag(app, check.inputs.dims);
  AddPlainResultFlag(app, flags->result_files);
  CLI::App& optimizing = *app.add_option_group("Optimizing");
  AddOptimizeFlags(optimizing, flags->options.optimize);
  optimizing.remove_option(optimizing.get_option("--precision"));
  optimizing.add_flag("--external-data", flags->options.external_data, "Write the weights to OUTPUT.data");
  app.footer(R"(Example:
  onnx-fuse tune model.onnx fast.onnx --inputs cases/ --min-cosine 0.999

Exit codes: 0 written, 1 nothing passed, 2 bad usage or input.)");
  return [flags] { return Run(*flags); };
}

}  // namespace onnx_fuse::cli
