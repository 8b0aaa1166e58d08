#ifndef ONNX_FUSE_SRC_IO_MAPPED_FILE_H_
#define ONNX_FUSE_SRC_IO_MAPPED_FILE_H_

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "onnx_fuse/fuse.h"

namespace onnx_fuse {

struct MappedFile {
  std::string_view bytes;
  std::shared_ptr<const void> mapping;  // Null for an empty file.
  FileStamp stamp;
};

// Maps a regular file for reading. The error gives the cause, without the path.
absl::StatusOr<MappedFile> MapFile(const std::filesystem::path& path);

// Whether the name no longer leads to the file as it was.
bool HasChanged(const FileStamp& stamp);
// Fails if one of the files was written to, which its mapping shows. One that was only replaced or deleted
// still maps as it was. The error names the file.
absl::Status CheckNotRewritten(std::span<const FileStamp> stamps);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_MAPPED_FILE_H_
