#ifndef ONNX_FUSE_SRC_PROGRAM_BODILESS_NAME_H_
#define ONNX_FUSE_SRC_PROGRAM_BODILESS_NAME_H_

namespace onnx_fuse::program {

// An op name that the library registers and no function has. Without the library, ONNX Runtime refuses the
// model and prints this name.
inline constexpr char kBodilessOpName[] = "ThisModelNeedsTheOnnxFuseOpsLibrary";

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_BODILESS_NAME_H_
