#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_SERIAL_HOST_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_SERIAL_HOST_H_

#include "src/engine/runtime/host.h"

namespace onnx_fuse::engine {

// Runs a plan on the calling thread, without ONNX Runtime. The last task goes first, which shows up any task
// that depends on an earlier one.
class SerialHost : public Host {
 public:
  void ParallelFor(size_t count, void (*task)(void*, size_t), void* context) override {
    while (count > 0) task(context, --count);
  }
  void* Allocate(size_t bytes) override { return operator new(bytes); }
  void Free(void* block) override { operator delete(block); }
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_SERIAL_HOST_H_
