#include "src/io/links.h"

#include <algorithm>

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;

// Empty if it cannot be told.
fs::path Resolved(const fs::path& path) {
  std::error_code ignored;
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

bool StartsWith(const fs::path& path, const fs::path& root) {
  return !root.empty() && std::ranges::mismatch(root, path).in1 == root.end();
}

}  // namespace

bool LiesIn(const fs::path& path, const fs::path& folder) {
  return StartsWith(Resolved(path), Resolved(folder));
}

bool BelongsToFolder(const fs::path& path, const fs::path& folder) {
  for (fs::path outer = Resolved(folder); outer.has_relative_path(); outer = outer.parent_path()) {
    // Not resolved, since `blobs` could itself be a link to anywhere.
    if (outer.filename() == "snapshots" && StartsWith(Resolved(path), outer.parent_path() / "blobs"))
      return true;
  }
  return LiesIn(path, folder);
}

}  // namespace onnx_fuse
