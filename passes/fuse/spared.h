#ifndef ONNX_FUSE_PASSES_FUSE_SPARED_H_
#define ONNX_FUSE_PASSES_FUSE_SPARED_H_

// --keep-float: the nodes that --precision leaves alone.

#include "absl/status/status.h"
#include "onnx_fuse/graph.h"
#include "onnx_fuse/options.h"

namespace onnx_fuse::fuse {

// float32 if a pattern matches the node's name, or that of an original node that it stands for.
Precision PrecisionOf(const Node& node, const Options& options);

// Fails for a pattern that matches no node of the model.
absl::Status CheckKeptNodes(const Model& model, const Options& options);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_SPARED_H_
