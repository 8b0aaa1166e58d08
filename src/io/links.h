// A downloaded model must not be able to copy other files into an output through a symbolic link.
#ifndef ONNX_FUSE_SRC_IO_LINKS_H_
#define ONNX_FUSE_SRC_IO_LINKS_H_

#include <filesystem>

namespace onnx_fuse {

// Whether `path` is `folder` or lies within it, once all links are followed. Neither has to exist.
bool LiesIn(const std::filesystem::path& path, const std::filesystem::path& folder);

// The same, but a Hugging Face snapshot also owns the blobs beside it.
bool BelongsToFolder(const std::filesystem::path& path, const std::filesystem::path& folder);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_LINKS_H_
