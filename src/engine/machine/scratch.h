#ifndef ONNX_FUSE_SRC_ENGINE_MACHINE_SCRATCH_H_
#define ONNX_FUSE_SRC_ENGINE_MACHINE_SCRATCH_H_

#include <cstdint>

#include "src/engine/machine/integer.h"
#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

// Cuts arrays out of a block of memory, each on a cache line. Without a block it only counts, so that the
// code that lays memory out also says how much it needs.
class Scratch {
 public:
  explicit Scratch(char* block = nullptr) : block_(block) {}

  template <typename T>
  T* Take(int64_t count) {
    T* const start = block_ == nullptr ? nullptr : reinterpret_cast<T*>(block_ + used_);
    used_ +=
        RoundUp(count * static_cast<int64_t>(sizeof(T)), kCacheLine);  // NOLINT(bugprone-sizeof-expression)
    return start;
  }

  int64_t used() const { return used_; }

 private:
  char* block_;
  int64_t used_ = 0;
};

// The bytes that `Memory(scratch, arguments...)` takes.
template <typename Memory, typename... Arguments>
int64_t BytesOf(const Arguments&... arguments) {
  Scratch counting;
  [[maybe_unused]] const Memory memory(counting, arguments...);
  return counting.used();
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_MACHINE_SCRATCH_H_
