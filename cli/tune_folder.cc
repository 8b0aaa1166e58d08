#include "absl/status/status_macros.h"
#include "cli/check_command.h"
#include "cli/folders.h"
#include "cli/terminal.h"
#include "fmt/format.h"
#include "onnx_fuse/tune.h"

namespace onnx_fuse::cli {

namespace fs = std::filesystem;

absl::StatusOr<int> TuneFolder(const fs::path& input, const fs::path& output,
                               const std::vector<std::string>& models, const TuneOptions& options,
                               const std::vector<fs::path>& result_files) {
  document::Table table{{"Model", "Speedup", "Size", "Choice"}, "lrrl"};
  const auto write = [&](const fs::path& name, const fs::path& file) -> absl::StatusOr<int> {
    const std::vector<fs::path> files = ReportsFor(name, result_files);
    ABSL_RETURN_IF_ERROR(CheckPlainResultFiles(files, {}));
    ABSL_ASSIGN_OR_RETURN(TuneResult result, Tune(input / name, file, options));
    result.output = output / name;
    ABSL_RETURN_IF_ERROR(WriteResults([&](ResultFormat format) { return Render(result, format); }, files));
    if (!result.chosen) {
      Print(Render(result, ResultFormat::kText) + "\n");
      table.rows.push_back({name, "", "", "NOTHING PASSED"});
      return kCheckFailed;
    }
    const TuneResult::Trial& chosen = result.trials[*result.chosen];
    table.rows.push_back({name, fmt::format("{:.2f}x", chosen.speedup),
                          document::Bytes(static_cast<double>(chosen.bytes)), result.flags});
    return kSuccess;
  };
  const auto summarize = [&](bool passed, const std::string& other_files) {
    PrintTable(table);
    if (passed) Print("\n" + other_files);
  };
  return WriteFolder({input, output, models, result_files, write, summarize});
}

}  // namespace onnx_fuse::cli
