// The simplifying passes. Each is defined, with its description, in a file of its own.
#ifndef ONNX_FUSE_PASSES_SIMPLIFY_PASSES_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_PASSES_H_

#include "onnx_fuse/pass.h"

namespace onnx_fuse {

Pass InlineFunctions();
Pass LiftConstants();
Pass RemoveDeadCode();
Pass MergeDuplicates();
Pass FoldConstants();
Pass InlineControlFlow();
Pass ForwardSequences();
Pass SimplifyShapes();
Pass RemoveNoOps();
Pass MergeLayouts();
Pass CancelRoundTrips();
Pass FoldPads();
Pass FoldScales();
Pass FormGemms();
Pass FoldIntoWeights();

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_PASSES_H_
