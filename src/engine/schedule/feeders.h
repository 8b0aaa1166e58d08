#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_FEEDERS_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_FEEDERS_H_

// A window reads its neighbours' positions, so the loops that make its input cannot share its tiles. They can
// still feed it: before each tile they compute all that the tile will read, and so some positions twice. That
// pays where the input is large and cheap, as between a 1×1 convolution and a depthwise one.

#include <vector>

#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

// Moves loops from the end of a group into the feeder of a later one, and sets the tiles of both.
void FormFeeders(const Loops& loops, const Tuning& tuning, std::vector<Group>& groups);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_FEEDERS_H_
