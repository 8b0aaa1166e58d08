// Gives each buffer a home and each group its tasks.

#include "src/kernels/plan.h"

#include <algorithm>
#include <optional>

#include "src/kernels/integer.h"
#include "src/kernels/lower.h"
#include "src/kernels/nest.h"
#include "src/kernels/prefetching.h"
#include "src/kernels/tiling.h"

namespace onnx_fuse::kernels {
namespace {

// Waking ONNX Runtime's threads takes a few microseconds, and claiming a task a fraction of one.
constexpr int64_t kFewestParallelCycles = 12000;
constexpr int64_t kTaskCycles = 5000;
constexpr int64_t kMostTasksPerCore = 32;

// When a buffer is in use, counted in loops in running order.
struct Life {
  int first = -1;
  int last = -1;
  int first_group = -1;
  int last_group = -1;
};

// Hands out byte ranges, and takes back those whose last user has run.
class Arena {
 public:
  int64_t Take(int64_t bytes, int now, int until) {
    std::erase_if(taken_, [&](const Range& range) { return range.until < now; });
    bytes = RoundUp(bytes, kCacheLine);
    int64_t start = 0;
    auto next = taken_.begin();
    for (; next != taken_.end() && next->start < start + bytes; ++next) start = next->end;
    taken_.insert(next, {start, start + bytes, until});
    size_ = std::max(size_, start + bytes);
    return start;
  }

  int64_t size() const { return size_; }

 private:
  struct Range {
    int64_t start;
    int64_t end;
    int until;
  };
  std::vector<Range> taken_;  // In address order.
  int64_t size_ = 0;
};

// The same element's position in a buffer that holds only one tile: each shared axis shrinks to the tile's
// size.
class TileLayout {
 public:
  TileLayout(const Group& group, size_t member, const Access& access) {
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

  int64_t Shrink(int64_t position) const {
    for (const auto& [stride, extent, tile] : digits_) {
      position = position / (stride * extent) * (stride * tile) + position % (stride * extent);
    }
    return position / row_ * padded_row_ + position % row_;
  }

  int64_t Elements(int64_t whole) const {
    for (const auto& [stride, extent, tile] : digits_)
      whole = DivideUp(whole, stride * extent) * (stride * tile);
    return DivideUp(whole, row_) * padded_row_;
  }

 private:
  std::vector<std::array<int64_t, 3>> digits_;
  int64_t row_ = 1;
  int64_t padded_row_ = 1;
};

class Planner {
 public:
  Planner(Loops loops, const Isa& isa, int cores, Plan& plan)
      : loops_(std::move(loops)), groups_(FormGroups(loops_)), isa_(isa), cores_(cores), plan_(plan) {}

  void Run() {
    FindLives();
    homes_.resize(loops_.buffers.size());
    for (int group = 0; group < std::ssize(groups_); ++group) plan_.phases.push_back(MakePhase(group));
    plan_.workspace_bytes = workspace_.size();
    for (int input = 0; input < std::ssize(loops_.buffers); ++input) {
      if (loops_.buffers[input].role != Buffer::Role::kInput) continue;
      plan_.input_bytes.push_back(Bytes(input));
      for (int output = 0; output < std::ssize(loops_.buffers); ++output) {
        if (loops_.buffers[output].role == Buffer::Role::kOutput)
          plan_.may_alias.push_back(MayAlias(input, output));
      }
    }
  }

 private:
  int64_t Bytes(int buffer) const { return loops_.buffers[buffer].Bytes(); }

  void FindLives() {
    lives_.resize(loops_.buffers.size());
    int time = 0;
    for (int group = 0; group < std::ssize(groups_); ++group) {
      for (const int loop : groups_[group].loops) {
        for (const Access& access : loops_.loops[loop].accesses) {
          Life& life = lives_[access.buffer];
          life = life.first < 0 ? Life{time, time, group, group}
                                : Life{life.first, time, life.first_group, group};
        }
        ++time;
      }
    }
  }

  // True if each element of the input is last read no later than the step that overwrites it.
  bool MayAlias(int input, int output) const {
    const Life& read = lives_[input];
    const Life& written = lives_[output];
    // No loop writes an empty output.
    if (read.last_group < written.first_group || written.first < 0) return true;
    if (read.last > written.first || read.last_group != written.first_group) return false;
    if (loops_.buffers[input].type != loops_.buffers[output].type) return false;
    // Within the group, all must walk both buffers whole and in order, and so cut them into the same tiles.
    const Group& group = groups_[read.last_group];
    Dims tiling;
    for (size_t member = 0; member < group.loops.size(); ++member) {
      const Loop& loop = loops_.loops[group.loops[member]];
      for (const Access& access : loop.accesses) {
        if (access.buffer != input && !(access.buffer == output && access.writes)) continue;
        if (loop.kind != Loop::Kind::kMap || access.offset != 0 ||
            loop.Points() != loops_.buffers[input].elements ||
            access.strides != ContiguousStrides(loop.extents)) {
          return false;
        }
        Dims strides;
        for (const SharedAxis& axis : group.axes)
          strides.push_back(access.strides[axis.axis_in_loop[member]]);
        if (!tiling.empty() && tiling != strides) return false;
        tiling = std::move(strides);
      }
    }
    return true;
  }

