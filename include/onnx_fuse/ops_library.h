#ifndef ONNX_FUSE_OPS_LIBRARY_H_
#define ONNX_FUSE_OPS_LIBRARY_H_

#include <filesystem>

#include "absl/status/statusor.h"

namespace onnx_fuse {

// The path of libonnx_fuse_ops.so, which runs fused nodes in ONNX Runtime. It is in the lib folder beside the
// folder of the program or library that holds this code.
absl::StatusOr<std::filesystem::path> OpsLibrary();

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_OPS_LIBRARY_H_
