#ifndef ONNX_FUSE_SRC_IO_MAPPED_FILE_H_
#define ONNX_FUSE_SRC_IO_MAPPED_FILE_H_

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"

namespace onnx_fuse {

struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> mapping;  // Null for an empty file.
};

// Maps a regular file for reading. The error gives the cause, without the path.
absl::StatusOr<MappedFile> MapFile(const std::filesystem::path& path);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_MAPPED_FILE_H_
