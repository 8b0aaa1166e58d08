#include "src/engine/schedule/legality.h"

#include <algorithm>
#include <optional>

namespace onnx_fuse::engine {
namespace {

// Splits one axis of the loop where another loop's axis begins in a buffer that both touch.
bool SplitAtACut(Loop& loop, const std::vector<Dims>& cuts) {
  for (const Access& access : loop.accesses) {
    for (int axis = 0; axis < loop.Rank() && loop.MaySplit(axis); ++axis) {
      const int64_t stride = access.strides[axis];
      for (const int64_t cut : cuts[access.buffer]) {
        if (stride <= 0 || cut <= stride || cut >= stride * loop.extents[axis]) continue;
        if (cut % stride != 0 || loop.extents[axis] % (cut / stride) != 0) continue;
        loop.SplitAxis(axis, cut / stride);
        return true;
      }
    }
  }
  return false;
}

// Calls visit(member, its access, the loop's access) for each computed buffer that both touch.
template <typename Visit>
void ForEachSharedBuffer(const Loops& loops, const Group& group, const Loop& loop, Visit visit) {
  for (const Access& ours : loop.accesses) {
    for (size_t member = 0; loops.buffers[ours.buffer].IsComputed() && member < group.loops.size();
         ++member) {
      for (const Access& theirs : loops.loops[group.loops[member]].accesses) {
        if (theirs.buffer == ours.buffer) visit(member, theirs, ours);
      }
    }
  }
}

// The loop's axis that is the shared one. Buffers that both only read suggest one but forbid none.
std::optional<int> Match(const Loops& loops, const Group& group, const SharedAxis& shared, const Loop& loop) {
  for (int axis = 0; axis < loop.Rank(); ++axis) {
    if (loop.extents[axis] != shared.extent || loop.Reduces(axis)) continue;
    bool suggested = false;
    bool forbidden = false;
    ForEachSharedBuffer(loops, group, loop, [&](size_t member, const Access& theirs, const Access& ours) {
      const int their_axis = shared.axis_in_loop[member];
      const bool same = ours.strides[axis] == theirs.strides[their_axis] && IsDigit(loop, ours, axis) &&
                        IsDigit(loops.loops[group.loops[member]], theirs, their_axis);
      suggested |= same;
      forbidden |= !same && (ours.writes || theirs.writes);
    });
    if (suggested && !forbidden) return axis;
  }
  return std::nullopt;
}

}  // namespace

bool IsDigit(const Loop& loop, const Access& access, int axis) {
  const int64_t stride = access.strides[axis];
  if (stride <= 0) return false;
  const int64_t span = stride * loop.extents[axis];
  int64_t below = access.offset % span;
  for (int other = 0; other < loop.Rank(); ++other) {
    if (other == axis || loop.extents[other] == 1 || access.strides[other] % span == 0) continue;
    if (access.strides[other] < 0) return false;
    below += access.strides[other] * (loop.extents[other] - 1);
  }
  return below < stride;
}

void AlignAxes(Loops& loops) {
  std::vector<Dims> cuts(loops.buffers.size());
  const auto note_cuts = [&](const Loop& loop) {
    for (const Access& access : loop.accesses) {
      if (!loops.buffers[access.buffer].IsComputed()) continue;
      Dims& known = cuts[access.buffer];
      for (const int64_t stride : access.strides) {
        if (stride > 1 && std::ranges::find(known, stride) == known.end()) known.push_back(stride);
      }
    }
  };
  for (const Loop& loop : loops.loops) note_cuts(loop);
  for (bool changed = true; changed;) {
    changed = false;
    for (Loop& loop : loops.loops) {
      while (SplitAtACut(loop, cuts)) {
        note_cuts(loop);
        changed = true;
      }
    }
  }
}

Group Joined(const Loops& loops, const Group& group, int index) {
  Group joined{group.loops, {}, group.apart};
  joined.loops.insert(joined.loops.begin(), index);
  for (SharedAxis shared : group.axes) {
    const std::optional<int> axis = Match(loops, group, shared, loops.loops[index]);
    if (!axis || joined.Shares(0, *axis)) continue;
    shared.axis_in_loop.insert(shared.axis_in_loop.begin(), *axis);
    joined.axes.push_back(std::move(shared));
  }
  return joined;
}

}  // namespace onnx_fuse::engine
