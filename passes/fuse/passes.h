#ifndef ONNX_FUSE_PASSES_FUSE_PASSES_H_
#define ONNX_FUSE_PASSES_FUSE_PASSES_H_

#include "onnx_fuse/pass.h"

namespace onnx_fuse {

Pass UseStandardOps();  // Acts only for Target::kStandard.
Pass TieWeights();
Pass RoundOperands();  // Acts only for Precision::kBfloat16.
Pass FuseRegions();    // Acts only for Target::kFused.

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_FUSE_PASSES_H_
