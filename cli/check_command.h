#ifndef ONNX_FUSE_CLI_CHECK_COMMAND_H_
#define ONNX_FUSE_CLI_CHECK_COMMAND_H_

#include <filesystem>
#include <vector>

#include "cli/commands.h"
#include "onnx_fuse/check.h"

namespace onnx_fuse::cli {

struct CheckFlags {
  CheckOptions options;
  std::vector<std::filesystem::path> result_files;
};

// Adds the flags as a group, which it returns. `result_flag` names the one for the result files.
CLI::App& AddCheckFlags(CLI::App& app, CheckFlags& flags, const char* result_flag);

// Fills in the defaults, and fails if a file could not be written later.
absl::Status PrepareCheck(CheckFlags& flags, const std::filesystem::path& original,
                          const std::filesystem::path& candidate);

// Prints and writes the result. Returns the exit code.
absl::StatusOr<int> PresentCheck(const CheckResult& result, const CheckFlags& flags);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_CHECK_COMMAND_H_
