#ifndef ONNX_FUSE_SRC_ENGINE_PLAN_PLAN_H_
#define ONNX_FUSE_SRC_ENGINE_PLAN_PLAN_H_

// Everything needed to run a program at one set of shapes. A plan never changes, so threads share it.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "src/engine/elementwise/interpreter.h"
#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// Where a buffer lives while the plan runs.
struct Home {
  enum class Space : uint8_t {
    kInput,
    kPrepared,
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
  Dims origin_strides;  // For the position of the tile's origin, on the first axes of the phase.
  Dims strides;         // On each axis of the nest.
};

// Elements that start out as a reduction's identity.
struct Totals {
  int64_t offset;
  int64_t elements;
  Op reduction;
};

// A loop, cut down to one tile. Its last axes are the routine's own, or the rows and columns of a map's
// block.
struct Nest {
  struct Axis {
    int64_t factor;
    int tiled_by = -1;  // If set, the extent is factor × the tile's size on that axis of the phase.
  };

  std::vector<Axis> axes;
  std::vector<Cursor> cursors;
  std::vector<Totals> tile_totals;  // In scratch.

  // Of a map.
  BlockCode code;
  // Very short rows are run `rows_joined` at a time, as one long row. The cursors in `repeated` give the same
  // short row each time, so they are first repeated into a pattern in scratch.
  int64_t rows_joined = 1;
  std::vector<int> repeated;

  // Of a routine. The lists repeat the cursors', as a Call wants them.
  std::shared_ptr<const Routine> routine;
  Epilogue epilogue;
  std::vector<OwnAxes> own_strides;
  std::vector<Type> types;
  int64_t lines_to_fetch = 0;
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
    std::optional<Reach> reach;
  };

  // With feeders there are as many axes again, which are theirs. Their tile lies where the phase's does, or
  // covers what that reaches.
  std::vector<Axis> axes;
  int own_axes = 0;
  std::vector<Nest> feeders;  // They run first.
  std::vector<Nest> nests;
  std::vector<Totals> totals;  // In the workspace.
  std::vector<Fetch> fetches;
  bool fetches_own_tile = false;  // A product takes long enough to fetch for its own epilogue.
  int64_t tiles = 1;
  int64_t tasks = 1;
  int64_t task_totals_bytes = 0;  // If not 0, the distance between the tasks' copies of the totals.
  int64_t slots_offset = 0;       // Scratch holds the tile's buffers, then what one nest needs for itself.
  int64_t scratch_bytes = 0;
  bool streams = false;
  Objection apart;  // Why its last nest does not run with those that read its result.
};

struct Plan {
  const Interpreter* interpreter;
  int threads;  // That the tiles are sized for.
  std::vector<Phase> phases;
  std::vector<Preparation> preparations;
  std::vector<Dims> output_shapes;
  std::vector<int64_t> input_bytes;
  std::vector<int64_t> output_bytes;
  int64_t workspace_bytes = 0;
  // [input × outputs + output]: whether the two may be the same memory.
  std::vector<bool> may_alias;
  std::shared_ptr<const void> machine_code;  // That steps of the maps lead to.
};

// The nest's extent on an axis, in a full tile.
inline int64_t FullExtent(const Phase& phase, const Nest::Axis& axis) {
  return axis.factor * (axis.tiled_by < 0 ? 1 : phase.axes[axis.tiled_by].tile);
}

// For people: each phase with its tiles, its nests and the reason why it ends.
std::string Print(const Plan& plan);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PLAN_PLAN_H_
