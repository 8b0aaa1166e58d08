#ifndef ONNX_FUSE_CLI_TERMINAL_H_
#define ONNX_FUSE_CLI_TERMINAL_H_

#include <string>
#include <string_view>

namespace onnx_fuse::cli {

// Starts the thread that shows progress and cleans up after Ctrl-C. Call it before any other thread starts.
void WatchTerminal();

// Names what is being done. It is shown if stderr is a terminal, once the run has taken a second.
void ShowProgress(std::string_view step);
void HideProgress();

// What is said when the run is interrupted.
void SetInterruptMessage(std::string message);

// Writes text that is already safe to show to stdout, in place of the progress.
void Print(std::string_view text);

// Writes lines to stderr, with any other control characters escaped.
void Log(std::string_view text);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_TERMINAL_H_
