// Every pass, in the order they run.
#include "onnx_fuse/pass.h"
#include "passes/expand/passes.h"
#include "passes/fuse/passes.h"
#include "passes/precision/passes.h"
#include "passes/simplify/passes.h"

namespace onnx_fuse {

Pipeline DefaultPipeline() {
  const Stage unpack = {{InlineFunctions(), LiftConstants()}};
  const Stage simplify = {{// These come first, so that nothing dead is folded, and nothing twice.
                           RemoveDeadCode(), RemoveNoOps(), MergeDuplicates(),
                           // The rest read the shapes that this infers.
                           FoldConstants(), RemoveNoOps(), InlineControlFlow(), ForwardSequences(),
                           SimplifyShapes(), MergeLayouts(), CancelRoundTrips(), FoldPads(), FoldScales(),
                           FormGemms(), FoldIntoWeights(), SplitAttention(), ExpandToStandardOps()},
                          /*repeat=*/true};
  // Last, because a fused node is opaque to the passes above. Fusing may bring leftovers side by side.
  const Stage fuse = {.passes = {UseStandardOps(), FuseRegions()}, .repeat = true};
  // Weights are tied first, so that they are narrowed once.
  const Stage narrow = {{TieWeights(), StoreFloat16(), QuantizeInt8(), QuantizeInt4(), RoundOperands()}};
  return {unpack, simplify, narrow, fuse};
}

}  // namespace onnx_fuse
