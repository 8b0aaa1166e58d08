#ifndef ONNX_FUSE_SRC_IR_RESIZE_H_
#define ONNX_FUSE_SRC_IR_RESIZE_H_

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Whether the node is a Resize of a fixed size, for which ONNX Runtime infers one result and computes
// another.
bool HasDisputedSize(const Node& node);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_RESIZE_H_
