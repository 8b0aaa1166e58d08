#ifndef ONNX_FUSE_SRC_ENGINE_SCHEDULE_GROUP_H_
#define ONNX_FUSE_SRC_ENGINE_SCHEDULE_GROUP_H_

// Loops that run together tile by tile, so that what they pass to each other stays in the cache.

#include <optional>
#include <vector>

#include "src/engine/loops/loop.h"
#include "src/engine/machine/tuning.h"

namespace onnx_fuse::engine {

// An axis that every loop of a group has. Work at one position on it never touches what another position
// writes.
struct SharedAxis {
  int64_t extent;
  std::vector<int> axis_in_loop;
  int64_t tile = 1;
  // A feeder's tile lies where its host's does, or covers what that reaches.
  std::optional<Reach> reach;
};

struct Group {
  std::vector<int> loops;        // In running order.
  std::vector<SharedAxis> axes;  // Outermost first.
  Objection apart;               // Why its last loop did not join its readers.
  std::vector<Group> feeder;     // At most one, as in feeders.h. Its axes follow this group's, in order.

  static Group Alone(const Loops& loops, int index);

  // Drops the other loops.
  void KeepFirst(size_t count);
  void SortAxesBy(size_t member);

  bool Shares(size_t member, int axis) const;
  int64_t Positions() const;
  double Cycles(const Loops& all) const;
  // Every tile must start at a multiple of this.
  int64_t UnitOf(const Loops& all, const SharedAxis& axis) const;
  // That its tiles are chosen for.
  int64_t Threads(const Loops& all, const Tuning& tuning) const;
  // Iterations of the largest loop at one position, without a routine's depth.
  int64_t ElementsPerPosition(const Loops& all) const;
  // As the member's routine sees the group.
  Sharing SharingOf(const Loops& all, size_t member, const Tuning& tuning) const;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_SCHEDULE_GROUP_H_
