#include "src/engine/runtime/task.h"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "src/engine/elementwise/codegen.h"

namespace onnx_fuse::engine {
namespace {

// Every axis has at least two positions, and a tensor has fewer than 2⁴⁵ elements.
constexpr int kMostAxes = 48;
// A thread keeps this much scratch from run to run, so that it stays in the thread's own cache. More comes
// from the host, and goes back to it.
constexpr int64_t kMostKeptBytes = 4 << 20;

struct ThreadMemory {
  std::vector<char> scratch;
  std::vector<char*> bases;
};

// Runs consecutive tiles of a phase on the calling thread.
class Task {
 public:
  Task(const Interpreter& interpreter, const Phase& phase, const Buffers& buffers, int64_t index, Host& host)
      : interpreter_(interpreter), phase_(phase), buffers_(buffers), index_(index), host_(host) {
    thread_local ThreadMemory memory;
    if (phase.scratch_bytes > kMostKeptBytes) {
      borrowed_ = HostMemory(host, phase.scratch_bytes);
      scratch_ = borrowed_.data();
    } else {
      if (std::ssize(memory.scratch) < phase.scratch_bytes + kCacheLine)
        memory.scratch = std::vector<char>(phase.scratch_bytes + kCacheLine);
      scratch_ = AlignedToLine(memory.scratch.data());
    }
    for (const std::vector<Nest>* nests : {&phase.feeders, &phase.nests}) {
      for (const Nest& nest : *nests) {
        if (memory.bases.size() < nest.cursors.size() + 2) memory.bases.resize(nest.cursors.size() + 2);
      }
    }
    bases_ = memory.bases.data();
  }

  void Run() {
    const int64_t first = phase_.tiles * index_ / phase_.tasks;
    const int64_t end = phase_.tiles * (index_ + 1) / phase_.tasks;
    const int rank = phase_.own_axes;
    for (int64_t axis = rank - 1, rest = first; axis >= 0; rest /= phase_.axes[axis--].tiles)
      origin_[axis] = rest % phase_.axes[axis].tiles * phase_.axes[axis].tile;
    for (int64_t tile = first; tile < end; ++tile) {
      int64_t next[kMostAxes];
      std::copy_n(origin_, rank, next);
      for (int axis = rank - 1;
           axis >= 0 && (next[axis] += phase_.axes[axis].tile) >= phase_.axes[axis].extent; --axis)
        next[axis] = 0;
      SetSizes();
      prefetcher_.Clear();
      for (const Fetch& fetch : std::views::reverse(phase_.fetches)) {
        const Cursor& cursor = phase_.nests[fetch.nest].cursors[fetch.cursor];
        const char* start = Base(cursor, phase_.fetches_own_tile ? origin_ : next);
        if (phase_.fetches_own_tile || start != Base(cursor, origin_)) prefetcher_.Add(start, fetch.runs);
      }
      for (const Nest& nest : phase_.feeders) RunNest(nest);
      for (const Nest& nest : phase_.nests) RunNest(nest);
      std::copy_n(next, rank, origin_);
    }
    if (phase_.streams) interpreter_.finish_streaming();
  }

 private:
  char* Start(const Home& home) const {
    switch (home.space) {
      case Home::Space::kInput:
        return static_cast<char*>(const_cast<void*>(buffers_.inputs[home.at]));
      case Home::Space::kPrepared:
        return static_cast<char*>(const_cast<void*>(buffers_.prepared[home.at]));
      case Home::Space::kOutput:
        return static_cast<char*>(buffers_.outputs[home.at]);
      case Home::Space::kScratch:
        return scratch_ + home.at;
      case Home::Space::kTotals:
        return buffers_.workspace + home.at + index_ * phase_.task_totals_bytes;
      default:
        return buffers_.workspace + home.at;
    }
  }

  // Also places the feeders' tile. A window may lie wholly in the padding, but a tile is never empty.
  void SetSizes() {
    const int rank = phase_.own_axes;
    for (int axis = 0; axis < rank; ++axis)
      size_[axis] = std::min(phase_.axes[axis].tile, phase_.axes[axis].extent - origin_[axis]);
    for (int axis = rank; axis < std::ssize(phase_.axes); ++axis) {
      const int64_t extent = phase_.axes[axis].extent;
      const Reach reach = phase_.axes[axis].reach.value_or(Reach{.stride = 1, .span = 1});
      const int64_t start = reach.Start(origin_[axis - rank]);
      origin_[axis] = std::clamp<int64_t>(start, 0, extent - 1);
      size_[axis] =
          std::clamp(start + reach.Length(size_[axis - rank]), origin_[axis] + 1, extent) - origin_[axis];
    }
  }

