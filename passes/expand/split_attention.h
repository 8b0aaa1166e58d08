#ifndef ONNX_FUSE_PASSES_EXPAND_SPLIT_ATTENTION_H_
#define ONNX_FUSE_PASSES_EXPAND_SPLIT_ATTENTION_H_

#include "onnx_fuse/graph.h"

namespace onnx_fuse::expand {

// Spells out those of Microsoft's attention ops that cannot become a fused MultiHeadAttention: ONNX Runtime
// does not load one with a cache inside a function. Returns whether the node was one.
bool SpellOutAttention(Node& node);

}  // namespace onnx_fuse::expand

#endif  // ONNX_FUSE_PASSES_EXPAND_SPLIT_ATTENTION_H_
