#ifndef ONNX_FUSE_PASSES_FUSE_ATTENTION_H_
#define ONNX_FUSE_PASSES_FUSE_ATTENTION_H_

#include "passes/fuse/candidates.h"

namespace onnx_fuse::fuse {

// Makes a whole of each MatMul → fusible ops with a reduction → MatMul whose scores nothing else reads, with
// the views and scalings of its queries, keys and values, and the Concats of their cache. ONNX's Attention
// gets those too.
void JoinAttention(Candidates& candidates);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_ATTENTION_H_
