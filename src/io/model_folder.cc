#include "src/io/model_folder.h"

#include <fnmatch.h>

#include <algorithm>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/io/links.h"
#include "src/io/load.h"

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;

bool IsBookkeeping(const fs::path& path) {
  const std::string name = path.filename();
  return name == ".git" || name == ".cache" || name.starts_with(".onnx-fuse-");
}

bool Matches(const std::string& pattern, const fs::path& model) {
  return std::ranges::any_of(std::array{model, model.filename()}, [&](const fs::path& name) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

absl::Status List(const std::vector<fs::path>& skipped, ModelFolder& folder) {
  for (fs::recursive_directory_iterator it(folder.root), end; it != end; ++it) {
    const fs::path& path = it->path();
    const fs::path name = path.lexically_relative(folder.root);
    std::error_code ignored;
    const auto is_it = [&](const fs::path& other) { return fs::equivalent(path, other, ignored); };
    if (IsBookkeeping(path) || std::ranges::any_of(skipped, is_it)) {
      it.disable_recursion_pending();
    } else if (it->is_directory()) {
      (it->is_symlink() ? folder.links : folder.folders).insert(name);
    } else if (!it->is_regular_file()) {
      return NameFile(path, absl::InvalidArgumentError(it->exists() ? "it is not a regular file"
                                                                    : "it is a link to a missing file"));
    } else if (HasModelName(path)) {
      folder.models.insert(name);
    } else {
      (BelongsToFolder(path, folder.root) ? folder.files : folder.links).insert(name);
    }
  }
  return absl::OkStatus();
}

absl::Status Choose(const std::vector<std::string>& patterns, ModelFolder& folder) {
  ModelFolder::Paths chosen;
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const fs::path& model) { return Matches(pattern, model); };
    if (std::ranges::none_of(folder.models, matches)) {
      const auto text = [](std::string* out, const fs::path& model) { *out += model.string(); };
      return absl::InvalidArgumentError(absl::StrCat("no model matches '", pattern, "'; the models are ",
                                                     absl::StrJoin(folder.models, ", ", text)));
    }
    std::ranges::copy_if(folder.models, std::inserter(chosen, chosen.end()), matches);
  }
  for (const fs::path& model : std::exchange(folder.models, chosen)) {
    if (chosen.contains(model)) continue;
    (BelongsToFolder(folder.root / model, folder.root) ? folder.files : folder.links).insert(model);
  }
  return absl::OkStatus();
}

}  // namespace

ModelFolder::Paths ModelFolder::DataOf(const Paths& names) const {
  Paths data;
  for (const fs::path& name : names) {
    if (!HasModelName(name)) continue;
    for (const fs::path& file : NamedDataFiles(root / name))
      data.insert(file.lexically_relative(root.lexically_normal()));
  }
  return data;
}

absl::StatusOr<ModelFolder> ReadModelFolder(const fs::path& root, const std::vector<std::string>& patterns,
                                            const std::vector<fs::path>& skipped) try {
  ModelFolder folder{root};
  ABSL_RETURN_IF_ERROR(List(skipped, folder));
  if (!patterns.empty() && !folder.models.empty()) {
    ABSL_RETURN_IF_ERROR(NameFile(root, Choose(patterns, folder)));
  }
  ModelFolder::Paths still_read = folder.DataOf(folder.files);
  still_read.merge(folder.DataOf(folder.links));
  for (const fs::path& data : folder.DataOf(folder.models)) {
    if (still_read.contains(data)) continue;
    folder.files.erase(data);
    folder.links.erase(data);
  }
  return folder;
} catch (const fs::filesystem_error& error) {
  return NameFile(error.path1().empty() ? root : error.path1(),
                  absl::InvalidArgumentError(error.code().message()));
}

ModelFolder ReadModelsOnly(const fs::path& root) {
  ModelFolder folder{root};
  for (fs::recursive_directory_iterator it(root, fs::directory_options::skip_permission_denied), end;
       it != end; ++it) {
    if (IsBookkeeping(it->path())) it.disable_recursion_pending();
    if (HasModelName(it->path())) folder.models.insert(it->path().lexically_relative(root));
  }
  return folder;
}

bool HasModelName(const fs::path& path) {
  // macOS writes a hidden companion for each file of an archive.
  return !path.filename().string().starts_with("._") &&
         (absl::EqualsIgnoreCase(path.extension().string(), ".onnx") || IsTextModel(path));
}

}  // namespace onnx_fuse
