#ifndef ONNX_FUSE_SRC_CHECK_INTERFACE_H_
#define ONNX_FUSE_SRC_CHECK_INTERFACE_H_

#include <string>
#include <vector>

#include "onnx_fuse/check.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse::check {

// What a caller of the original would find changed in the candidate, other than what `options` asks for.
std::vector<std::string> InterfaceChanges(const Model& original, const Model& candidate,
                                          const CheckOptions& options);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_INTERFACE_H_
