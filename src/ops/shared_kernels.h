#ifndef ONNX_FUSE_SRC_OPS_SHARED_KERNELS_H_
#define ONNX_FUSE_SRC_OPS_SHARED_KERNELS_H_

#include <memory>

#include "src/engine/runtime/kernel.h"

namespace onnx_fuse::ops {

// The layers of a model have the same program and shapes, so they share a kernel and plan only once.
std::shared_ptr<engine::Kernel> SharedKernel(const program::Program& program);

}  // namespace onnx_fuse::ops

#endif  // ONNX_FUSE_SRC_OPS_SHARED_KERNELS_H_
