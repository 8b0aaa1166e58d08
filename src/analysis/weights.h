// The nodes that a lower precision may change, and their work.
#ifndef ONNX_FUSE_SRC_ANALYSIS_WEIGHTS_H_
#define ONNX_FUSE_SRC_ANALYSIS_WEIGHTS_H_

#include <cstdint>
#include <functional>
#include <string_view>

#include "onnx_fuse/graph.h"

namespace onnx_fuse::analysis {

bool MayHaveWeight(const Node& node);

// The constant float matrix, filter or table that the node reads, itself or through views. Null if it has
// none.
const Tensor* WeightOf(const Node& node);

// Those of a product or a convolution, and 0 for any other node. `size_of` gives the symbolic sizes.
double Multiplications(const Node& node, const std::function<int64_t(std::string_view)>& size_of);

}  // namespace onnx_fuse::analysis

#endif  // ONNX_FUSE_SRC_ANALYSIS_WEIGHTS_H_
