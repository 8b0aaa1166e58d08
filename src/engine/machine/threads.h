#ifndef ONNX_FUSE_SRC_ENGINE_MACHINE_THREADS_H_
#define ONNX_FUSE_SRC_ENGINE_MACHINE_THREADS_H_

#include <cstddef>

namespace onnx_fuse::engine {

class Threads {
 public:
  virtual ~Threads() = default;
  // Calls task(context, i) for each i below count, and returns when all are done. They may run one after
  // another.
  virtual void ParallelFor(size_t count, void (*task)(void*, size_t), void* context) = 0;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_MACHINE_THREADS_H_
