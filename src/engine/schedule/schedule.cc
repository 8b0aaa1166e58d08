// Gives each buffer a home and each group its tasks.

#include "src/engine/schedule/schedule.h"

#include <algorithm>
#include <optional>

#include "src/engine/machine/integer.h"
#include "src/engine/machine/team.h"
#include "src/engine/schedule/grouping.h"
#include "src/engine/schedule/memory.h"
#include "src/engine/schedule/nest.h"
#include "src/engine/schedule/prefetching.h"
#include "src/engine/schedule/routines.h"
#include "src/engine/schedule/tiling.h"

namespace onnx_fuse::engine {
namespace {

class Scheduler {
 public:
  Scheduler(Loops loops, const Machine& machine, Plan& plan)
      : loops_(std::move(loops)),
        tuning_(machine),
        groups_(FormGroups(loops_, tuning_)),
        lives_(FindLives(loops_, groups_)),
        plan_(plan) {}

  void Run() {
    homes_.resize(loops_.buffers.size());
    for (int group = 0; group < std::ssize(groups_); ++group) plan_.phases.push_back(MakePhase(group));
    plan_.preparations = std::move(loops_.preparations);
    plan_.workspace_bytes = workspace_.size();
    for (int input = 0; input < std::ssize(loops_.buffers); ++input) {
      if (loops_.buffers[input].role != Buffer::Role::kInput) continue;
      plan_.input_bytes.push_back(Bytes(input));
      for (int output = 0; output < std::ssize(loops_.buffers); ++output) {
        if (loops_.buffers[output].role == Buffer::Role::kOutput)
          plan_.may_alias.push_back(MayAlias(loops_, groups_, lives_, input, output));
      }
    }
  }

 private:
  int64_t Bytes(int buffer) const { return loops_.buffers[buffer].Bytes(); }

  Phase MakePhase(int index) {
    Group& group = groups_[index];
    ChooseTiles(loops_, tuning_, group);
    const int64_t reducing_tasks = TileReducedAxis(loops_, tuning_, group);
    Phase phase{.apart = group.apart};
    for (const SharedAxis& axis : group.axes) {
      phase.axes.push_back({axis.extent, axis.tile, DivideUp(axis.extent, axis.tile)});
      phase.tiles *= phase.axes.back().tiles;
    }
    phase.tasks =
        TaskCount(group, std::min(phase.tiles, reducing_tasks > 0 ? reducing_tasks : tuning_.most_tasks));
    if (reducing_tasks > 0) PlaceTaskTotals(index, phase);

    Arena scratch;
    int64_t slot_bytes = 0;
    for (size_t member = 0; member < group.loops.size(); ++member, ++time_) {
      const Loop& loop = loops_.loops[group.loops[member]];
      Nest nest;
      for (const Access& access : loop.accesses) {
        if (!homes_[access.buffer]) Place(index, member, access, scratch, phase, nest);
        nest.cursors.push_back(MakeCursor(group, member, access));
        phase.streams |= loops_.buffers[access.buffer].streamed;
      }
      slot_bytes = std::max(slot_bytes, CompleteNest(loops_, group, member, *plan_.interpreter, nest));
      phase.nests.push_back(std::move(nest));
    }
    PlanPrefetching(loops_, group, tuning_, plan_.interpreter->lanes, phase);
    phase.slots_offset = scratch.size();
    phase.scratch_bytes = scratch.size() + slot_bytes;
    for (std::optional<Home>& home : homes_) {
      if (home && home->space == Home::Space::kTotals) home->space = Home::Space::kWorkspace;
    }
    return phase;
  }

  int64_t TaskCount(const Group& group, int64_t most) const {
    double cycles = 0;
    for (const int loop : group.loops) cycles += loops_.loops[loop].Cycles();
    if (cycles < Tuning::kFewestParallelCycles) return 1;
    return static_cast<int64_t>(
        std::min(cycles / Tuning::kTaskCycles, static_cast<double>(std::min(most, Team::kMostTasks))));
  }

