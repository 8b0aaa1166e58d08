#include "src/engine/schedule/prefetching.h"

#include <algorithm>
#include <optional>

#include "src/engine/machine/integer.h"

namespace onnx_fuse::engine {
namespace {

constexpr int64_t kMostLinesPerStrip = 64;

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

int64_t Lines(const Prefetcher::Runs& runs) { return runs.count * (runs.bytes / kCacheLine + 1); }

// Only whole cache lines can be written around the cache. Wide strips are, and so are rows of whole lines.
bool IsInWholeLines(const Phase& phase, const Nest& nest, const Cursor& cursor) {
  const int64_t row_bytes = FullExtent(phase, nest.axes.back()) * nest.rows_joined * cursor.strides.back();
  return cursor.strides.back() == sizeof(float) &&
         (row_bytes % kCacheLine == 0 || row_bytes > 64 * kCacheLine);
}

// The large buffers that the maps and the routines' epilogues walk through.
std::vector<Fetch> ListFetches(const Loops& loops, const Group& group, const Tuning& tuning,
                               const Phase& phase) {
  std::vector<Fetch> fetches;
  std::vector<int> buffers;
  for (int member = 0; member < std::ssize(group.loops); ++member) {
    const Loop& loop = loops.loops[group.loops[member]];
    const Nest& nest = phase.nests[member];
    for (int i = 0; i < std::ssize(nest.cursors); ++i) {
      if (!loop.IsMap() && i != loop.epilogue.addend) continue;
      const Cursor& cursor = nest.cursors[i];
      const Buffer& buffer = loops.buffers[loop.accesses[i].buffer];
      const bool moves =
          std::ranges::any_of(cursor.origin_strides, [](int64_t stride) { return stride != 0; });
      if (!moves || buffer.Bytes() < tuning.fetched_bytes ||
          (buffer.streamed && IsInWholeLines(phase, nest, cursor)))
        continue;
      const std::optional<Prefetcher::Runs> runs = Footprint(phase, nest, cursor);
      if (!runs) continue;
      // Slices of one tensor lie side by side if they are equally long. Otherwise the longest holds the
      // others.
      if (const auto seen = std::ranges::find(buffers, loop.accesses[i].buffer); seen != buffers.end()) {
        Fetch& other = fetches[seen - buffers.begin()];
        if (Lines(*runs) > Lines(other.runs)) other = {member, i, *runs};
        const int64_t other_offset = phase.nests[other.nest].cursors[other.cursor].offset;
        if (runs->bytes != other.runs.bytes || cursor.offset == other_offset) continue;
      }
      if (fetches.size() == Prefetcher::kMostRanges) return fetches;
      buffers.push_back(loop.accesses[i].buffer);
      fetches.push_back({member, i, *runs});
    }
  }
  return fetches;
}

}  // namespace

void PlanPrefetching(const Loops& loops, const Group& group, const Tuning& tuning, int lanes, Phase& phase) {
  const auto heavy =
      std::ranges::find_if(group.loops, [&](int index) { return loops.loops[index].IsHeavy(); });
  phase.fetches_own_tile = heavy != group.loops.end();
  if (phase.tiles == 1 || (!phase.fetches_own_tile && loops.traffic < tuning.fetching_traffic)) return;
  phase.fetches = ListFetches(loops, group, tuning, phase);
  int64_t lines = 0;
  for (const Fetch& fetch : phase.fetches) lines += Lines(fetch.runs);
  if (phase.fetches_own_tile) {
    phase.nests[heavy - group.loops.begin()].lines_to_fetch =
        std::min(lines, tuning.fetched_bytes / kCacheLine);
    return;
  }
  int64_t cycles = 0;
  for (const int index : group.loops) {
    const Loop& loop = loops.loops[index];
    if (loop.IsMap()) cycles += loop.Points() / phase.tiles * loop.Cost();
  }
  for (size_t member = 0; cycles > 0 && member < group.loops.size(); ++member) {
    const int64_t strip_cycles = loops.loops[group.loops[member]].Cost() * lanes * kStripVectors;
    phase.nests[member].code.lines_to_fetch =
        static_cast<int>(std::min(DivideUp(lines * strip_cycles, cycles), kMostLinesPerStrip));
  }
}

}  // namespace onnx_fuse::engine
