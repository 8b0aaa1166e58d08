#include "src/kernels/grouping.h"

#include <algorithm>
#include <optional>
#include <ranges>

#include "src/kernels/integer.h"

namespace onnx_fuse::kernels {
namespace {

// A join must leave this many independent positions for the threads to share, unless the work is small.
constexpr int64_t kFewestPositions = 8;
constexpr int64_t kSmallWork = 16 * 1024;
constexpr int64_t kShortestRun = 128;
// Past this many elements at one position, the data leaves the cache anyway.
constexpr int64_t kLargestPosition = 1024 * 1024;
// A product that must finish whole rows reads all its weights for each tile, which needs many rows to pay.
constexpr int64_t kFewestWholeRows = 4096;
constexpr int64_t kMostWeightsPerTile = 1024 * 1024;

bool IsComputed(const Loops& loops, const Access& access) {
  return loops.buffers[access.buffer].role != Buffer::Role::kInput;
}

// Splits one axis of the loop where another loop's axis begins in a buffer that both touch.
bool SplitAtACut(Loop& loop, const std::vector<Dims>& cuts) {
  for (const Access& access : loop.accesses) {
    for (int axis = 0; axis < loop.Rank() && !loop.IsPinned(axis); ++axis) {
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

void AlignAxes(Loops& loops) {
  std::vector<Dims> cuts(loops.buffers.size());
  const auto note_cuts = [&](const Loop& loop) {
    for (const Access& access : loop.accesses) {
      if (!IsComputed(loops, access)) continue;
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

// Whether, in every element the access touches, the digit (element / stride) % extent equals the loop's
// position on the axis.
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

class Grouping {
 public:
  explicit Grouping(const Loops& loops)
      : loops_(loops), first_reader_(loops.buffers.size(), -1), after_reduction_(loops.buffers.size()) {
    for (const Loop& loop : loops.loops) {
      for (const Access& access : loop.accesses) {
        if (access.writes && FollowsAReduction(loop)) after_reduction_[access.buffer] = true;
      }
    }
  }

  // Works backwards: a loop joins the earliest group that reads what it writes, or else goes in front of all.
  std::vector<Group> Run() && {
    for (int index = static_cast<int>(loops_.loops.size()) - 1; index >= 0; --index) {
      const Loop& loop = loops_.loops[index];
      int host = -1;
      for (const Access& access : loop.accesses) {
        if (access.writes) host = std::max(host, first_reader_[access.buffer]);
      }
      if (host < 0) host = static_cast<int>(groups_.size()) - 1;
      if (host < 0 || !Join(groups_[host], index)) {
        host = static_cast<int>(groups_.size());
        groups_.push_back(Alone(index));
      }
      for (const Access& access : loop.accesses) {
        if (!access.writes) first_reader_[access.buffer] = std::max(first_reader_[access.buffer], host);
      }
    }
    std::vector<Group> ordered;
    for (Group& group : std::views::reverse(groups_)) {
      if (!IsNarrowedForNothing(group)) {
        ordered.push_back(std::move(group));
        continue;
      }
      for (const int index : group.loops) ordered.push_back(Alone(index));
    }
    return ordered;
  }

 private:
  Group Alone(int index) const {
    const Loop& loop = loops_.loops[index];
    Group group{{index}};
    for (int axis = 0; axis < loop.Rank(); ++axis) {
      if (loop.extents[axis] > 1 && !loop.Reduces(axis)) group.axes.push_back({loop.extents[axis], {axis}});
    }
    return group;
  }

  // Small loops join in the hope that the large loop that feeds them will too. If none did, and they left the
  // last loop with only columns to cut its tiles from, it is better off alone.
  bool IsNarrowedForNothing(const Group& group) const {
    const size_t member = group.loops.size() - 1;
    const Loop& last = loops_.loops[group.loops[member]];
    const auto is_small = [&](int index) { return loops_.loops[index].Points() * 4 <= last.Points(); };
    return last.kind == Loop::Kind::kMap && last.Points() > kSmallWork &&
           HasAxis(group, member, last.Rank() - 1) &&
           group.axes.size() < Alone(group.loops[member]).axes.size() &&
           std::all_of(group.loops.begin(), group.loops.end() - 1, is_small);
  }

  // Calls visit(member, its access, the loop's access) for each computed buffer that both touch.
  template <typename Visit>
  void ForEachSharedBuffer(const Group& group, const Loop& loop, Visit visit) const {
    for (const Access& ours : loop.accesses) {
      for (size_t member = 0; IsComputed(loops_, ours) && member < group.loops.size(); ++member) {
        for (const Access& theirs : loops_.loops[group.loops[member]].accesses) {
          if (theirs.buffer == ours.buffer) visit(member, theirs, ours);
        }
      }
    }
  }

  // The loop's axis that is the shared one. Buffers that both only read suggest one but forbid none.
  std::optional<int> Match(const Group& group, const SharedAxis& shared, const Loop& loop) const {
    for (int axis = 0; axis < loop.Rank(); ++axis) {
      if (loop.extents[axis] != shared.extent || loop.Reduces(axis)) continue;
      bool suggested = false;
      bool forbidden = false;
      ForEachSharedBuffer(group, loop, [&](size_t member, const Access& theirs, const Access& ours) {
        const int their_axis = shared.axis_in_loop[member];
        const bool same = ours.strides[axis] == theirs.strides[their_axis] && IsDigit(loop, ours, axis) &&
                          IsDigit(loops_.loops[group.loops[member]], theirs, their_axis);
        suggested |= same;
        forbidden |= !same && (ours.writes || theirs.writes);
      });
      if (suggested && !forbidden) return axis;
    }
    return std::nullopt;
  }

  // Whether the loop, however small, passes on the result of a reduction, as a row's statistics do.
  bool FollowsAReduction(const Loop& loop) const {
    return std::ranges::any_of(loop.accesses, [&](const Access& access) {
      if (access.writes || !IsComputed(loops_, access)) return false;
      return loops_.buffers[access.buffer].reduction != Op::kCopy || after_reduction_[access.buffer];
    });
  }

  bool IsWorthwhile(const Group& before, const Group& after) const {
    int64_t positions = 1;
    for (const SharedAxis& axis : after.axes) positions *= axis.extent;
    const Loop& added = loops_.loops[after.loops.front()];
    if (added.packed) return SuitsWeights(after, 0, positions);
    const auto is_as_large = [&](int member) {
      return loops_.loops[member].kind == Loop::Kind::kMatMul ||
             loops_.loops[member].Points() * 4 > added.Points();
    };
    // A large loop gains nothing from joining small ones, and alone it is free to choose its tiles.
    if (added.Points() > kSmallWork && std::ranges::none_of(before.loops, is_as_large)) return false;
    const auto is_product = [&](int member) { return loops_.loops[member].kind == Loop::Kind::kMatMul; };
    const bool shareable = positions >= kFewestPositions || std::ranges::any_of(before.loops, is_product);
    if (shareable && after.axes.size() == before.axes.size()) return true;
    int64_t largest = 0;
    int64_t innermost = 1;
    for (size_t member = 0; member < after.loops.size(); ++member) {
      const Loop& loop = loops_.loops[after.loops[member]];
      // A product's rows are worth more as an axis than its operands' preparation is as a member.
      if (loop.kind == Loop::Kind::kMatMul && member > 0 && HasAxis(before, member - 1, loop.Rank() - 3) &&
          !HasAxis(after, member, loop.Rank() - 3)) {
        return false;
      }
      if (loop.packed && !SuitsWeights(after, member, positions)) return false;
      if (loop.Points() <= largest) continue;
      largest = loop.Points();
      innermost =
          loop.kind == Loop::Kind::kMap && HasAxis(after, member, loop.Rank() - 1) ? loop.extents.back() : 1;
    }
    // A tile takes many positions of the innermost axis, to fill its vectors.
    positions = positions / innermost * DivideUp(innermost, kShortestRun);
    if (largest <= kSmallWork) return true;
    // Work on a broadcast operand is done once, ahead of the rest.
    if (added.Points() * 4 <= largest && added.kind == Loop::Kind::kMap && !FollowsAReduction(added))
      return false;
    return positions >= kFewestPositions && largest / positions <= kLargestPosition;
  }

  bool SuitsWeights(const Group& group, size_t member, int64_t positions) const {
    const Loop& product = loops_.loops[group.loops[member]];
    const int rank = product.Rank();
    if (HasAxis(group, member, rank - 2))
      return product.extents[rank - 3] == 1 || HasAxis(group, member, rank - 3);
    const int64_t weights = product.extents[rank - 2] * product.extents[rank - 1];
    return weights * product.extents[rank - 3] <= kSmallWork ||
           (weights <= kMostWeightsPerTile && positions >= std::min(kFewestWholeRows, weights / 256));
  }

  static bool HasAxis(const Group& group, size_t member, int axis) {
    return std::ranges::any_of(group.axes,
                               [&](const SharedAxis& a) { return a.axis_in_loop[member] == axis; });
  }

  bool Join(Group& group, int index) const {
    const Loop& loop = loops_.loops[index];
    Group joined{group.loops};
    joined.loops.insert(joined.loops.begin(), index);
    for (SharedAxis shared : group.axes) {
      const std::optional<int> axis = Match(group, shared, loop);
      if (!axis || HasAxis(joined, 0, *axis)) continue;
      shared.axis_in_loop.insert(shared.axis_in_loop.begin(), *axis);
      joined.axes.push_back(std::move(shared));
    }
    if (!IsWorthwhile(group, joined)) return false;
    group = std::move(joined);
    return true;
  }

  const Loops& loops_;
  std::vector<Group> groups_;      // The last to run comes first.
  std::vector<int> first_reader_;  // Of each buffer: the group that reads it earliest.
  std::vector<bool> after_reduction_;
};

}  // namespace

std::vector<Group> FormGroups(Loops& loops) {
  AlignAxes(loops);
  return Grouping(loops).Run();
}

}  // namespace onnx_fuse::kernels
