#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_MATMUL_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_MATMUL_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For `matmul` and `matmul_bf16`.
RoutineLoop MatMulLoop(const Request& request);

// For `matmul_packed`.
RoutineLoop PackedMatMulLoop(const Request& request);

// For `matmul_integer`.
RoutineLoop IntegerMatMulLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_MATMUL_H_
