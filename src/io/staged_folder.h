#ifndef ONNX_FUSE_SRC_IO_STAGED_FOLDER_H_
#define ONNX_FUSE_SRC_IO_STAGED_FOLDER_H_

#include <filesystem>

#include "absl/status/status.h"
#include "src/io/model_folder.h"
#include "src/io/staging.h"

namespace onnx_fuse {

// The optimized form of a folder, hidden until all of it is ready. `output` may be the input's own folder,
// and must end in a name. Errors name the file.
class StagedFolder {
 public:
  StagedFolder(const ModelFolder& input, const std::filesystem::path& output);

  // Copies all but the chosen models.
  absl::Status CopyTheRest();
  // Where the caller saves each of those.
  std::filesystem::path PathOf(const std::filesystem::path& name) const;

  // A new output appears by one rename. In one that exists, the staged files replace their namesakes, and
  // the data of the replaced models goes. After a failure it is as it was.
  absl::Status Commit();

  bool is_in_place() const { return is_in_place_; }

 private:
  absl::Status Copy(const std::filesystem::path& name);
  absl::Status Link(const std::filesystem::path& name) const;
  absl::Status KeepDataName(const std::filesystem::path& model) const;
  // Whether this file of the output is also one of the input.
  bool MustKeep(const std::filesystem::path& name) const;
  absl::Status Merge();

  const ModelFolder& input_;
  std::filesystem::path output_;
  bool is_in_place_;
  Staging staging_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_STAGED_FOLDER_H_
