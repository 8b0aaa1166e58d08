#ifndef ONNX_FUSE_SRC_KERNELS_TILING_H_
#define ONNX_FUSE_SRC_KERNELS_TILING_H_

#include "src/kernels/grouping.h"

namespace onnx_fuse::kernels {

// Sets the tile size of each shared axis. `cores` sizes the tiles of products.
void ChooseTiles(const Loops& loops, int cores, Group& group);

// If the group is one large reduction with too few results to share among threads, tiles a reduced axis too.
// Each task then needs totals of its own. Returns the most tasks to make, or 0 if nothing changed.
int64_t TileReducedAxis(const Loops& loops, Group& group);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_TILING_H_
