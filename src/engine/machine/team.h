#ifndef ONNX_FUSE_SRC_ENGINE_MACHINE_TEAM_H_
#define ONNX_FUSE_SRC_ENGINE_MACHINE_TEAM_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <thread>

#include "hwy/cache_control.h"
#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

// Threads that go through many short stages together, which is quicker than waking them for each. A stage's
// tasks are cut into shares. A thread keeps to the same share of every stage, whose data then stays in its
// cache, and afterwards helps with the others. It waits only for tasks that are running, so any one thread
// would finish alone.
class Team {
 public:
  // A thread that has finished looks at every share, so many threads split one.
  static constexpr int kMostShares = 8;
  static constexpr int64_t kMostTasks = UINT16_MAX;

  // `Work` has, for stages below `stages`:
  //   Tasks(stage)      at least 1
  //   Run(stage, task)  must not throw
  //   End(stage)        called once, after all tasks of the stage and before any other. Returns the next
  //   stage
  template <typename Work>
  void Join(int own, int shares, int64_t stages, Work& work) {
    for (int64_t stage = open_.load(std::memory_order_acquire); stage < stages; stage = WaitToPass(stage)) {
      const int64_t tasks = work.Tasks(stage);
      int64_t done = 0;
      for (int i = 0; i < shares; ++i) {
        const int share = (own + i) % shares;
        const int64_t first = tasks * share / shares;
        const int64_t size = tasks * (share + 1) / shares - first;
        for (; const std::optional<int64_t> task = shares_[share].Claim(stage, size, i == 0); ++done)
          work.Run(stage, first + *task);
      }
      if (done == 0 || (done < tasks && done_.fetch_add(done, std::memory_order_acq_rel) + done < tasks))
        continue;
      done_.store(0, std::memory_order_relaxed);
      open_.store(work.End(stage), std::memory_order_release);
    }
  }

 private:
  // Its owner takes tasks from the front, and helpers from the back.
  class alignas(kCacheLine) Share {
   public:
    std::optional<int64_t> Claim(int64_t stage, int64_t size, bool is_owner) {
      Taken seen = taken_.load(std::memory_order_relaxed);
      while (seen.stage <= stage) {
        Taken next = seen.stage == stage ? seen : Taken{static_cast<uint32_t>(stage)};
        if (next.front + next.back == size) break;
        const int64_t task = is_owner ? next.front++ : size - ++next.back;
        if (taken_.compare_exchange_weak(seen, next, std::memory_order_relaxed)) return task;
      }
      return std::nullopt;
    }

   private:
    struct alignas(uint64_t) Taken {
      uint32_t stage;
      uint16_t front;
      uint16_t back;
    };
    std::atomic<Taken> taken_;
  };

  int64_t WaitToPass(int64_t stage) const {
    // A wait is over within microseconds, unless another thread has lost its core.
    constexpr int64_t kSpins = 1 << 10;
    for (int64_t spins = 0;; ++spins) {
      if (const int64_t open = open_.load(std::memory_order_acquire); open > stage) return open;
      spins < kSpins ? hwy::Pause() : std::this_thread::yield();
    }
  }

  std::array<Share, kMostShares> shares_;
  alignas(kCacheLine) std::atomic<int64_t> done_ = 0;  // Tasks of the open stage.
  alignas(kCacheLine) std::atomic<int64_t> open_ = 0;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_MACHINE_TEAM_H_
