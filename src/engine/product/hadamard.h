#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_HADAMARD_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_HADAMARD_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For `hadamard`: a product with Sylvester's matrix of ±1, in additions alone.
RoutineLoop HadamardLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_HADAMARD_H_
