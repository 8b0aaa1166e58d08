#include "src/engine/schedule/memory.h"

#include <algorithm>

#include "src/engine/machine/integer.h"

namespace onnx_fuse::engine {
namespace {

// Whether all that reads the input is a routine that writes the output, and is made to do so in place.
bool IsUpdatedInPlace(const Loops& loops, int input, int output) {
  return std::ranges::all_of(loops.loops, [&](const Loop& loop) {
    return std::ranges::all_of(loop.accesses, [&](const Access& access) {
      return access.buffer != input || (access.may_be_result && loop.accesses[0].buffer == output);
    });
  });
}

bool WalksInOrder(const Loop& loop, const Access& access) {
  if (loop.IsMap()) return access.strides == ContiguousStrides(loop.extents);
  return (access.writes ? loop.accesses[1] : access).may_be_result;
}

}  // namespace

std::vector<Life> FindLives(const Loops& loops, std::span<const Group> groups) {
  std::vector<Life> lives(loops.buffers.size());
  int time = 0;
  const auto visit = [&](const Group& members, int group) {
    for (const int loop : members.loops) {
      for (const Access& access : loops.loops[loop].accesses) {
        Life& life = lives[access.buffer];
        life =
            life.first < 0 ? Life{time, time, group, group} : Life{life.first, time, life.first_group, group};
      }
      ++time;
    }
  };
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const Group& feeder : groups[group].feeder) visit(feeder, group);
    visit(groups[group], group);
  }
  return lives;
}

bool MayAlias(const Loops& loops, std::span<const Group> groups, std::span<const Life> lives, int input,
              int output) {
  const Life& read = lives[input];
  const Life& written = lives[output];
  // No loop writes an empty output.
  if (read.last_group < written.first_group || written.first < 0) return true;
  if (loops.buffers[input].elements == loops.buffers[output].elements &&
      IsUpdatedInPlace(loops, input, output))
    return true;
  if (read.last > written.first || read.last_group != written.first_group) return false;
  if (loops.buffers[input].type != loops.buffers[output].type) return false;
  // Within the group, all must walk both buffers whole and in order, and so cut them into the same tiles.
  const Group& group = groups[read.last_group];
  if (!group.feeder.empty()) return false;
  Dims tiling;
  for (size_t member = 0; member < group.loops.size(); ++member) {
    const Loop& loop = loops.loops[group.loops[member]];
    for (const Access& access : loop.accesses) {
      if (access.buffer != input && !(access.buffer == output && access.writes)) continue;
      if (access.offset != 0 || loop.Points() != loops.buffers[input].elements || !WalksInOrder(loop, access))
        return false;
      Dims strides;
      for (const SharedAxis& axis : group.axes) strides.push_back(access.strides[axis.axis_in_loop[member]]);
      if (!tiling.empty() && tiling != strides) return false;
      tiling = std::move(strides);
    }
  }
  return true;
}

int64_t Arena::Take(int64_t bytes, int now, int until) {
  std::erase_if(taken_, [&](const Range& range) { return range.until < now; });
  bytes = RoundUp(bytes, kCacheLine);
  int64_t start = 0;
  auto next = taken_.begin();
  for (; next != taken_.end() && next->start < start + bytes; ++next) start = next->end;
  taken_.insert(next, {start, start + bytes, until});
  size_ = std::max(size_, start + bytes);
  return start;
}

TileLayout::TileLayout(const Group& group, size_t member, const Access& access) {
  for (const SharedAxis& axis : group.axes) {
    digits_.push_back({access.strides[axis.axis_in_loop[member]], axis.extent, axis.tile});
  }
  std::ranges::sort(digits_, std::greater());
  // Rows of 49 or 197 start on a cache line, since a vector that straddles two costs double.
  constexpr int64_t kLineFloats = kCacheLine / sizeof(float);
  if (digits_.empty() || digits_.back()[0] <= 2 * kLineFloats) return;
  row_ = digits_.back()[0];
  padded_row_ = RoundUp(row_, kLineFloats);
}

int64_t TileLayout::Shrink(int64_t position) const {
  for (const auto& [stride, extent, tile] : digits_) {
    position = position / (stride * extent) * (stride * tile) + position % (stride * extent);
  }
  return position / row_ * padded_row_ + position % row_;
}

int64_t TileLayout::Elements(int64_t whole) const {
  for (const auto& [stride, extent, tile] : digits_)
    whole = DivideUp(whole, stride * extent) * (stride * tile);
  return DivideUp(whole, row_) * padded_row_;
}

}  // namespace onnx_fuse::engine
