#include "src/engine/schedule/tiling.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "src/engine/elementwise/step.h"
#include "src/engine/machine/integer.h"

namespace onnx_fuse::engine {
namespace {

// Multiples of a strip's length and of its height.
constexpr int64_t kStripElements = 128;
constexpr int64_t kBandRows = kStripVectors;

// Widens the tiles until the access touches a run of this many consecutive elements, if it ever does.
void ExtendRun(const Loop& loop, const Access& access, size_t member, int64_t wanted, Group& group) {
  for (int64_t run = 1; run < wanted;) {
    const int axis = static_cast<int>(std::ranges::find(access.strides, run) - access.strides.begin());
    if (axis == loop.Rank() || loop.extents[axis] == 1) return;
    for (SharedAxis& shared : group.axes) {
      if (shared.axis_in_loop[member] != axis) continue;
      shared.tile = std::max(shared.tile, std::min(shared.extent, DivideUp(wanted, run)));
    }
    run *= loop.extents[axis];
  }
}

// Gives every large access runs that the hardware's prefetcher can follow.
void SetSmallestTiles(const Loops& loops, int64_t elements, Group& group) {
  for (size_t member = 0; member < group.loops.size(); ++member) {
    const Loop& loop = loops.loops[group.loops[member]];
    for (const Access& access : loop.accesses) {
      const Buffer& buffer = loops.buffers[access.buffer];
      if (buffer.elements < elements / 4) continue;
      const bool crosses = !access.strides.empty() && std::abs(access.strides.back()) > 1;
      ExtendRun(loop, access, member, crosses ? Tuning::kTransposedRun : Tuning::kPrefetchedRun, group);
    }
  }
}

// Gives the axes, innermost first, as much of the budget as each can take.
void FillBudget(const Loops& loops, Group& group, int64_t budget) {
  const int64_t per_position = group.ElementsPerPosition(loops);
  int64_t all_elements = per_position;
  for (const SharedAxis& axis : group.axes) all_elements *= axis.extent;
  SetSmallestTiles(loops, all_elements, group);
  int64_t elements = per_position;
  for (const SharedAxis& axis : group.axes) elements *= axis.tile;
  for (size_t i = group.axes.size(); i-- > 0;) {
    SharedAxis& axis = group.axes[i];
    elements /= axis.tile;
    int64_t wanted = std::max(axis.tile, budget / elements);
    // Whole rows keep memory access sequential, even if they overshoot.
    if (axis.extent <= wanted * 3 / 2 && axis.extent * elements <= 8 * budget) wanted = axis.extent;
    const int64_t unit = wanted >= kStripElements      ? kStripElements
                         : wanted >= kBandRows / 2 + 1 ? kBandRows
                                                       : 1;
    axis.tile = wanted == axis.extent ? wanted : EvenTile(axis.extent, wanted, unit);
    elements *= axis.tile;
  }
}

// The routine that takes the most time, and of equals the last.
std::optional<size_t> Heaviest(const Loops& loops, const Group& group) {
  std::optional<size_t> heaviest;
  double most = 0;
  for (size_t member = 0; member < group.loops.size(); ++member) {
    const Loop& loop = loops.loops[group.loops[member]];
    if (!loop.IsHeavy() || loop.Cycles() < most) continue;
    heaviest = member;
    most = loop.Cycles();
  }
  return heaviest;
}

void TileForRoutine(const Loops& loops, const Tuning& tuning, size_t member, Group& group) {
  const Loop& loop = loops.loops[group.loops[member]];
  // Consecutive tiles should share the routine's operands, whatever order the last loop writes in.
  group.SortAxesBy(member);
  const OwnAxes tile = loop.routine->ChooseTile(group.SharingOf(loops, member, tuning));
  for (SharedAxis& axis : group.axes) {
    if (const int own = axis.axis_in_loop[member] - loop.FirstOwnAxis(); own >= 0) axis.tile = tile[own];
  }
}

// Whether a reduction gains from having this many tasks, each with totals of its own, in place of its tiles.
bool WantsTaskTotals(const Loop& loop, const Tuning& tuning, int64_t tiles, int64_t tasks) {
  constexpr int64_t kFewTiles = 8;
  // Tiles this large are narrow columns of the tensor, which memory serves badly.
  if (loop.Points() / tiles > 32 * tuning.tile) return tasks >= std::min(tiles, kFewTiles);
  return tiles < kFewTiles && tasks > tiles;
}

}  // namespace

void ChooseTiles(const Loops& loops, const Tuning& tuning, Group& group) {
  if (const std::optional<size_t> member = Heaviest(loops, group)) {
    TileForRoutine(loops, tuning, *member, group);
  } else {
    FillBudget(loops, group, tuning.tile);
  }
  for (SharedAxis& axis : group.axes)
    axis.tile = std::min(axis.extent, RoundUp(axis.tile, group.UnitOf(loops, axis)));
}

int64_t TileReducedAxis(const Loops& loops, const Tuning& tuning, Group& group) {
  // Fixed, so that a sum is the same on every machine.
  constexpr int64_t kMostTasks = 64;
  // One thread combines the tasks' totals, so they must be a small share of the work.
  constexpr int64_t kElementsPerTotal = 16;
  const Loop& loop = loops.loops[group.loops[0]];
  if (group.loops.size() > 1 || !loop.IsMap() || loop.Points() < tuning.small_work) return 0;
  int64_t totals = 0;
  for (const Access& access : loop.accesses) {
    const Buffer& buffer = loops.buffers[access.buffer];
    if (access.writes && buffer.reduction) totals += buffer.elements;
  }
  if (totals == 0) return 0;
  int64_t tiles = 1;
  for (const SharedAxis& axis : group.axes) tiles *= DivideUp(axis.extent, axis.tile);
  const int64_t tasks = std::min(kMostTasks, loop.Points() / totals / kElementsPerTotal);
  if (!WantsTaskTotals(loop, tuning, tiles, tasks)) return 0;
  Group all{group.loops, {}, group.apart};
  for (int axis = 0; axis < loop.Rank(); ++axis) all.axes.push_back({loop.extents[axis], {axis}});
  FillBudget(loops, all, tuning.tile);
  group = std::move(all);
  return tasks;
}

}  // namespace onnx_fuse::engine
