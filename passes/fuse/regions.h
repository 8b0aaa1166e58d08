#ifndef ONNX_FUSE_PASSES_FUSE_REGIONS_H_
#define ONNX_FUSE_PASSES_FUSE_REGIONS_H_

#include <vector>

#include "passes/fuse/candidates.h"

namespace onnx_fuse::fuse {

// Nodes of one graph, in topological order.
using Region = std::vector<Node*>;

// Groups the candidates that meet no objection, in near-linear time. Making each region one node leaves the
// graph without cycles.
std::vector<Region> PlanRegions(Candidates& candidates);

// Or a convolution.
bool HasProduct(const Region& region);
// Whether its program will hold images channels-last.
bool HasImageOp(const Region& region);

// The values that the region makes and something else reads, in the order they are made.
std::vector<Value*> OutputsOf(const Region& region);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_REGIONS_H_
