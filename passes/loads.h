#ifndef ONNX_FUSE_PASSES_LOADS_H_
#define ONNX_FUSE_PASSES_LOADS_H_

#include "absl/status/status.h"
#include "onnx_fuse/graph.h"
#include "src/io/load.h"
#include "src/runner/runtime.h"

namespace onnx_fuse {

// Fails, with ONNX Runtime's reason, if it loads `original` but not `result`. No weight is read.
absl::Status CheckStillLoads(const runner::Runtime& runtime, const ModelFile& original, const Model& result,
                             bool also_optimized);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_LOADS_H_
