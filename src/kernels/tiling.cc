#include "src/kernels/tiling.h"

#include <algorithm>
#include <cstdlib>

#include "src/kernels/integer.h"
#include "src/kernels/step.h"

namespace onnx_fuse::kernels {
namespace {

// Elements of the largest loop in a tile: enough to outweigh a loop's set-up, and few enough for the nearest
// caches.
constexpr int64_t kTile = 8192;
// Shorter runs of consecutive elements defeat the hardware's prefetching.
constexpr int64_t kShortestRun = 256;
constexpr int64_t kShortestCrossRun = 32;
// Multiples of a strip's length and of its height.
constexpr int64_t kStripElements = 128;
constexpr int64_t kBandRows = kStripVectors;

// A multiple of both a product's patch height and a band's.
constexpr int64_t kProductRows = 24;
constexpr int64_t kProductColumns = 64;
constexpr int64_t kMostProductRows = 12 * kProductRows;
// Elements of a tile that passes between products and loops through the L2 cache.
constexpr int64_t kProductTile = 32 * 1024;
constexpr int64_t kTasksPerCore = 6;

// Iterations of the group's largest loop at one position, without a product's depth.
int64_t ElementsPerPosition(const Loops& loops, const Group& group) {
  int64_t positions = 1;
  for (const SharedAxis& axis : group.axes) positions *= axis.extent;
  int64_t largest = 1;
  for (const int index : group.loops) largest = std::max(largest, loops.loops[index].Points());
  return largest / positions;
}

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
      // A transpose needs runs on two axes, and their product must still fit the cache.
      const bool crosses = !access.strides.empty() && std::abs(access.strides.back()) > 1;
      ExtendRun(loop, access, member, crosses ? kShortestCrossRun : kShortestRun, group);
    }
  }
}

// Equal tiles of at most about `wanted`, in multiples of `unit`.
int64_t EvenTile(int64_t extent, int64_t wanted, int64_t unit) {
  const int64_t tiles = DivideUp(extent, std::max(wanted / unit, int64_t{1}) * unit);
  return std::min(extent, RoundUp(DivideUp(extent, tiles), unit));
}

// Gives the axes, innermost first, as much of the budget as each can take.
void FillBudget(const Loops& loops, Group& group, int64_t budget) {
  const int64_t per_position = ElementsPerPosition(loops, group);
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

void TileProduct(const Loops& loops, int cores, Group& group, size_t member) {
  const Loop& product = loops.loops[group.loops[member]];
  SharedAxis* rows = nullptr;
  SharedAxis* columns = nullptr;
  int64_t batches = 1;
  for (SharedAxis& axis : group.axes) {
    const int from_end = product.Rank() - axis.axis_in_loop[member];
    if (from_end == 3) rows = &axis;
    if (from_end == 2) columns = &axis;
    if (from_end > 3) batches *= axis.extent;
  }
  const int64_t wanted_tiles = DivideUp(cores * kTasksPerCore, batches);
  const int64_t row_count = rows != nullptr ? rows->extent : 1;
  int64_t width = ElementsPerPosition(loops, group);
  int64_t column_tiles = 1;
  if (columns != nullptr) {
    const int64_t height = std::min(row_count, kMostProductRows);
    const int64_t for_cores = columns->extent * DivideUp(row_count, height) / (2 * wanted_tiles);
    columns->tile = EvenTile(columns->extent, std::min(for_cores, kProductTile / height), kProductColumns);
    // Attention's second product is narrow, and its scores must not be computed once for each column tile.
    if (!product.packed) columns->tile = columns->extent;
    column_tiles = DivideUp(columns->extent, columns->tile);
    width *= columns->tile;
  }
  if (rows == nullptr) return;
  const int64_t for_cache =
      std::clamp(kProductTile / width, product.packed ? 4 * kProductRows : kProductRows, kMostProductRows);
  const int64_t for_cores = DivideUp(row_count, DivideUp(wanted_tiles, column_tiles));
  rows->tile = EvenTile(row_count, std::min(for_cache, RoundUp(for_cores, kProductRows)), kProductRows);
}

}  // namespace

void ChooseTiles(const Loops& loops, int cores, Group& group) {
  for (size_t member = group.loops.size(); member-- > 0;) {
    if (loops.loops[group.loops[member]].kind != Loop::Kind::kMatMul) continue;
    // Consecutive tiles should share the product's operands, whatever order the last loop writes in.
    std::ranges::sort(group.axes, {}, [&](const SharedAxis& axis) { return axis.axis_in_loop[member]; });
    TileProduct(loops, cores, group, member);
    // Panels are addressed only at multiples of their width.
    for (SharedAxis& axis : group.axes) {
      for (size_t other = 0; other < group.loops.size(); ++other) {
        const Loop& loop = loops.loops[group.loops[other]];
        if (!loop.packed || axis.axis_in_loop[other] != loop.Rank() - 2) continue;
        axis.tile = std::min(axis.extent, RoundUp(axis.tile, kProductColumns));
      }
    }
    return;
  }
  FillBudget(loops, group, kTile);
}

int64_t TileReducedAxis(const Loops& loops, Group& group) {
  constexpr int64_t kFewTiles = 8;
  // Fixed, so that a sum is the same on every machine.
  constexpr int64_t kMostTasks = 64;
  // One thread combines the tasks' totals, so they must be a small share of the work.
  constexpr int64_t kElementsPerTotal = 16;
  const Loop& loop = loops.loops[group.loops[0]];
  if (group.loops.size() > 1 || loop.kind != Loop::Kind::kMap || loop.Points() < 2 * kTile) return 0;
  int64_t totals = 0;
  for (const Access& access : loop.accesses) {
    const Buffer& buffer = loops.buffers[access.buffer];
    if (access.writes && buffer.reduction != Op::kCopy) totals += buffer.elements;
  }
  if (totals == 0) return 0;
  int64_t tiles = 1;
  for (const SharedAxis& axis : group.axes) tiles *= DivideUp(axis.extent, axis.tile);
  const int64_t tasks = std::min(kMostTasks, loop.Points() / totals / kElementsPerTotal);
  // Tiles this large are narrow columns of the tensor, which memory serves badly.
  const bool narrow = loop.Points() / tiles > 32 * kTile;
  if (narrow ? tasks < std::min(tiles, kFewTiles) : tiles >= kFewTiles || tasks <= tiles) return 0;
  Group all{group.loops};
  for (int axis = 0; axis < loop.Rank(); ++axis) all.axes.push_back({loop.extents[axis], {axis}});
  FillBudget(loops, all, kTile);
  group = std::move(all);
  return tasks;
}

}  // namespace onnx_fuse::kernels
