#ifndef ONNX_FUSE_PASSES_SIMPLIFY_DUPLICATES_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_DUPLICATES_H_

#include <vector>

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Reads these initializers of one graph in full, and replaces each with the first that equals it.
void MergeEqualWeights(const std::vector<Value*>& weights);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_DUPLICATES_H_
