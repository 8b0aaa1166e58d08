#ifndef ONNX_FUSE_PASSES_FUSE_RUNTIME_STRENGTHS_H_
#define ONNX_FUSE_PASSES_FUSE_RUNTIME_STRENGTHS_H_

// Half of the cost rule: the nodes that ONNX Runtime merges into a neighbour, which an opaque node would
// prevent.

#include "passes/fuse/candidates.h"

namespace onnx_fuse::fuse {

// Objects to what belongs with a convolution or a quantized op, and to products too narrow for our kernel.
void LeaveToRuntime(Candidates& candidates);

// Objects to the Transposes that the remaining MatMuls take in.
void LeaveOperandsOfProducts(Candidates& candidates);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_RUNTIME_STRENGTHS_H_
