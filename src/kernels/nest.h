#ifndef ONNX_FUSE_SRC_KERNELS_NEST_H_
#define ONNX_FUSE_SRC_KERNELS_NEST_H_

#include "src/kernels/grouping.h"
#include "src/kernels/plan.h"

namespace onnx_fuse::kernels {

// Given a nest with one cursor for each access of a group's loop, orders its axes for vector code and
// generates that code.
void CompleteNest(const Loops& loops, const Group& group, size_t member, const Isa& isa, Nest& nest);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_NEST_H_
