#ifndef ONNX_FUSE_PASSES_FUSE_GAIN_H_
#define ONNX_FUSE_PASSES_FUSE_GAIN_H_

// The other half of the cost rule: whether a region is faster as one node.

#include "passes/fuse/regions.h"

namespace onnx_fuse::fuse {

Objection ObjectToCost(const Region& region);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_GAIN_H_
