#ifndef ONNX_FUSE_CLI_FILES_H_
#define ONNX_FUSE_CLI_FILES_H_

#include <filesystem>
#include <vector>

#include "absl/status/status.h"

namespace onnx_fuse::cli {

// Fails if `file` is not a regular file or is one of the `models`, or if its folder cannot be made or written
// to.
absl::Status CheckWritable(const std::filesystem::path& file,
                           const std::vector<std::filesystem::path>& models);

}  // namespace onnx_fuse::cli

#endif  // ONNX_FUSE_CLI_FILES_H_
