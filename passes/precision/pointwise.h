#ifndef ONNX_FUSE_PASSES_PRECISION_POINTWISE_H_
#define ONNX_FUSE_PASSES_PRECISION_POINTWISE_H_

#include "onnx_fuse/graph.h"
#include "onnx_fuse/options.h"

namespace onnx_fuse {

// Writes each 1×1 convolution that would gain from int8 as a MatMul, whose rows are pixels.
void SpellOutPointwiseConvs(Model& model, const Options& options);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_PRECISION_POINTWISE_H_
