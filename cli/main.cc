#include <CLI/CLI.hpp>
#include <exception>
#include <map>
#include <sstream>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "onnx_fuse/version.h"

namespace onnx_fuse::cli {
namespace {

constexpr const char* kExamples = R"(Examples:
  onnx-fuse model.onnx fused.onnx
  onnx-fuse model.onnx fused.onnx --check --report summary.md
  onnx-fuse my-model/ my-model-fused/ --check
  onnx-fuse model.onnx plain.onnx --target standard
  onnx-fuse model.onnx fixed.onnx --input-shape input_ids:1,128 --outputs logits

Exit codes: 0 success, 1 a failed check, 2 bad usage or input.)";

int Fail(std::string_view message) {
  Log(absl::StrCat("onnx-fuse: ", absl::StrReplaceAll(message, {{"\n", " "}})));
  return kBadInput;
}

int Finish(const absl::StatusOr<int>& code) {
  const absl::Status printed = FlushStdout();
  if (!code.ok()) return Fail(code.status().message());
  return printed.ok() ? *code : Fail(printed.message());
}

int Main(int argc, char** argv) try {
  CLI::App app("Simplifies an ONNX model and fuses its operators for CPUs.", "onnx-fuse");
  app.set_version_flag("--version", absl::StrCat("onnx-fuse ", kVersion));
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, Command> commands;
  const auto add = [&](const char* name, const char* description, Command (*define)(CLI::App&)) {
    CLI::App* subcommand = app.add_subcommand(name, description);
    commands[subcommand] = define(*subcommand);
  };
  add("report", "Analyse a model without writing one", ReportCommand);
  add("check", "Validate a model, or compare one with its original", CheckCommand);
  add("bench", "Time a model by layer, or two against each other", BenchCommand);
  add("tune", "Write the fastest precision that keeps an accuracy gate", TuneCommand);
  add("ops-library", "Print the path of the library that runs fused nodes", OpsLibraryCommand);
  commands[&app] = FuseCommand(app);
  app.footer(kExamples);
  app.get_formatter()->enable_footer_formatting(false);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) return Fail(absl::StrCat(error.what(), "; see --help"));
    std::ostringstream help;
    app.exit(error, help);
    Print(help.view());
    return Finish(kSuccess);
  }
  WatchTerminal();
  return Finish(commands[app.get_subcommands().empty() ? &app : app.get_subcommands()[0]]());
} catch (const std::exception& error) {
  return Fail(error.what());
}

}  // namespace
}  // namespace onnx_fuse::cli

int main(int argc, char** argv) { return onnx_fuse::cli::Main(argc, argv); }
