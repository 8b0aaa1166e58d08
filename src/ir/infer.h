#ifndef ONNX_FUSE_SRC_IR_INFER_H_
#define ONNX_FUSE_SRC_IR_INFER_H_

#include "absl/status/status.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Older opsets broadcast differently and spell many operands otherwise. No pass runs on them.
inline constexpr int kOldestOpset = 7;

// Sets the types of a node's outputs, and of all values in its subgraphs, from those of its inputs.
// It never fails: what cannot be inferred is unknown.
void InferNode(Node& node);
void InferGraph(const Graph& graph);
// Makes the inputs' sizes equal where size_meetings.h finds that they are. Inference must follow.
void UnifyInputSizes(const Model& model);

// The opset in which the operator last changed, or 0 if ONNX does not define it.
int SinceVersion(const Node& node);

// Whether the node has the operands and attributes that ONNX defines. Other operators pass.
absl::Status CheckSchema(const Node& node);

// False for an operator of another domain that has no rule here.
bool IsUnderstood(const Node& node);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_INFER_H_
