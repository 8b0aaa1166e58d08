#ifndef ONNX_FUSE_CLI_CHECK_COMMAND_H_
#define ONNX_FUSE_CLI_CHECK_COMMAND_H_

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "onnx_fuse/check.h"
#include "onnx_fuse/report.h"

namespace onnx_fuse::cli {

struct CheckFlags {
  CheckOptions options;
  std::vector<std::filesystem::path> result_files;
};

// The flags that say what to run a model on.
void AddRunFlags(CLI::App& app, TestInputs& inputs, int& threads, RuntimeOptions& runtime);
void AddGateFlags(CLI::App& app, std::vector<Gate>& gates);

// --report, for a result that has no JUnit form.
void AddPlainResultFlag(CLI::App& app, std::vector<std::filesystem::path>& files);
absl::Status CheckPlainResultFiles(const std::vector<std::filesystem::path>& files,
                                   const std::vector<std::filesystem::path>& models);

// Writes a result to each file, in the format of its name.
absl::Status WriteResults(const std::function<std::string(ResultFormat)>& render,
                          const std::vector<std::filesystem::path>& files);
// Also prints it.
absl::Status Present(const std::function<std::string(ResultFormat)>& render,
                     const std::vector<std::filesystem::path>& files);

absl::StatusOr<Report::Time> MeasureTime(const std::filesystem::path& original,
                                         const std::filesystem::path& candidate, const CheckOptions& options);

// Adds the flags as a group, which it returns. `result_flag` names the one for the result files.
CLI::App& AddCheckFlags(CLI::App& app, CheckFlags& flags, const char* result_flag);

// Fills in the defaults, and fails if a file could not be written later.
absl::Status PrepareCheck(CheckFlags& flags, const std::filesystem::path& original,
                          const std::filesystem::path& candidate);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_CHECK_COMMAND_H_
