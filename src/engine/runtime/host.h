#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_HOST_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_HOST_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "src/engine/machine/machine.h"
#include "src/engine/machine/threads.h"

namespace onnx_fuse::engine {

// The threads and memory of whoever runs a plan. Tasks may allocate too.
class Host : public Threads {
 public:
  // Throws if there is no memory.
  virtual void* Allocate(size_t bytes) = 0;
  virtual void Free(void* block) = 0;
};

inline char* AlignedToLine(void* memory) {
  return static_cast<char*>(memory) + (-reinterpret_cast<uintptr_t>(memory) & (kCacheLine - 1));
}

// Memory of the host's that starts on a cache line.
class HostMemory {
 public:
  HostMemory() = default;
  HostMemory(Host& host, int64_t bytes) : block_(host.Allocate(bytes + kCacheLine - 1), {&host}) {}

  char* data() const { return AlignedToLine(block_.get()); }

 private:
  struct Release {
    Host* host;
    void operator()(void* block) const { host->Free(block); }
  };
  std::unique_ptr<void, Release> block_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_HOST_H_
