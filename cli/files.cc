#include "cli/files.h"

#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "src/io/staging.h"

namespace onnx_fuse::cli {

namespace fs = std::filesystem;

absl::Status CheckWritable(const fs::path& file, const std::vector<fs::path>& models) {
  const auto failure = [&](std::string_view cause) {
    return absl::InvalidArgumentError(absl::StrCat("cannot write ", file.string(), ": ", cause));
  };
  std::error_code ignored;
  const auto resolved = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  const std::vector<fs::path> missing = MissingFolders(file.parent_path());
  const fs::path nearest = (missing.empty() ? file : missing.front()).parent_path();
  if (access((nearest / ".").c_str(), W_OK) != 0) return failure(std::strerror(errno));
  if (const absl::Status status = CheckReplaceable(file); !status.ok()) return failure(status.message());
  for (const fs::path& model : models) {
    if (resolved(model) == resolved(file)) return failure("it is the model");
  }
  return absl::OkStatus();
}

}  // namespace onnx_fuse::cli
