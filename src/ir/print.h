#ifndef ONNX_FUSE_SRC_IR_PRINT_H_
#define ONNX_FUSE_SRC_IR_PRINT_H_

#include <string>

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// ONNX's text format, with every number exact. External tensors stay references.
std::string ToText(onnx::ModelProto proto);
// The same, with large tensors left out.
std::string ToText(const Model& model);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_PRINT_H_
