#ifndef ONNX_FUSE_SRC_KERNELS_GROUPING_H_
#define ONNX_FUSE_SRC_KERNELS_GROUPING_H_

// Finds loops that can run together tile by tile, so that what they pass to each other stays in the cache.

#include <vector>

#include "src/kernels/loop.h"

namespace onnx_fuse::kernels {

// An axis that every loop of a group has. Work at one position on it never touches what another position
// writes.
struct SharedAxis {
  int64_t extent;
  std::vector<int> axis_in_loop;
  int64_t tile = 1;
};

struct Group {
  std::vector<int> loops;        // In running order.
  std::vector<SharedAxis> axes;  // Outermost first.
};

// Returns the groups in running order. Splits the loops' axes where that lets them line up.
std::vector<Group> FormGroups(Loops& loops);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_GROUPING_H_
