#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_GROUPING_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_GROUPING_H_

#include <vector>

#include "src/engine/machine/tuning.h"
#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

// Returns the groups in running order. Splits the loops' axes where that lets them line up.
std::vector<Group> FormGroups(Loops& loops, const Tuning& tuning);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_GROUPING_H_
