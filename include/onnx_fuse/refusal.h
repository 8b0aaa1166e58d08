#ifndef ONNX_FUSE_REFUSAL_H_
#define ONNX_FUSE_REFUSAL_H_

#include <string>

namespace onnx_fuse {

// Why a node stayed outside every fused region.
struct Refusal {
  std::string node;    // Its name in the output model.
  std::string reason;  // A stable identifier, such as "unsupported-type".
  std::string detail;  // One sentence for people.
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_REFUSAL_H_
