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
Command ReportCommand(CLI::App& app);
Command CheckCommand(CLI::App& app);
Command BenchCommand(CLI::App& app);
Command TuneCommand(CLI::App& app);
Command OpsLibraryCommand(CLI::App& app);

// The flags that say how to optimize. Also sends the log and the progress to the terminal.
void AddOptimizeFlags(CLI::App& app, Options& options);

// Flags that take a,b,c or name:1,128 or name=8.
void AddList(CLI::App& app, const char* flag, std::vector<std::string>& names, const char* description);
using ShapeHandler = std::function<void(const std::string& name, const std::vector<int64_t>& shape)>;
void AddShapeFlag(CLI::App& app, const char* flag, const std::string& description,
                  const ShapeHandler& handle);
void AddDimFlag(CLI::App& app, std::map<std::string, int64_t>& dims);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_COMMANDS_H_
