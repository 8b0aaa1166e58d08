#include "src/engine/schedule/profit.h"

#include <algorithm>

#include "src/engine/machine/integer.h"

namespace onnx_fuse::engine {
namespace {

// A join must leave this many independent positions for the threads to share. It is fixed, so that the order
// of a sum does not depend on their number.
constexpr int64_t kFewestPositions = 8;
// A tile takes this many positions of the innermost axis, to fill its vectors.
constexpr int64_t kPositionsPerTile = 128;

bool IsMuchSmaller(const Loop& loop, int64_t points) { return loop.Points() * 4 <= points; }

}  // namespace

Profit::Profit(const Loops& loops, const Tuning& tuning)
    : loops_(loops), tuning_(tuning), after_reduction_(loops.buffers.size()) {
  for (const Loop& loop : loops.loops) {
    for (const Access& access : loop.accesses) {
      if (access.writes && loop.IsMap() && FollowsAReduction(loop)) after_reduction_[access.buffer] = true;
    }
  }
}

// Whether the loop, however small, passes on the result of a reduction, as a row's statistics do.
bool Profit::FollowsAReduction(const Loop& loop) const {
  return std::ranges::any_of(loop.accesses, [&](const Access& access) {
    return !access.writes && (loops_.buffers[access.buffer].reduction || after_reduction_[access.buffer]);
  });
}

Objection Profit::ObjectToJoin(const Group& before, const Group& after) const {
  const Loop& added = Member(after, 0);
  const bool narrows = after.axes.size() < before.axes.size();
  bool has_routine = false;
  for (size_t member = 0; member < after.loops.size(); ++member) {
    const Loop& loop = Member(after, member);
    if (!loop.IsHeavy()) continue;
    if (loop.routine->traits().uses_threads) return "a routine that uses the threads itself runs alone";
    const Sharing sharing = after.SharingOf(loops_, member, tuning_);
    if (member == 0 || narrows) {
      if (const Objection objection = loop.routine->ObjectTo(sharing); !objection.empty()) return objection;
    }
    if (member == 0) continue;
    has_routine |= loop.Cycles() * 4 > added.Cycles() || !IsMuchSmaller(loop, added.Points());
    if (before.Shares(member - 1, loop.FirstOwnAxis()) && !sharing.cut[0])
      return "a routine's rows are worth more as an axis than its operand's preparation is as a member";
  }
  const auto is_small = [&](int index) { return IsMuchSmaller(loops_.loops[index], added.Points()); };
  if (!has_routine && added.Points() > tuning_.small_work && std::ranges::all_of(before.loops, is_small))
    return "a large loop gains nothing from joining small ones, and alone it is free to choose its tiles";
  if (!narrows && (has_routine || after.Positions() >= kFewestPositions)) return {};
  return ObjectToNarrowing(after);
}

Objection Profit::ObjectToNarrowing(const Group& after) const {
  size_t largest = 0;
  for (size_t member = 1; member < after.loops.size(); ++member) {
    if (Member(after, member).Points() > Member(after, largest).Points()) largest = member;
  }
  const Loop& loop = Member(after, largest);
  const Loop& added = Member(after, 0);
  if (loop.Points() <= tuning_.small_work) return {};
  if (added.IsMap() && IsMuchSmaller(added, loop.Points()) && !FollowsAReduction(added))
    return "work on a broadcast operand is done once, ahead of the rest";
  int64_t tiles = after.Positions();
  if (loop.IsMap() && after.Shares(largest, loop.Rank() - 1))
    tiles = tiles / loop.extents.back() * DivideUp(loop.extents.back(), kPositionsPerTile);
  if (tiles < kFewestPositions) return "too few tiles would be left for the threads";
  if (loop.Points() / tiles > tuning_.largest_position) return "a tile would not stay in the cache";
  return {};
}

Objection Profit::ObjectToGroup(const Group& group) const {
  const size_t member = group.loops.size() - 1;
  const Loop& last = Member(group, member);
  if (!last.IsMap() || last.Points() <= tuning_.small_work || !group.Shares(member, last.Rank() - 1))
    return {};
  if (group.axes.size() == Group::Alone(loops_, group.loops[member]).axes.size()) return {};
  const auto is_small = [&](int index) { return IsMuchSmaller(loops_.loops[index], last.Points()); };
  if (!std::all_of(group.loops.begin(), group.loops.end() - 1, is_small)) return {};
  // They joined in the hope that the large loop that feeds them would too.
  return "small loops would leave a large one only columns to cut its tiles from";
}

}  // namespace onnx_fuse::engine
