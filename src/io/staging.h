#ifndef ONNX_FUSE_SRC_IO_STAGING_H_
#define ONNX_FUSE_SRC_IO_STAGING_H_

#include <filesystem>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace onnx_fuse {

// Writes files in a hidden folder inside `folder`, and syncs them. One rename then commits. Until then, and
// after any failure, what was in `folder` is untouched. A missing `folder` is made, and goes again if nothing
// is committed. Errors give the cause, without the path.
class Staging {
 public:
  using Sink = std::function<void(std::string_view)>;
  struct Move {
    std::string staged;
    std::string target;  // The staged file takes its permissions, if it exists.
  };

  explicit Staging(const std::filesystem::path& folder) : folder_(folder.empty() ? "." : folder) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  absl::Status MakeFolder(const std::filesystem::path& name);
  absl::Status Write(const std::string& name, const std::function<void(const Sink&)>& produce);
  std::filesystem::path StagedPath(const std::string& name) const { return hidden_ / name; }

  // `companion` moves first, and is taken back if `file` cannot. Nothing may depend on its target.
  absl::Status Commit(const Move& file, const std::optional<Move>& companion = std::nullopt);

 private:
  absl::Status MoveOut(const Move& move);

  std::filesystem::path folder_;
  std::filesystem::path hidden_;
};

// `folder` and those of its parents that do not exist, outermost first.
std::vector<std::filesystem::path> MissingFolders(std::filesystem::path folder);

// Orders the renames in it on the disk.
void SyncFolder(const std::filesystem::path& folder);

// Fails unless `file` is absent, a regular file, or an ordinary link to one.
absl::Status CheckReplaceable(const std::filesystem::path& file);

// Replaces one file atomically. The error names it.
absl::Status WriteFile(const std::filesystem::path& file, std::string_view bytes);

// AbandonStagedFiles waits while this is held.
std::unique_lock<std::recursive_mutex> PutOffAbandoning();

// For an output that was put in place otherwise than by Staging::Commit.
void NoteCommitted(const std::filesystem::path& output);

// Deletes the files of every Staging in the process, which must exit next: they all stay blocked.
// Returns whether a Commit to `file` has succeeded.
bool AbandonStagedFiles(const std::filesystem::path& file);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_STAGING_H_
