#include "src/engine/schedule/group.h"

#include <algorithm>
#include <numeric>

namespace onnx_fuse::engine {

Group Group::Alone(const Loops& loops, int index) {
  const Loop& loop = loops.loops[index];
  Group group{{index}};
  for (int axis = 0; axis < loop.Rank(); ++axis) {
    if (loop.extents[axis] > 1 && !loop.Reduces(axis)) group.axes.push_back({loop.extents[axis], {axis}});
  }
  return group;
}

void Group::KeepFirst(size_t count) {
  loops.resize(count);
  for (SharedAxis& axis : axes) axis.axis_in_loop.resize(count);
}

void Group::SortAxesBy(size_t member) {
  std::ranges::sort(axes, {}, [&](const SharedAxis& axis) { return axis.axis_in_loop[member]; });
}

bool Group::Shares(size_t member, int axis) const {
  return std::ranges::any_of(axes, [&](const SharedAxis& a) { return a.axis_in_loop[member] == axis; });
}

int64_t Group::Positions() const {
  int64_t positions = 1;
  for (const SharedAxis& axis : axes) positions *= axis.extent;
  return positions;
}

double Group::Cycles(const Loops& all) const {
  double cycles = 0;
  for (const int index : loops) cycles += all.loops[index].Cycles();
  return cycles;
}

int64_t Group::UnitOf(const Loops& all, const SharedAxis& axis) const {
  int64_t unit = 1;
  for (size_t member = 0; member < loops.size(); ++member) {
    const Loop& loop = all.loops[loops[member]];
    const int own = axis.axis_in_loop[member] - loop.FirstOwnAxis();
    if (own >= 0) unit = std::lcm(unit, loop.routine->Unit(own));
  }
  return unit;
}

int64_t Group::Threads(const Loops& all, const Tuning& tuning) const {
  // The order of a sum down columns follows the tile's shape, which then must not follow the threads.
  constexpr int64_t kAnyThreads = 4;
  const bool sums_columns = std::ranges::any_of(loops, [&](int index) {
    const Loop& loop = all.loops[index];
    return Sums(all, loop) && loop.Rank() > 0 && !loop.Reduces(loop.Rank() - 1);
  });
  return sums_columns ? kAnyThreads : tuning.threads;
}

int64_t Group::ElementsPerPosition(const Loops& all) const {
  int64_t largest = 1;
  for (const int index : loops) largest = std::max(largest, all.loops[index].Points());
  return largest / Positions();
}

Sharing Group::SharingOf(const Loops& all, size_t member, const Tuning& tuning) const {
  const Loop& loop = all.loops[loops[member]];
  Sharing sharing{.extents = loop.OwnExtents(),
                  .batches = 1,
                  .positions = Positions(),
                  .elements_per_position = ElementsPerPosition(all)};
  for (const SharedAxis& axis : axes) {
    if (const int own = axis.axis_in_loop[member] - loop.FirstOwnAxis(); own >= 0) {
      sharing.cut[own] = true;
    } else {
      sharing.batches *= axis.extent;
    }
  }
  const int64_t threads = Threads(all, tuning);
  const auto tiles = static_cast<int64_t>(
      std::min(Tuning::TasksFor(Cycles(all)), static_cast<double>(threads * Tuning::kTilesPerThread)));
  sharing.threads = DivideUp(std::min(threads, tiles), sharing.batches);
  sharing.wanted_tiles = DivideUp(tiles < threads ? tiles : tiles / threads * threads, sharing.batches);
  return sharing;
}

}  // namespace onnx_fuse::engine
