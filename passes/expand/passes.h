#ifndef ONNX_FUSE_PASSES_EXPAND_PASSES_H_
#define ONNX_FUSE_PASSES_EXPAND_PASSES_H_

#include "onnx_fuse/pass.h"

namespace onnx_fuse {

// Older opsets lack Range and Round, and take most sizes as attributes.
inline constexpr int kOldestOpsetToExpand = 11;

Pass SplitAttention();
Pass ExpandToStandardOps();  // For Target::kFused, it takes apart only what the kernels do not take whole.

// Whether a fused node has lost its function, as in a model that ONNX Runtime has saved.
bool HasBodilessNodes(const Model& model);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_EXPAND_PASSES_H_
