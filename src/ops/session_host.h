#ifndef ONNX_FUSE_SRC_OPS_SESSION_HOST_H_
#define ONNX_FUSE_SRC_OPS_SESSION_HOST_H_

#include <atomic>

#include "onnxruntime_c_api.h"
#include "src/engine/runtime/host.h"

namespace onnx_fuse::ops {

// Throws program::Error with a failed status's message.
void ThrowIfFailed(const OrtApi& api, OrtStatus* status);

// A session's threads and allocator, for one run of a node.
class SessionHost final : public engine::Host {
 public:
  // ONNX Runtime does not tell how many threads it has, so `most_threads` is raised to the most that are seen
  // working on one loop.
  SessionHost(const OrtApi& api, OrtKernelContext* context, OrtAllocator* allocator,
              std::atomic<int>& most_threads)
      : api_(api), context_(context), allocator_(allocator), most_threads_(most_threads) {}

  void ParallelFor(size_t count, void (*task)(void*, size_t), void* context) override;
  void* Allocate(size_t bytes) override;
  void Free(void* block) override { allocator_->Free(allocator_, block); }

 private:
  const OrtApi& api_;
  OrtKernelContext* context_;
  OrtAllocator* allocator_;
  std::atomic<int>& most_threads_;
};

}  // namespace onnx_fuse::ops

#endif  // ONNX_FUSE_SRC_OPS_SESSION_HOST_H_
