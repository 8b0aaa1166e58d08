// Optimizing one model, alone or as part of a folder.
#ifndef ONNX_FUSE_CLI_FUSE_MODEL_H_
#define ONNX_FUSE_CLI_FUSE_MODEL_H_

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cli/check_command.h"
#include "cli/report_command.h"

namespace onnx_fuse::cli {

struct FuseFlags {
  std::string input;
  std::string output;
  std::vector<std::string> models;
  Options options;
  SaveOptions save;
  bool list_passes = false;
  ReportFlags report;
  bool no_report = false;
  CheckFlags check;
  bool check_first = false;
  bool profile = false;
};

struct FuseListener {
  std::function<void(const CheckResult&)> checked;
  // Called just before the model is committed.
  std::function<void(const Report&, const std::string& explanations)> finished;
};

// Saves the model as `file`, unless it is to be checked and fails, and writes its reports. Those call it
// `flags.output`. Returns the exit code.
absl::StatusOr<int> FuseModel(FuseFlags flags, const std::filesystem::path& file,
                              const FuseListener& listener, FuseResult& result);

// What kept the optimizer from doing what the user will expect.
std::vector<std::string> Notes(const FuseResult& result, const Report& report, const Options& options);
std::string HowToRunFast();

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_FUSE_MODEL_H_
