#ifndef ONNX_FUSE_SRC_ENGINE_RECURRENT_TEAM_H_
#define ONNX_FUSE_SRC_ENGINE_RECURRENT_TEAM_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <thread>

#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

// Threads that go through many short stages together. Each keeps to its own part of a stage, whose data then
// stays in its cache, and does the parts of those that have not come. So any one of them would finish alone.
class Team {
 public:
  static constexpr int kMostParts = 8;

  // Calls work(stage, part) for its share. No part of a stage starts before all parts of the last have ended.
  template <typename Work>
  void Join(int own, int parts, int64_t stages, Work work) {
    members_[own].has_come = true;
    for (int64_t stage = done_ / parts; stage < stages; ++stage) {
      for (int i = 0; i < parts; ++i) {
        const int part = (own + i) % parts;
        int64_t expected = stage;
        if ((i > 0 && members_[part].has_come) ||
            !next_stage_[part].value.compare_exchange_strong(expected, stage + 1))
          continue;
        work(stage, part);
        ++done_;
      }
      // A wait is over within microseconds, unless the other thread has lost its core.
      constexpr int kSpins = 1 << 14;
      for (int spins = 0; done_ < (stage + 1) * parts; ++spins) {
        if (spins >= kSpins) std::this_thread::yield();
      }
    }
  }

 private:
  struct Member {
    std::atomic<bool> has_come = false;
  };
  struct alignas(kCacheLine) Counter {
    std::atomic<int64_t> value = 0;
  };

  std::array<Member, kMostParts> members_;
  std::array<Counter, kMostParts> next_stage_;
  alignas(kCacheLine) std::atomic<int64_t> done_ = 0;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RECURRENT_TEAM_H_
