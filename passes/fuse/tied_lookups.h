#ifndef ONNX_FUSE_PASSES_FUSE_TIED_LOOKUPS_H_
#define ONNX_FUSE_PASSES_FUSE_TIED_LOOKUPS_H_

// A language model often looks its tokens up in the matrix that its last product multiplies by. Both then
// read one packed weight.

#include <optional>

#include "passes/fuse/builder.h"

namespace onnx_fuse::fuse {

// Whether the node is a Gather of whole columns of this packed weight, in a graph that also multiplies by it.
bool LooksUpColumns(const Node& node, const Source& weight);

// The packed weight of a product in the same graph, if the node is such a Gather.
std::optional<Source> TiedWeightOf(const Node& node, const Options& options);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_TIED_LOOKUPS_H_
