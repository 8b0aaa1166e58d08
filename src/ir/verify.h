#ifndef ONNX_FUSE_SRC_IR_VERIFY_H_
#define ONNX_FUSE_SRC_IR_VERIFY_H_

#include "absl/status/status.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Checks that the graphs have no cycle, that each value is defined where it is read, and that use lists
// agree.
absl::Status Verify(const Model& model);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_VERIFY_H_
