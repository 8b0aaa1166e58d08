#ifndef ONNX_FUSE_SRC_IO_INSTALLATION_H_
#define ONNX_FUSE_SRC_IO_INSTALLATION_H_

#include <filesystem>

namespace onnx_fuse {

// The folder that holds bin/ and lib/.
std::filesystem::path InstallationRoot();

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_INSTALLATION_H_
