#ifndef ONNX_FUSE_SRC_CHECK_UNROUNDED_H_
#define ONNX_FUSE_SRC_CHECK_UNROUNDED_H_

// A candidate that multiplies in bfloat16 errs by enough to hide a fault. If the original gets the same
// rounded weights and the candidate rounds nothing else, the two must agree as float32 models do.

#include <optional>

#include "src/check/subject.h"

namespace onnx_fuse::check {

struct Unrounded {
  Subject original;
  Subject candidate;
};

// Unset unless each of the candidate's bfloat16 weights is one of the original's, in any layout.
std::optional<Unrounded> WithoutRounding(const Subject& original, const Subject& candidate);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_UNROUNDED_H_
