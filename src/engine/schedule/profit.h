#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_PROFIT_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_PROFIT_H_

// Whether running loops together pays.

#include <vector>

#include "src/engine/machine/tuning.h"
#include "src/engine/schedule/group.h"

namespace onnx_fuse::engine {

class Profit {
 public:
  Profit(const Loops& loops, const Tuning& tuning);

  // `after` is `before` with one more loop in front.
  Objection ObjectToJoin(const Group& before, const Group& after) const;
  // For a group that nothing more will join.
  Objection ObjectToGroup(const Group& group) const;

 private:
  const Loop& Member(const Group& group, size_t member) const { return loops_.loops[group.loops[member]]; }
  bool FollowsAReduction(const Loop& loop) const;
  Objection ObjectToNarrowing(const Group& after) const;

  const Loops& loops_;
  const Tuning& tuning_;
  std::vector<bool> after_reduction_;  // Of each buffer.
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_PROFIT_H_
