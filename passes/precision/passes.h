#ifndef ONNX_FUSE_PASSES_PRECISION_PASSES_H_
#define ONNX_FUSE_PASSES_PRECISION_PASSES_H_

// --precision, as rewrites into standard ops. The function bodies then define the arithmetic, and other
// runtimes get the same model.

#include "onnx_fuse/pass.h"

namespace onnx_fuse {

Pass StoreFloat16();  // Acts only for Precision::kFloat16.
Pass QuantizeInt8();  // Acts only for Precision::kInt8.
Pass QuantizeInt4();  // Acts only for Precision::kInt4. Standard ops cannot say it.

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_PRECISION_PASSES_H_