  Phase MakePhase(int index) {
    Group& group = groups_[index];
    ChooseTiles(loops_, cores_, group);
    const int64_t reducing_tasks = TileReducedAxis(loops_, group);
    Phase phase;
    for (const SharedAxis& axis : group.axes) {
      phase.axes.push_back({axis.extent, axis.tile, DivideUp(axis.extent, axis.tile)});
      phase.tiles *= phase.axes.back().tiles;
    }
    phase.tasks = TaskCount(
        group, std::min(phase.tiles, reducing_tasks > 0 ? reducing_tasks : kMostTasksPerCore * cores_));
    if (reducing_tasks > 0) PlaceTaskTotals(index, phase);

    Arena scratch;
    int64_t slot_bytes = 0;
    for (size_t member = 0; member < group.loops.size(); ++member, ++time_) {
      const Loop& loop = loops_.loops[group.loops[member]];
      Nest nest{loop.kind};
      for (const Access& access : loop.accesses) {
        if (!homes_[access.buffer]) Place(index, member, access, scratch, phase, nest);
        nest.cursors.push_back(MakeCursor(group, member, access));
        phase.streams |= loops_.buffers[access.buffer].streamed;
      }
      CompleteNest(loops_, group, member, isa_, nest);
      slot_bytes = std::max(slot_bytes, nest.slot_bytes);
      phase.nests.push_back(std::move(nest));
    }
    PlanPrefetching(loops_, group, isa_.interpreter.lanes, phase);
    phase.slots_offset = scratch.size();
    phase.scratch_bytes = scratch.size() + slot_bytes;
    for (std::optional<Home>& home : homes_) {
      if (home && home->space == Home::Space::kTotals) home->space = Home::Space::kWorkspace;
    }
    return phase;
  }

  int64_t TaskCount(const Group& group, int64_t most) const {
    double cycles = 0;
    for (const int loop : group.loops) {
      cycles += static_cast<double>(loops_.loops[loop].Points()) *
                static_cast<double>(loops_.loops[loop].Cost()) / 16;
    }
    if (cycles < kFewestParallelCycles) return 1;

    return static_cast<int64_t>(std::min(cycles / kTaskCycles, static_cast<double>(most)));
  }

  // The first task's copy ends up holding the result.
  void PlaceTaskTotals(int group, Phase& phase) {
    std::vector<int> buffers;
    int until = group;
    for (const Access& access : loops_.loops[groups_[group].loops[0]].accesses) {
      const Buffer& buffer = loops_.buffers[access.buffer];
      if (!access.writes || buffer.reduction == Op::kCopy) continue;
      buffers.push_back(access.buffer);
      phase.totals.push_back({phase.task_totals_bytes, buffer.elements, buffer.reduction});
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
    if (buffer.role != Buffer::Role::kTemporary) {
      home = {buffer.role == Buffer::Role::kInput ? Home::Space::kInput : Home::Space::kOutput, buffer.port};
    } else if (life.first_group != life.last_group || life.first == life.last) {
      home = {Home::Space::kWorkspace, workspace_.Take(Bytes(access.buffer), group, life.last_group)};
      if (buffer.reduction != Op::kCopy)
        phase.totals.push_back({home->at, buffer.elements, buffer.reduction});
    } else {
      const int64_t elements = TileLayout(groups_[group], member, access).Elements(buffer.elements);
      home = {Home::Space::kScratch, scratch.Take(elements * Info(buffer.type).bytes, time_, life.last)};
      if (buffer.reduction != Op::kCopy) nest.tile_totals.push_back({home->at, elements, buffer.reduction});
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
  std::vector<Group> groups_;
  const Isa& isa_;
  int cores_;
  Plan& plan_;
  std::vector<Life> lives_;
  std::vector<std::optional<Home>> homes_;
  Arena workspace_;
  int time_ = 0;
};

}  // namespace

Plan MakePlan(const program::Program& program, std::span<const Dims> inputs, const Isa& isa, int cores) {
  const std::vector<Dims> shapes = InferShapes(program, inputs);
  Plan plan{&isa};
  for (const auto& [value, type] : program.outputs) {
    plan.output_shapes.push_back(shapes[value]);
    plan.output_bytes.push_back(program::ElementCount(shapes[value]) * Info(type).bytes);
  }
  Planner(Lower(program, shapes), isa, cores, plan).Run();
  return plan;
}

}  // namespace onnx_fuse::kernels
