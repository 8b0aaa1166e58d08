#ifndef ONNX_FUSE_SRC_IR_FUSED_NAMES_H_
#define ONNX_FUSE_SRC_IR_FUSED_NAMES_H_

#include <string_view>

namespace onnx_fuse {

// In a saved node's metadata_props: the nodes that it stands for, with commas between them. A comma or
// backslash in a name has a backslash before it.
inline constexpr std::string_view kFusedNamesKey = "fused_names";

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_FUSED_NAMES_H_
