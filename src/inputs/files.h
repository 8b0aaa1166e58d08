#ifndef ONNX_FUSE_SRC_INPUTS_FILES_H_
#define ONNX_FUSE_SRC_INPUTS_FILES_H_

#include <filesystem>
#include <vector>

#include "absl/status/statusor.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {

struct InputFile {
  std::filesystem::path path;
  Feed feed;  // With the model's input names and types. It may lack some inputs.
};

// Reads .npz files, ONNX test_data_set folders, and folders that hold either.
absl::StatusOr<std::vector<InputFile>> ReadInputFiles(const std::vector<std::filesystem::path>& paths,
                                                      const Model& model);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_FILES_H_
