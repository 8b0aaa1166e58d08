#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_LEGALITY_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_LEGALITY_H_

// Which loops may run together. Whether that pays is for profit.h.

#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

// Whether, in every element the access touches, the digit (element / stride) % extent equals the loop's
// position on the axis.
bool IsDigit(const Loop& loop, const Access& access, int axis);

// Splits the loops' axes where that lets them line up.
void AlignAxes(Loops& loops);

// The group with a loop in front, and only those of its axes that the loop can share.
Group Joined(const Loops& loops, const Group& group, int index);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_LEGALITY_H_
