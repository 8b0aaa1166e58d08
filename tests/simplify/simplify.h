#ifndef ONNX_FUSE_TESTS_SIMPLIFY_SIMPLIFY_H_
#define ONNX_FUSE_TESTS_SIMPLIFY_SIMPLIFY_H_

#include <string_view>

#include "gmock/gmock.h"
#include "tests/support/models.h"

namespace onnx_fuse::testing {

// Optimize for the standard target. Also expects the same bytes from a second try, and from a run on the
// result.
inline FuseResult Simplify(std::string_view text, Trial trial = {}) {
  trial.options.target = Target::kStandard;
  FuseResult result = Optimize(text, trial);
  const std::string bytes = Serialize(*result.model).value();
  for (const std::string& input : {ModelBytes(text, trial.opset), bytes}) {
    const FuseResult again = FuseBytes(input, trial.options).value();
    EXPECT_TRUE(Serialize(*again.model).value() == bytes) << "another run gives " << Ops(again);
  }
  return result;
}

}  // namespace onnx_fuse::testing

#endif  // ONNX_FUSE_TESTS_SIMPLIFY_SIMPLIFY_H_
