// The changes between opsets that ONNX's converter leaves out or gets wrong.
#ifndef ONNX_FUSE_PASSES_OPSET_CHANGES_H_
#define ONNX_FUSE_PASSES_OPSET_CHANGES_H_

#include "absl/status/status.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

struct OpsetChange {
  int from;
  int to;

  bool RisesTo(int opset) const { return from < opset && opset <= to; }
  bool FallsBelow(int opset) const { return to < opset && opset <= from; }
};

// Fails if the node would mean something else afterwards.
absl::Status CheckConvertible(const Node& node, OpsetChange change);

// Whether the converter must not see the node.
bool IsConvertedHere(const Node& node, OpsetChange change);

// For each node of the converter's result. Gives it its old meaning back.
absl::Status RestoreMeaning(Node& node, OpsetChange change);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_OPSET_CHANGES_H_
