#ifndef ONNX_FUSE_CLI_TERMINAL_H_
#define ONNX_FUSE_CLI_TERMINAL_H_

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

namespace onnx_fuse::cli {

// Starts the thread that shows progress, and cleans up after Ctrl-C or when a mapped file is cut short.
// Call it before any other thread starts.
void WatchTerminal();

// Names what is being done. It is shown if stderr is a terminal, once the run has taken a second.
void ShowProgress(std::string_view step);
void HideProgress();

// An interrupted run says whether this file was written.
void SetOutputFile(std::filesystem::path file);

// Writes text that is already safe to show to stdout, in place of the progress.
void Print(std::string_view text);
// Fails if stdout did not take all that was written to it. A reader that has left wanted no more.
absl::Status FlushStdout();

// Writes lines to stderr, with any other control characters escaped.
void Log(std::string_view text);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_TERMINAL_H_
