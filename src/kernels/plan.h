#ifndef ONNX_FUSE_SRC_KERNELS_PLAN_H_
#define ONNX_FUSE_SRC_KERNELS_PLAN_H_

// Everything needed to run a program at one set of shapes. A plan never changes, so threads share it.

#include <cstdint>
#include <span>
#include <vector>

#include "src/kernels/isa.h"
#include "src/kernels/loop.h"

namespace onnx_fuse::kernels {

// Where a buffer lives while the plan runs.
struct Home {
  enum class Space : uint8_t {
    kInput,
    kOutput,
    kWorkspace,  // Whole temporaries, which pass from one phase to a later one.
    kScratch,    // The running thread's memory, holding one tile.
    kTotals,     // Workspace with one copy for each task.
  };

  Space space;
  int64_t at = 0;  // The port, or the byte offset.
};

// One access of a nest. Strides count bytes.
struct Cursor {
  Home home;
  Type type;
  int64_t offset;
  Dims tile_strides;  // From one tile to the next, on each axis of the phase.
  Dims strides;       // On each axis of the nest.
};

// Elements that start out as a reduction's identity.
struct Totals {
  int64_t offset;
  int64_t elements;
  Op reduction;
};

// A loop, cut down to one tile. Its last two axes are the rows and columns of a block, or a product's three.
struct Nest {
  struct Axis {
    int64_t factor;
    int tiled_by = -1;  // If set, the extent is factor × the tile's size on that axis of the phase.
  };

  Loop::Kind kind;
  std::vector<Axis> axes;
  std::vector<Cursor> cursors;
  std::vector<Totals> tile_totals;  // In scratch.

  BlockCode code;
  std::vector<float> constants;  // A whole vector of each.
  // Very short rows are run `rows_joined` at a time, as one long row. The cursors in `repeated` give the same
  // short row each time, so they are first repeated into a pattern in scratch.
  int64_t rows_joined = 1;
  std::vector<int> repeated;
  int64_t slot_bytes = 0;  // Scratch for patterns and spilled strips.

  int64_t table_rows = 0;
  int64_t table_row_bytes = 0;
  Product::Weights weights = Product::Weights::kRows;
};

// Memory that a cursor will soon touch.
struct Fetch {
  int nest;
  int cursor;
  Prefetcher::Runs runs;
};

// Nests that run together, tile by tile. Tiles are independent.
struct Phase {
  struct Axis {
    int64_t extent;
    int64_t tile;
    int64_t tiles;
  };

  std::vector<Axis> axes;
  std::vector<Nest> nests;
  std::vector<Totals> totals;  // In the workspace.
  std::vector<Fetch> fetches;
  bool fetches_own_tile = false;  // A product takes long enough to fetch for its own epilogue.
  int64_t tiles = 1;
  int64_t tasks = 1;
  int64_t task_totals_bytes = 0;  // If not 0, the distance between the tasks' copies of the totals.
  int64_t slots_offset = 0;       // Scratch holds the tile's buffers, then a nest's slots.
  int64_t scratch_bytes = 0;
  bool streams = false;
};

struct Plan {
  const Isa* isa;
  std::vector<Phase> phases;
  std::vector<Dims> output_shapes;
  std::vector<int64_t> input_bytes;
  std::vector<int64_t> output_bytes;
  int64_t workspace_bytes = 0;
  // [input × outputs + output]: whether the two may be the same memory.
  std::vector<bool> may_alias;
};

// Plans a normalized program for these input shapes. Throws program::Error if they do not fit it.
Plan MakePlan(const program::Program& program, std::span<const Dims> inputs, const Isa& isa, int cores);

}  // namespace onnx_fuse::kernels

#endif  // ONNX_FUSE_SRC_KERNELS_PLAN_H_
