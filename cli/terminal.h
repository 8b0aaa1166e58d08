#ifndef ONNX_FUSE_CLI_TERMINAL_H_
#define ONNX_FUSE_CLI_TERMINAL_H_

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace onnx_fuse::cli {

// Starts the thread that shows progress, and cleans up after Ctrl-C or when a mapped file is cut short.
// Call it before any other thread starts.
void WatchTerminal();

// Names what is being done. It is shown if stderr is a terminal, once the run has taken a second.
void ShowProgress(std::string_view step);
void HideProgress();
// Names the model of a folder that the next steps are for.
void SetProgressSubject(std::string_view subject);

// An interrupted run says whether this file was written.
void SetOutputFile(std::filesystem::path file);

// One line of a summary, safe to show.
std::string SummaryLine(std::string_view label, std::string_view value);

// Writes text that is already safe to show to stdout, in place of the progress.
void Print(std::string_view text);
// Fails if stdout did not take all that was written to it. A reader that has left wanted no more.
absl::Status FlushStdout();

// Writes lines to stderr, with any other control characters escaped.
void Log(std::string_view text);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_TERMINAL_H_