  // The first task's copy ends up holding the result.
  void PlaceTaskTotals(int group, Phase& phase) {
    std::vector<int> buffers;
    int until = group;
    for (const Access& access : loops_.loops[groups_[group].loops[0]].accesses) {
      const Buffer& buffer = loops_.buffers[access.buffer];
      if (!access.writes || !buffer.reduction) continue;
      buffers.push_back(access.buffer);
      phase.totals.push_back({phase.task_totals_bytes, buffer.elements, *buffer.reduction});
      phase.task_totals_bytes += RoundUp(Bytes(access.buffer), kCacheLine);
      until = std::max(until, lives_[access.buffer].last_group);
    }
    const int64_t start = workspace_.Take(phase.task_totals_bytes * phase.tasks, group, until);
    for (size_t i = 0; i < buffers.size(); ++i)
      homes_[buffers[i]] = {Home::Space::kTotals, phase.totals[i].offset += start};
  }

  void Place(int group, size_t member, const Access& access, Arena& scratch, Phase& phase, Nest& nest) {
    const Buffer& buffer = loops_.buffers[access.buffer];
    const Life& life = lives_[access.buffer];
    std::optional<Home>& home = homes_[access.buffer];
    if (buffer.role == Buffer::Role::kInput) {
      home = {Home::Space::kInput, buffer.port};
    } else if (buffer.role == Buffer::Role::kPrepared) {
      home = {Home::Space::kPrepared, buffer.port};
    } else if (buffer.role == Buffer::Role::kOutput) {
      home = {Home::Space::kOutput, buffer.port};
    } else if (life.first_group != life.last_group || life.first == life.last) {
      home = {Home::Space::kWorkspace, workspace_.Take(Bytes(access.buffer), group, life.last_group)};
      if (buffer.reduction) phase.totals.push_back({home->at, buffer.elements, *buffer.reduction});
    } else {
      const int64_t elements = TileLayout(groups_[group], member, access).Elements(buffer.elements);
      home = {Home::Space::kScratch, scratch.Take(elements * Info(buffer.type).bytes, time_, life.last)};
      if (buffer.reduction) nest.tile_totals.push_back({home->at, elements, *buffer.reduction});
    }
  }

  Cursor MakeCursor(const Group& group, size_t member, const Access& access) const {
    Cursor cursor{*homes_[access.buffer], loops_.buffers[access.buffer].type, access.offset,
                  Dims(group.axes.size()), access.strides};
    const int64_t bytes = Info(cursor.type).bytes;
    if (cursor.home.space == Home::Space::kScratch) {
      const TileLayout layout(group, member, access);
      cursor.offset = layout.Shrink(cursor.offset);
      for (int64_t& stride : cursor.strides) stride = layout.Shrink(stride);
    } else {
      for (size_t i = 0; i < group.axes.size(); ++i) {
        cursor.tile_strides[i] =
            access.strides[group.axes[i].axis_in_loop[member]] * group.axes[i].tile * bytes;
      }
    }
    cursor.offset *= bytes;
    for (int64_t& stride : cursor.strides) stride *= bytes;
    return cursor;
  }

  Loops loops_;
  Tuning tuning_;
  std::vector<Group> groups_;
  std::vector<Life> lives_;
  Plan& plan_;
  std::vector<std::optional<Home>> homes_;
  Arena workspace_;
  int time_ = 0;
};

}  // namespace

Plan MakePlan(const program::Program& program, std::span<const Dims> inputs, const Machine& machine) {
  const std::vector<Dims> shapes = InferShapes(program, inputs);
  Plan plan{&InterpreterFor(machine), machine.threads};
  for (const auto& [value, type] : program.outputs) {
    plan.output_shapes.push_back(shapes[value]);
    plan.output_bytes.push_back(program::ElementCount(shapes[value]) * Info(type).bytes);
  }
  Scheduler(LowerInStages(program, shapes, machine), machine, plan).Run();
  return plan;
}

}  // namespace onnx_fuse::engine