  char* Base(const Cursor& cursor, const int64_t* origin) const {
    int64_t offset = cursor.offset;
    for (size_t axis = 0; axis < cursor.origin_strides.size(); ++axis)
      offset += origin[axis] * cursor.origin_strides[axis];
    return Start(cursor.home) + offset;
  }

  int64_t Extent(const Nest::Axis& axis) const {
    return axis.factor * (axis.tiled_by < 0 ? 1 : size_[axis.tiled_by]);
  }

  void RunNest(const Nest& nest) {
    for (const Totals& totals : nest.tile_totals) Reset(scratch_, totals);
    char** base = bases_;
    for (const Cursor& cursor : nest.cursors) *base++ = Base(cursor, origin_);
    base[0] = scratch_ + phase_.slots_offset;
    base[1] = reinterpret_cast<char*>(const_cast<float*>(nest.code.constants.data()));
    RunFrom(nest, 0);
  }

  void RunFrom(const Nest& nest, size_t axis) {
    if (nest.routine != nullptr && axis + nest.routine->traits().own_axes == nest.axes.size())
      return RunRoutine(nest, axis);
    if (nest.routine == nullptr && axis + 2 == nest.axes.size()) return RunBlock(nest, axis);
    const int64_t extent = Extent(nest.axes[axis]);
    const auto advance = [&](int64_t steps) {
      for (size_t i = 0; i < nest.cursors.size(); ++i) bases_[i] += steps * nest.cursors[i].strides[axis];
    };
    RunFrom(nest, axis + 1);
    for (int64_t position = 1; position < extent; ++position) {
      advance(1);
      RunFrom(nest, axis + 1);
    }
    advance(1 - extent);
  }

  void RunBlock(const Nest& nest, size_t row_axis) {
    const int64_t rows = Extent(nest.axes[row_axis]);
    const int64_t columns = Extent(nest.axes[row_axis + 1]);
    if (nest.rows_joined == 1)
      return interpreter_.run_block(nest.code, bases_, 0, rows, columns, prefetcher_);
    RepeatPatterns(nest, columns);
    const int64_t long_rows = rows / nest.rows_joined;
    interpreter_.run_block(nest.code, bases_, 0, long_rows, columns * nest.rows_joined, prefetcher_);
    interpreter_.run_block(nest.code, bases_, long_rows, long_rows + 1, rows % nest.rows_joined * columns,
                           prefetcher_);
  }

  void RepeatPatterns(const Nest& nest, int64_t columns) {
    char* pattern = scratch_ + phase_.slots_offset;
    for (const int cursor : nest.repeated) {
      const int64_t bytes = Info(nest.cursors[cursor].type).bytes;
      for (int64_t i = 0; i < columns; ++i) {
        std::memcpy(pattern + i * bytes, bases_[cursor] + i * nest.cursors[cursor].strides.back(), bytes);
      }
      // rows_joined is a power of two.
      for (int64_t done = columns * bytes; done < columns * bytes * nest.rows_joined; done *= 2) {
        std::memcpy(pattern + done, pattern, done);
      }
      pattern += PatternBytes(columns * nest.rows_joined);
    }
  }

  void RunRoutine(const Nest& nest, size_t first_axis) {
    Call call{bases_,
              nest.own_strides.data(),
              nest.types.data(),
              {},
              {},
              nest.epilogue,
              scratch_ + phase_.slots_offset,
              prefetcher_,
              nest.lines_to_fetch,
              &host_};
    for (size_t own = 0; first_axis + own < nest.axes.size(); ++own) {
      const Nest::Axis& axis = nest.axes[first_axis + own];
      call.size[own] = Extent(axis);
      if (axis.tiled_by >= 0) call.origin[own] = origin_[axis.tiled_by];
    }
    nest.routine->Run(call);
  }

  const Interpreter& interpreter_;
  const Phase& phase_;
  const Buffers& buffers_;
  int64_t index_;
  Host& host_;
  HostMemory borrowed_;
  char* scratch_;
  char** bases_;
  Prefetcher prefetcher_;
  int64_t origin_[kMostAxes];  // Of the tile, as is the next.
  int64_t size_[kMostAxes];
};

}  // namespace

void RunTask(const Plan& plan, const Phase& phase, const Buffers& buffers, int64_t index, Host& host) {
  Task(*plan.interpreter, phase, buffers, index, host).Run();
}

void Reset(char* memory, const Totals& totals) {
  std::fill_n(reinterpret_cast<float*>(memory + totals.offset), totals.elements, Identity(totals.reduction));
}

}  // namespace onnx_fuse::engine
