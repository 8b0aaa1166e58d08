#ifndef ONNX_FUSE_TESTS_SIMPLIFY_SIMPLIFY_H_
#define ONNX_FUSE_TESTS_SIMPLIFY_SIMPLIFY_H_

#include <string_view>

#include "gmock/gmock.h"
#include "tests/support/models.h"

namespace onnx_fuse::testing {

// For the standard target.
inline FuseResult Simplify(std::string_view text, Trial trial = {}) {
  trial.options.target = Target::kStandard;
  return OptimizeRepeatably(text, trial);
}

}  // namespace onnx_fuse::testing

#endif  // ONNX_FUSE_TESTS_SIMPLIFY_SIMPLIFY_H_
