#ifndef ONNX_FUSE_SRC_ENGINE_MACHINE_PREFETCHER_H_
#define ONNX_FUSE_SRC_ENGINE_MACHINE_PREFETCHER_H_

#include <array>
#include <cstdint>

#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

// Fetches the next tile's memory a few lines at a time while this tile computes. The hardware's prefetcher
// idles whenever a loop works in the cache, and so leaves memory time and compute time to add up.
class Prefetcher {
 public:
  static constexpr int kMostRanges = 6;

  // `count` runs of `bytes` each, `stride` apart.
  struct Runs {
    int64_t bytes;
    int64_t count;
    int64_t stride;
  };

  void Clear() { next_ = end_ = size_ = 0; }
  void Add(const char* start, const Runs& runs) {
    ranges_[size_++] = {reinterpret_cast<uintptr_t>(start), runs};
  }

  void Fetch(int lines) {
    uintptr_t next = next_;
    for (; lines > 0; --lines, next += kCacheLine) {
      if (next >= end_) {
        if (size_ == 0) break;
        next = NextRun();
      }
      __builtin_prefetch(reinterpret_cast<const void*>(next), 0, 2);  // NOLINT(performance-no-int-to-ptr)
    }
    next_ = next;
  }

 private:
  struct Range {
    uintptr_t start;
    Runs runs;
  };

  uintptr_t NextRun() {
    auto& [start, runs] = ranges_[size_ - 1];
    const uintptr_t first = start & -kCacheLine;
    end_ = start + runs.bytes;
    start += runs.stride;
    if (--runs.count == 0) --size_;
    return first;
  }

  uintptr_t next_ = 0;
  uintptr_t end_ = 0;
  int size_ = 0;
  std::array<Range, kMostRanges> ranges_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_MACHINE_PREFETCHER_H_
