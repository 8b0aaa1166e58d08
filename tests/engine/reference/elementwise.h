#ifndef ONNX_FUSE_TESTS_ENGINE_REFERENCE_ELEMENTWISE_H_
#define ONNX_FUSE_TESTS_ENGINE_REFERENCE_ELEMENTWISE_H_

// Each elementwise op in double precision, with the error that docs/numerics.md allows its kernel.

#include "src/program/ops.h"

namespace onnx_fuse::engine::reference {

struct Bound {
  double (*exact)(double x, double a, double b);
  double ulps = 0;
  double absolute = 0;  // Allowed instead, where that is more.
};

// Throws for an op that has none.
const Bound& BoundOf(program::Op op);

}  // namespace onnx_fuse::engine::reference

#endif  // ONNX_FUSE_TESTS_ENGINE_REFERENCE_ELEMENTWISE_H_
