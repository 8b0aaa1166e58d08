#ifndef ONNX_FUSE_PASSES_SIMPLIFY_FUNCTIONS_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_FUNCTIONS_H_

#include "absl/status/status.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Replaces calls of the model's local functions with their bodies, and drops the functions.
// With `keep_kernels`, calls stay where a runtime may have a kernel of that name.
absl::Status InlineLocalFunctions(Model& model, bool keep_kernels);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_FUNCTIONS_H_
