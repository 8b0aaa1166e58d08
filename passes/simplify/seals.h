// A fused node says what it computes twice: in its program and in its function's body. The model lists a
// checksum of each pair that was made together, which shows where one of the two was edited later.
#ifndef ONNX_FUSE_PASSES_SIMPLIFY_SEALS_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_SEALS_H_

#include "absl/container/flat_hash_set.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

void Seal(const Node& fused);
void DropSeals(Model& model);

// None if the model has no seals.
absl::flat_hash_set<const Node*> EditedFusedNodes(const Model& model);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_SEALS_H_
