#ifndef ONNX_FUSE_PASSES_EXPAND_RUNTIME_FUSIONS_H_
#define ONNX_FUSE_PASSES_EXPAND_RUNTIME_FUSIONS_H_

#include "onnx_fuse/graph.h"

namespace onnx_fuse::expand {

// Takes apart the ops that ONNX Runtime's optimizer makes and the kernels have no translation for. Returns
// whether the node was one.
bool UndoRuntimeFusion(Node& node);

}  // namespace onnx_fuse::expand

#endif  // ONNX_FUSE_PASSES_EXPAND_RUNTIME_FUSIONS_H_
