#ifndef ONNX_FUSE_CLI_REPORT_COMMAND_H_
#define ONNX_FUSE_CLI_REPORT_COMMAND_H_

#include <filesystem>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "onnx_fuse/report.h"

namespace onnx_fuse::cli {

struct ReportFlags {
  std::vector<std::filesystem::path> files;
  std::vector<std::string> explain;
};

void AddReportFlags(CLI::App& app, ReportFlags& flags);

// Fails if a file could not be written later, so that no work is done in vain.
absl::Status CheckReportFiles(const ReportFlags& flags, const std::vector<std::filesystem::path>& models);
absl::Status WriteReports(const Report& report, const ReportFlags& flags);
absl::StatusOr<std::string> Explanations(const Report& report, const ReportFlags& flags);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_REPORT_COMMAND_H_
