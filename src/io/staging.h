#ifndef ONNX_FUSE_SRC_IO_STAGING_H_
#define ONNX_FUSE_SRC_IO_STAGING_H_

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace onnx_fuse {

// Writes files in a hidden folder inside `folder`, then moves them into place together. Until then, and after
// any failure, what was in `folder` is untouched. Errors give the cause, without the path.
class Staging {
 public:
  using Sink = std::function<void(std::string_view)>;

  explicit Staging(std::filesystem::path folder) : folder_(std::move(folder)) {}
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;
  ~Staging();

  absl::Status Write(const std::string& name, const std::function<void(const Sink&)>& produce);
  std::filesystem::path StagedPath(const std::string& name) const { return hidden_ / name; }
  absl::Status Commit();  // In the order written.

 private:
  std::filesystem::path folder_;
  std::filesystem::path hidden_;
  std::vector<std::string> names_;
};

// Replaces one file atomically. The error names it.
absl::Status WriteFile(const std::filesystem::path& file, std::string_view bytes);

// Deletes the files of every Staging in the process, which must exit next: they all stay blocked.
// Waits for a Commit that has begun. Returns whether any has ever succeeded.
bool AbandonStagedFiles();

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_STAGING_H_
