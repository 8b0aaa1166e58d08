// Where a saved model's weights go. At every moment the model in the output's place has its own data, and no
// data file is replaced or removed unless it belongs to that model alone.
#ifndef ONNX_FUSE_SRC_IO_DATA_FILES_H_
#define ONNX_FUSE_SRC_IO_DATA_FILES_H_

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "src/io/staging.h"
#include "src/ir/proto.h"

namespace onnx_fuse {

// MODEL.data, MODEL.1.data and so on.
std::string DataFileName(const std::string& model, int number);

// Makes processes take turns at committing to one folder.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int fd_;
};

// Stages the model as it is with its weights in the file `data`, and returns its staged name.
using ModelStager = std::function<absl::StatusOr<std::string>(const std::string& data)>;

// Commits a model and its data, which is staged as DataFileName(output, 0). Needs a FolderLock.
// The `spared` files stay, even if the model that is replaced names them.
absl::Status CommitWithData(Staging& staging, const std::filesystem::path& output,
                            const std::vector<std::filesystem::path>& spared, const ModelStager& stage_model);

// Renames the one data file of a model that nobody else reads yet.
absl::Status RenameDataFile(const std::filesystem::path& model, const std::string& from,
                            const std::string& to);

// Points all external tensors at the file `data`.
void SetDataFile(onnx::ModelProto& proto, const std::string& data);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_DATA_FILES_H_
