#ifndef ONNX_FUSE_SRC_ENGINE_MACHINE_TUNING_H_
#define ONNX_FUSE_SRC_ENGINE_MACHINE_TUNING_H_

// The sizes that scheduling goes by, derived from the machine's caches, vectors and threads.

#include <algorithm>
#include <bit>
#include <cstdint>

#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

struct Tuning {
  explicit Tuning(const Machine& machine)
      : tile(static_cast<int64_t>(std::bit_floor<uint64_t>(machine.l1_bytes) / sizeof(float))),
        small_work(2 * tile),
        product_tile(std::max(machine.l2_bytes / 32, 4 * tile)),
        largest_position(machine.l2_bytes),
        most_weights_per_tile(machine.l2_bytes),
        patch_columns(4 * machine.Lanes()),
        streaming_traffic(machine.l3_bytes * 5 / 4),
        fetching_traffic(machine.l3_bytes * 3 / 4),
        fetched_bytes(machine.l2_bytes / 4),
        least_fed_bytes(machine.l2_bytes),
        fed_bytes(machine.l2_bytes * 3 / 8),
        spill_cycles(machine.Has(kAvx512) ? 0.4 : 0.2),
        threads(machine.threads),
        most_tasks(32 * threads) {}

  // The most that work of so many rough cycles is worth cutting into.
  static double TasksFor(double cycles) { return cycles < kFewestParallelCycles ? 1 : cycles / kTaskCycles; }

  // In elements.
  int64_t tile;                   // Of a group's largest loop: it outweighs the set-up, and stays in L1.
  int64_t small_work;             // Too little to be worth scheduling well.
  int64_t product_tile;           // Passes between products and loops through L2, beside their operands.
  int64_t largest_position;       // With more at one position, the data leaves L2 anyway.
  int64_t most_weights_per_tile;  // What a product may read again for each tile.
  int64_t patch_columns;          // Enough to fill the widest patch.

  // In bytes.
  int64_t streaming_traffic;  // With more, a large output leaves L3 before anything reads it.
  int64_t fetching_traffic;   // With less, the caches hold the data, and fetching costs a tenth of the time.
  int64_t fetched_bytes;      // The smallest buffer worth fetching, and the most to fetch during a product.
  int64_t least_fed_bytes;    // A window's input that is smaller stays in the cache whole.
  int64_t fed_bytes;          // The most of it that a feeder makes for one tile.

  // For a byte written beyond L2 and read back. In loops' rough cycles, which AVX-512 halves.
  double spill_cycles;

  int64_t threads;
  int64_t most_tasks;

  // Of a product: enough that no thread waits long for the last.
  static constexpr int64_t kTilesPerThread = 6;
  // Waking ONNX Runtime's threads takes a few microseconds, and claiming a task a fraction of one.
  static constexpr int64_t kFewestParallelCycles = 12000;
  static constexpr int64_t kTaskCycles = 5000;
  // Shorter runs of consecutive elements defeat the hardware's prefetching.
  static constexpr int64_t kPrefetchedRun = 16 * kCacheLine / sizeof(float);
  // A transpose needs runs on two axes, and their product must still fit L1.
  static constexpr int64_t kTransposedRun = 2 * kCacheLine / sizeof(float);
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_MACHINE_TUNING_H_
