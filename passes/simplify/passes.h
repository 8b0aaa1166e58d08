// The simplifying passes. Each is defined, with its description, in a file of its own.
#ifndef ONNX_FUSE_PASSES_SIMPLIFY_PASSES_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_PASSES_H_

#include "onnx_fuse/pass.h"

namespace onnx_fuse {

Pass LiftConstants();
Pass RemoveDeadCode();

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_PASSES_H_
