#ifndef ONNX_FUSE_SRC_KERNELS_RUN_H_
#define ONNX_FUSE_SRC_KERNELS_RUN_H_

#include <cstddef>
#include <span>

#include "src/kernels/plan.h"

namespace onnx_fuse::kernels {

// The threads and memory of whoever runs a plan.
class Host {
 public:
  virtual ~Host() = default;
  // Calls task(context, i) for each i below count, and returns when all are done.
  virtual void ParallelFor(size_t count, void (*task)(void*, size_t), void* context) = 0;
  // Memory that stays valid for the Host's lifetime. Throws if there is none.
  virtual void* Allocate(size_t bytes) = 0;
};

// The buffers have the shapes that the plan was made for. An output may be the same memory as an input.
// Throws program::Error for an index that is out of range.
void Run(const Plan& plan, std::span<const void* const> inputs, std::span<void* const> outputs, Host& host);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_RUN_H_
