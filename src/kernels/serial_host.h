#ifndef ONNX_FUSE_SRC_KERNELS_SERIAL_HOST_H_
#define ONNX_FUSE_SRC_KERNELS_SERIAL_HOST_H_

#include <vector>

#include "src/kernels/run.h"

namespace onnx_fuse::kernels {

// Runs a plan on the calling thread, without ONNX Runtime. The last task goes first, which shows up any task
// that depends on an earlier one.
class SerialHost final : public Host {
 public:
  void ParallelFor(size_t count, void (*task)(void*, size_t), void* context) override {
    while (count > 0) task(context, --count);
  }
  void* Allocate(size_t bytes) override { return blocks_.emplace_back(bytes).data(); }

 private:
  std::vector<std::vector<char>> blocks_;
};

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_SERIAL_HOST_H_
