// One budget for all that the passes add to a model's constants.
#ifndef ONNX_FUSE_PASSES_SIMPLIFY_GROWTH_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_GROWTH_H_

#include <cstdint>

#include "onnx_fuse/pass.h"

namespace onnx_fuse {

// Counts the constants as they are now, so that those which have gone since make room again.
void RecountGrowth(Model& model, PassContext& context);

// Takes the bytes from the budget, if it has them. If not, the model's metadata notes what is left, so that a
// run on the output does not start afresh and grow it further.
bool Afford(Model& model, PassContext& context, int64_t bytes);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_GROWTH_H_
