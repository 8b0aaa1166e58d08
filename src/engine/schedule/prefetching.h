#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_PREFETCHING_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_PREFETCHING_H_

#include "src/engine/machine/tuning.h"
#include "src/engine/plan/plan.h"
#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

// Lists the memory that each tile of the phase brings in, and spreads its fetching over the phase's nests.
void PlanPrefetching(const Loops& loops, const Group& group, const Tuning& tuning, int lanes, Phase& phase);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_PREFETCHING_H_
