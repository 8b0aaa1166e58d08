#include "src/ops/session_host.h"

#include <utility>

#include "src/program/program.h"

namespace onnx_fuse::ops {

void ThrowIfFailed(const OrtApi& api, OrtStatus* status) {
  if (status == nullptr) return;
  const std::unique_ptr<OrtStatus, void (*)(OrtStatus*)> owned(status, api.ReleaseStatus);
  throw program::Error(api.GetErrorMessage(status));
}

void SessionHost::ParallelFor(size_t count, void (*task)(void*, size_t), void* context) {
  static std::atomic<uint64_t> loops_begun = 0;
  struct CountedLoop {
    void (*task)(void*, size_t);
    void* context;
    uint64_t number;
    std::atomic<int> threads;
  } loop{task, context, loops_begun.fetch_add(1, std::memory_order_relaxed) + 1, 0};
  const auto counted = [](void* shared, size_t index) {
    auto& ours = *static_cast<CountedLoop*>(shared);
    thread_local uint64_t last_loop = 0;
    if (std::exchange(last_loop, ours.number) != ours.number)
      ours.threads.fetch_add(1, std::memory_order_relaxed);
    ours.task(ours.context, index);
  };
  ThrowIfFailed(api_, api_.KernelContext_ParallelFor(context_, counted, count, 0, &loop));
  // A loop with a task for each thread that came shows only that there are at least so many.
  const int seen = loop.threads;
  if (seen > most_threads_ && (most_threads_ > 0 || seen < static_cast<int>(count))) most_threads_ = seen;
}

void* SessionHost::Allocate(size_t bytes) {
  void* block = nullptr;
  ThrowIfFailed(api_, api_.AllocatorAlloc(allocator_, bytes, &block));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

}  // namespace onnx_fuse::ops
