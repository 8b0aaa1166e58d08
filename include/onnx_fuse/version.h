#ifndef ONNX_FUSE_INCLUDE_ONNX_FUSE_VERSION_H_
#define ONNX_FUSE_INCLUDE_ONNX_FUSE_VERSION_H_

namespace onnx_fuse {

// The build and the packages read it from here.
inline constexpr char kVersion[] = "0.3.0";

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_INCLUDE_ONNX_FUSE_VERSION_H_
