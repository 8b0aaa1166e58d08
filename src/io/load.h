#ifndef ONNX_FUSE_SRC_IO_LOAD_H_
#define ONNX_FUSE_SRC_IO_LOAD_H_

#include <cstdint>
#include <filesystem>
#include <memory>
#include <set>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/fuse.h"
#include "src/ir/proto.h"

namespace onnx_fuse {

// A model as it is in its files. Large and external tensors are parked in `tensors`, as views of those files.
struct ModelFile {
  onnx::ModelProto proto;
  TensorTable tensors;
  std::vector<std::filesystem::path> data_files;
  int64_t bytes = 0;              // Of the model and its data files.
  std::vector<FileStamp> stamps;  // Of the same, the model first.
  bool requires_library = false;  // The file does, and `proto` does not.
};

// Errors give the cause, and leave it to the caller to name the model.
absl::StatusOr<ModelFile> ReadModelFile(const std::filesystem::path& path);
absl::StatusOr<ModelFile> ReadModelBytes(std::string_view bytes);
absl::StatusOr<ModelFile> ReadModelText(std::string_view text);

// The data files that a model names, whether or not they exist. None if the file is not a model.
std::set<std::filesystem::path> NamedDataFiles(const std::filesystem::path& model);

// Reads and imports a .onnx or .onnxtxt file. Errors name it.
absl::StatusOr<std::unique_ptr<Model>> LoadModel(const std::filesystem::path& path);

bool IsTextModel(const std::filesystem::path& path);
absl::Status NameFile(const std::filesystem::path& path, const absl::Status& status);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_LOAD_H_
