#ifndef ONNX_FUSE_CLI_COMMANDS_H_
#define ONNX_FUSE_CLI_COMMANDS_H_

#include <functional>

#include "absl/status/statusor.h"
#include "onnx_fuse/options.h"

namespace CLI {
class App;
}  // namespace CLI

namespace onnx_fuse::cli {

inline constexpr int kSuccess = 0;
inline constexpr int kCheckFailed = 1;
inline constexpr int kBadInput = 2;

// Runs after the flags are parsed, and returns the exit code. An error is printed, and exits with kBadInput.
using Command = std::function<absl::StatusOr<int>()>;

// Each adds its flags to `app`.
Command FuseCommand(CLI::App& app);
Command OpsLibraryCommand(CLI::App& app);

// The flags that say how to optimize. Also sends the log and the progress to the terminal.
void AddOptimizeFlags(CLI::App& app, Options& options);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_COMMANDS_H_
