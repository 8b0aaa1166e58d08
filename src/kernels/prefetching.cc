#include "src/kernels/prefetching.h"

#include <algorithm>
#include <optional>

#include "src/kernels/integer.h"

namespace onnx_fuse::kernels {
namespace {

// Data that the caches hold needs no fetching, and the attempt costs a tenth of the time.
constexpr int64_t kLeastTraffic = 24 << 20;
constexpr int64_t kSmallestFetched = 256 << 10;

int64_t FullExtent(const Phase& phase, const Nest::Axis& axis) {
  return axis.factor * (axis.tiled_by < 0 ? 1 : phase.axes[axis.tiled_by].tile);
}

// The memory that a cursor covers in one tile, if two levels of strides describe it.
std::optional<Prefetcher::Runs> Footprint(const Phase& phase, const Nest& nest, const Cursor& cursor) {
  std::vector<std::pair<int64_t, int64_t>> steps;
  for (size_t axis = 0; axis < nest.axes.size(); ++axis) {
    if (cursor.strides[axis] < 0) return std::nullopt;
    if (cursor.strides[axis] > 0)
      steps.emplace_back(cursor.strides[axis], FullExtent(phase, nest.axes[axis]));
  }
  std::ranges::sort(steps);
  Prefetcher::Runs runs{Info(cursor.type).bytes, 1, 0};
  for (const auto& [stride, extent] : steps) {
    if (runs.count == 1 && stride < runs.bytes + kCacheLine) {
      runs.bytes += stride * (extent - 1);
    } else if (runs.count == 1 || stride == runs.stride * runs.count) {
      runs = {runs.bytes, runs.count * extent, runs.count == 1 ? stride : runs.stride};
    } else {
      return std::nullopt;
    }
  }
  return runs;
}

}  // namespace

void PlanPrefetching(const Loops& loops, const Group& group, int lanes, Phase& phase) {
  if (phase.tiles == 1 || loops.traffic < kLeastTraffic) return;
  int64_t lines = 0;
  int64_t cycles = 0;
  std::vector<int> fetched;
  for (int member = 0; member < std::ssize(group.loops); ++member) {
    const Loop& loop = loops.loops[group.loops[member]];
    const Nest& nest = phase.nests[member];
    if (loop.kind == Loop::Kind::kMatMul) return phase.fetches.clear();
    if (loop.kind != Loop::Kind::kMap) continue;
    cycles += loop.Points() / phase.tiles * loop.Cost();
    for (int i = 0; i < std::ssize(nest.cursors); ++i) {
      const Cursor& cursor = nest.cursors[i];
      const int index = loop.accesses[i].buffer;
      const Buffer& buffer = loops.buffers[index];
      const bool moves = std::ranges::any_of(cursor.tile_strides, [](int64_t stride) { return stride != 0; });
      if (!moves || buffer.Bytes() < kSmallestFetched || buffer.streamed) continue;

      const std::optional<Prefetcher::Runs> runs = Footprint(phase, nest, cursor);
      if (!runs) continue;
      const auto earlier = std::ranges::find(fetched, index) - fetched.begin();
      if (earlier < std::ssize(fetched)) {
        // Slices of one tensor may lie side by side, or within one another.
        Fetch& other = phase.fetches[earlier];
        if (runs->bytes * runs->count > other.runs.bytes * other.runs.count) other = {member, i, *runs};
        if (runs->bytes != other.runs.bytes ||
            cursor.offset == phase.nests[other.nest].cursors[other.cursor].offset)
          continue;
      }
      if (fetched.size() == Prefetcher::kMostRanges) continue;
      fetched.push_back(index);
      phase.fetches.push_back({member, i, *runs});
    }
  }
  for (const Fetch& fetch : phase.fetches) lines += fetch.runs.count * (fetch.runs.bytes / kCacheLine + 1);
  for (size_t member = 0; cycles > 0 && member < group.loops.size(); ++member) {
    const int64_t strip_cycles = loops.loops[group.loops[member]].Cost() * lanes * kStripVectors;
    phase.nests[member].code.lines_to_fetch =
        static_cast<int>(std::min<int64_t>(DivideUp(lines * strip_cycles, cycles), 64));
  }
}

}  // namespace onnx_fuse::kernels
