// Edits that end the main graph with the nodes from within an If, Loop or Scan, so that their tensors can be
// compared. The model's names must be unique, and its nodes sorted.
#ifndef ONNX_FUSE_SRC_CHECK_OPENING_H_
#define ONNX_FUSE_SRC_CHECK_OPENING_H_

#include <string>

#include "src/check/subject.h"

namespace onnx_fuse::check {

Edit OpenBranch(std::string node, bool condition);

// The node runs as many iterations as the new input `counter` says, and the opened body is the next one.
Edit OpenIteration(std::string node, std::string counter);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_OPENING_H_
