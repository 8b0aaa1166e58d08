#ifndef ONNX_FUSE_PASSES_FUSE_ROUND_OPERANDS_H_
#define ONNX_FUSE_PASSES_FUSE_ROUND_OPERANDS_H_

#include "onnx_fuse/graph.h"

namespace onnx_fuse::fuse {

// Whether the node is a Cast from bfloat16 that only feeds products with constant weights. It belongs with
// them.
bool WidensOperand(const Node& node);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_ROUND_OPERANDS_H_
