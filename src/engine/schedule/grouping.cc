#include "src/engine/schedule/grouping.h"

#include <algorithm>
#include <ranges>

#include "src/engine/schedule/feeders.h"
#include "src/engine/schedule/legality.h"
#include "src/engine/schedule/profit.h"

namespace onnx_fuse::engine {
namespace {

// Works backwards: a loop joins the earliest group that reads what it writes, or else goes in front of all.
// The last group to run comes first.
std::vector<Group> JoinReaders(const Loops& loops, const Profit& profit) {
  std::vector<Group> groups;
  std::vector<int> first_reader(loops.buffers.size(), -1);
  for (int index = static_cast<int>(loops.loops.size()) - 1; index >= 0; --index) {
    const Loop& loop = loops.loops[index];
    int host = -1;
    for (const Access& access : loop.accesses) {
      if (access.writes) host = std::max(host, first_reader[access.buffer]);
    }
    if (host < 0) host = static_cast<int>(groups.size()) - 1;
    Objection objection;
    if (host >= 0) {
      Group joined = Joined(loops, groups[host], index);
      objection = profit.ObjectToJoin(groups[host], joined);
      if (objection.empty()) groups[host] = std::move(joined);
    }
    if (host < 0 || !objection.empty()) {
      host = static_cast<int>(groups.size());
      groups.emplace_back(Group::Alone(loops, index)).apart = objection;
    }
    for (const Access& access : loop.accesses) {
      if (!access.writes) first_reader[access.buffer] = std::max(first_reader[access.buffer], host);
    }
  }
  return groups;
}

}  // namespace

std::vector<Group> FormGroups(Loops& loops, const Tuning& tuning) {
  AlignAxes(loops);
  const Profit profit(loops, tuning);
  std::vector<Group> groups = JoinReaders(loops, profit);
  std::vector<Group> ordered;
  for (Group& group : std::views::reverse(groups)) {
    const Objection objection = profit.ObjectToGroup(group);
    if (objection.empty()) {
      ordered.push_back(std::move(group));
      continue;
    }
    for (const int index : group.loops) ordered.emplace_back(Group::Alone(loops, index)).apart = objection;
    ordered.back().apart = group.apart;
  }
  FormFeeders(loops, tuning, ordered);
  return ordered;
}

}  // namespace onnx_fuse::engine
