// Gives each buffer a home and each group its tasks.

#include "src/engine/schedule/schedule.h"

#include <algorithm>
#include <optional>

#include "src/engine/elementwise/native.h"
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
        machine_(machine),
        tuning_(machine),
        groups_(FormGroups(loops_, tuning_)),
        lives_(FindLives(loops_, groups_)),
        plan_(plan) {}

  void Run() {
    homes_.resize(loops_.buffers.size());
    layouts_.resize(loops_.buffers.size());
    for (int group = 0; group < std::ssize(groups_); ++group) plan_.phases.push_back(MakePhase(group));
    CompileLargeMaps();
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

  void CompileLargeMaps() {
    std::vector<BlockCode*> blocks;
    const auto add = [&](const Group& group, std::vector<Nest>& nests) {
      for (size_t member = 0; member < nests.size(); ++member) {
        const Loop& loop = loops_.loops[group.loops[member]];
        if (loop.IsMap() && loop.Points() >= tuning_.tile / 4) blocks.push_back(&nests[member].code);
      }
    };
    for (size_t i = 0; i < groups_.size(); ++i) {
      add(groups_[i], plan_.phases[i].nests);
      for (const Group& feeder : groups_[i].feeder) add(feeder, plan_.phases[i].feeders);
    }
    plan_.machine_code = CompileSteps(blocks, machine_);
  }

  Phase MakePhase(int index) {
    Group& group = groups_[index];
    if (group.feeder.empty()) ChooseTiles(loops_, tuning_, group);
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
    const int own_axes = static_cast<int>(group.axes.size());
    const auto add_nests = [&](const Group& members, int first_axis, std::vector<Nest>& nests) {
      for (size_t member = 0; member < members.loops.size(); ++member, ++time_) {
        Nest& nest = nests.emplace_back();
        for (const Access& access : loops_.loops[members.loops[member]].accesses) {
          if (!homes_[access.buffer])
            Place(index, TileLayout(members, member, access), access, scratch, phase, nest);
          nest.cursors.push_back(MakeCursor(members, member, first_axis, access));
          phase.streams |= loops_.buffers[access.buffer].streamed;
        }
        slot_bytes =
            std::max(slot_bytes, CompleteNest(loops_, members, member, first_axis, *plan_.interpreter, nest));
      }
    };
    for (const Group& feeder : group.feeder) {
      for (const SharedAxis& axis : feeder.axes)
        phase.axes.push_back({axis.extent, axis.tile, 1, axis.reach});
      add_nests(feeder, own_axes, phase.feeders);
    }
    phase.own_axes = own_axes;
    add_nests(group, 0, phase.nests);
    PlanPrefetching(loops_, group, tuning_, plan_.interpreter->lanes, phase);
    phase.slots_offset = scratch.size();
    phase.scratch_bytes = scratch.size() + slot_bytes;
    for (std::optional<Home>& home : homes_) {
      if (home && home->space == Home::Space::kTotals) home->space = Home::Space::kWorkspace;
    }
    return phase;
  }

  int64_t TaskCount(const Group& group, int64_t most) const {
    double cycles = group.Cycles(loops_);
    for (const Group& feeder : group.feeder) cycles += feeder.Cycles(loops_);
    return static_cast<int64_t>(
        std::min(Tuning::TasksFor(cycles), static_cast<double>(std::min(most, Team::kMostTasks))));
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

  void Place(int group, const TileLayout& layout, const Access& access, Arena& scratch, Phase& phase,
             Nest& nest) {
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
      const int64_t elements = layouts_[access.buffer].emplace(layout).Elements(buffer.elements);
      home = {Home::Space::kScratch, scratch.Take(elements * Info(buffer.type).bytes, time_, life.last)};
      if (buffer.reduction) nest.tile_totals.push_back({home->at, elements, *buffer.reduction});
    }
  }

  Cursor MakeCursor(const Group& group, size_t member, int first_axis, const Access& access) const {
    Cursor cursor{*homes_[access.buffer], loops_.buffers[access.buffer].type, access.offset,
                  Dims(first_axis + group.axes.size()), access.strides};
    if (const std::optional<TileLayout>& layout = layouts_[access.buffer]) {
      cursor.offset = layout->Shrink(cursor.offset);
      for (int64_t& stride : cursor.strides) stride = layout->Shrink(stride);
      if (!group.feeder.empty()) CountFromImageOrigin(group, member, access, cursor);
    } else {
      for (size_t i = 0; i < group.axes.size(); ++i)
        cursor.origin_strides[first_axis + i] = access.strides[group.axes[i].axis_in_loop[member]];
    }
    const int64_t bytes = Info(cursor.type).bytes;
    cursor.offset *= bytes;
    for (int64_t& stride : cursor.origin_strides) stride *= bytes;
    for (int64_t& stride : cursor.strides) stride *= bytes;
    return cursor;
  }

  // A window counts its positions from the image's corner, and what is fed to it starts at the tile's.
  void CountFromImageOrigin(const Group& host, size_t member, const Access& access, Cursor& cursor) const {
    const std::vector<Access>& fed = loops_.loops[host.feeder[0].loops.back()].accesses;
    if (std::ranges::count(fed, access.buffer, &Access::buffer) == 0) return;
    const int first_own = loops_.loops[host.loops[member]].FirstOwnAxis();
    for (const SharedAxis& axis : host.feeder[0].axes)
      cursor.origin_strides.push_back(axis.reach ? -cursor.strides[first_own + axis.reach->axis] : 0);
  }

  Loops loops_;
  const Machine& machine_;
  Tuning tuning_;
  std::vector<Group> groups_;
  std::vector<Life> lives_;
  Plan& plan_;
  std::vector<std::optional<Home>> homes_;
  std::vector<std::optional<TileLayout>> layouts_;  // Of the buffers in scratch.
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
