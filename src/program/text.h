#ifndef ONNX_FUSE_SRC_PROGRAM_TEXT_H_
#define ONNX_FUSE_SRC_PROGRAM_TEXT_H_

#include <string>

namespace onnx_fuse::program {

// The shortest text that reads back as the same float, in any locale.
std::string FloatText(float value);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_TEXT_H_
