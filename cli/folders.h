// The commands on a folder of models.
#ifndef ONNX_FUSE_CLI_FOLDERS_H_
#define ONNX_FUSE_CLI_FOLDERS_H_

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "src/document/document.h"
#include "src/io/model_folder.h"

namespace onnx_fuse {
struct TuneOptions;
}  // namespace onnx_fuse

namespace onnx_fuse::cli {

struct CheckFlags;
struct FuseFlags;

// Each returns the exit code. `models` holds the patterns of --models.
absl::StatusOr<int> FuseFolder(FuseFlags flags);
absl::StatusOr<int> CheckFolder(const std::filesystem::path& original,
                                const std::optional<std::filesystem::path>& candidate,
                                const std::vector<std::string>& models, CheckFlags flags);
absl::StatusOr<int> TuneFolder(const std::filesystem::path& input, const std::filesystem::path& output,
                               const std::vector<std::string>& models, const TuneOptions& options,
                               const std::vector<std::filesystem::path>& result_files);

void AddModelsFlag(CLI::App& app, std::vector<std::string>& models);
// Fails if models are chosen from what is not a folder.
absl::StatusOr<bool> IsFolder(const std::filesystem::path& input, const std::vector<std::string>& models);

// What the three share follows.

// Leaves out the reports, and the `result` folder if it lies inside. Fails if there is no model, or if
// reports would be written among the models.
absl::StatusOr<ModelFolder> FindModels(const std::filesystem::path& folder,
                                       const std::vector<std::string>& models,
                                       const std::filesystem::path& result,
                                       const std::vector<std::filesystem::path>& reports);

// "out.fusion.html" for "out/" and ".fusion.html".
std::filesystem::path Beside(const std::filesystem::path& folder, std::string_view suffix);

// A report is a folder with a file for each model: "check/onnx/model.onnx.xml" for "check.xml".
std::filesystem::path ReportFolder(const std::filesystem::path& report);
std::filesystem::path ReportFor(const std::filesystem::path& model, const std::filesystem::path& report);
std::vector<std::filesystem::path> ReportsFor(const std::filesystem::path& model,
                                              std::vector<std::filesystem::path> reports);

void PrintTable(const document::Table& table);

struct FolderJob {
  std::filesystem::path input;
  std::filesystem::path output;
  std::vector<std::string> models;
  std::vector<std::filesystem::path> reports;
  // Saves the model of this name as `file`, and returns the exit code.
  std::function<absl::StatusOr<int>(const std::filesystem::path& name, const std::filesystem::path& file)>
      write;
  // Called after all models, with the lines that say what became of the other files.
  std::function<void(bool passed, const std::string& other_files)> summarize;
};

// Writes the output if every model passes, and otherwise nothing of it. Returns the exit code.
absl::StatusOr<int> WriteFolder(const FolderJob& job);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_FOLDERS_H_
