#ifndef ONNX_FUSE_RUNTIME_OPTIONS_H_
#define ONNX_FUSE_RUNTIME_OPTIONS_H_

#include <filesystem>
#include <vector>

namespace onnx_fuse {

// The ONNX Runtime that checks and benchmarks run on.
struct RuntimeOptions {
  // A libonnxruntime.so of 1.18 or newer, a folder that holds one, or "bundled". By default it is what the
  // environment variable ONNX_FUSE_RUNTIME says, or else the bundled one.
  std::filesystem::path library;
  std::vector<std::filesystem::path> custom_ops;  // Libraries of the model's own operators.
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_RUNTIME_OPTIONS_H_
