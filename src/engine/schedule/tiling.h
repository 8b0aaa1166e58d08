#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_TILING_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_TILING_H_

#include "src/engine/machine/tuning.h"
#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

// Sets the tile size of each shared axis.
void ChooseTiles(const Loops& loops, const Tuning& tuning, Group& group);

// If the group is one large reduction with too few results to share among threads, tiles a reduced axis too.
// Each task then needs totals of its own. Returns the most tasks to make, or 0 if nothing changed.
int64_t TileReducedAxis(const Loops& loops, const Tuning& tuning, Group& group);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_TILING_H_
