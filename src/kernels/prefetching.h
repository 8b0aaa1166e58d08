#ifndef ONNX_FUSE_SRC_KERNELS_PREFETCHING_H_
#define ONNX_FUSE_SRC_KERNELS_PREFETCHING_H_

#include "src/kernels/grouping.h"
#include "src/kernels/plan.h"

namespace onnx_fuse::kernels {

// Lists the memory that each tile of the phase brings in, and spreads its fetching over the phase's nests.
void PlanPrefetching(const Loops& loops, const Group& group, int lanes, Phase& phase);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_PREFETCHING_H_
