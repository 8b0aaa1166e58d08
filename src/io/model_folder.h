#ifndef ONNX_FUSE_SRC_IO_MODEL_FOLDER_H_
#define ONNX_FUSE_SRC_IO_MODEL_FOLDER_H_

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace onnx_fuse {

// A folder as a framework loads it. All paths but `root` are relative to it.
struct ModelFolder {
  using Paths = std::set<std::filesystem::path>;

  std::filesystem::path root;
  Paths models;  // The chosen ones.
  Paths files;   // All others, but for the data that only the chosen models read.
  Paths folders;
  Paths links;  // Those to a folder, or to a file that does not belong to this one.

  // The data files that these of its files name.
  Paths DataOf(const Paths& names) const;
};

// Chooses the models whose path or file name matches a pattern, or all without patterns. Leaves out the
// `skipped` folders, and those in which Git and Hugging Face keep their records. Errors name the file.
absl::StatusOr<ModelFolder> ReadModelFolder(const std::filesystem::path& root,
                                            const std::vector<std::string>& patterns = {},
                                            const std::vector<std::filesystem::path>& skipped = {});

// Only the models, of a folder whose other contents may be anything.
ModelFolder ReadModelsOnly(const std::filesystem::path& root);

bool HasModelName(const std::filesystem::path& path);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_MODEL_FOLDER_H_
