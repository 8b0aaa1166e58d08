#include "src/kernels/run.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <exception>
#include <functional>
#include <ranges>

#include "src/kernels/codegen.h"
#include "src/kernels/integer.h"

namespace onnx_fuse::kernels {
namespace {

// Every axis has at least two positions, and a tensor has fewer than 2⁴⁵ elements.
constexpr int kMostAxes = 48;

char* Aligned(void* memory) {
  return static_cast<char*>(memory) + (-reinterpret_cast<uintptr_t>(memory) & (kCacheLine - 1));
}

// Kept by each thread from run to run, so that a repeated run allocates nothing.
struct ThreadMemory {
  std::vector<char> scratch;
  std::vector<char*> bases;
};

struct Buffers {
  std::span<const void* const> inputs;
  std::span<void* const> outputs;
  char* workspace;
};

void Reset(char* memory, const Totals& totals) {
  std::fill_n(reinterpret_cast<float*>(memory + totals.offset), totals.elements, Identity(totals.reduction));
}

// Runs consecutive tiles of a phase on the calling thread.
class Task {
 public:
  Task(const Isa& isa, const Phase& phase, const Buffers& buffers, int64_t index)
      : isa_(isa), phase_(phase), buffers_(buffers), index_(index) {
    thread_local ThreadMemory memory;
    if (std::ssize(memory.scratch) < phase.scratch_bytes + kCacheLine)
      memory.scratch.resize(phase.scratch_bytes + kCacheLine);
    for (const Nest& nest : phase.nests) {
      if (memory.bases.size() < nest.cursors.size() + 2) memory.bases.resize(nest.cursors.size() + 2);
    }
    scratch_ = Aligned(memory.scratch.data());
    bases_ = memory.bases.data();
  }

  void Run() {
    const int64_t first = phase_.tiles * index_ / phase_.tasks;
    const int64_t end = phase_.tiles * (index_ + 1) / phase_.tasks;
    const int rank = static_cast<int>(phase_.axes.size());
    for (int64_t axis = rank - 1, rest = first; axis >= 0; rest /= phase_.axes[axis--].tiles) {
      tile_[axis] = rest % phase_.axes[axis].tiles;
    }
    for (int64_t tile = first; tile < end; ++tile) {
      int64_t next[kMostAxes];
      std::copy_n(tile_, rank, next);
      for (int axis = rank - 1; axis >= 0 && ++next[axis] == phase_.axes[axis].tiles; --axis) next[axis] = 0;
      prefetcher_.Clear();
      for (const Fetch& fetch : std::views::reverse(phase_.fetches)) {
        const Cursor& cursor = phase_.nests[fetch.nest].cursors[fetch.cursor];
        const char* start = Base(cursor, phase_.fetches_own_tile ? tile_ : next);
        if (phase_.fetches_own_tile || start != Base(cursor, tile_)) prefetcher_.Add(start, fetch.runs);
      }
      for (const Nest& nest : phase_.nests) RunNest(nest);
      std::copy_n(next, rank, tile_);
    }
    if (phase_.streams) isa_.interpreter.finish_streaming();
  }

 private:
  char* Start(const Home& home) const {
    switch (home.space) {
      case Home::Space::kInput:
        return static_cast<char*>(const_cast<void*>(buffers_.inputs[home.at]));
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

  char* Base(const Cursor& cursor, const int64_t* tile) const {
    int64_t offset = cursor.offset;
    for (size_t axis = 0; axis < cursor.tile_strides.size(); ++axis)
      offset += tile[axis] * cursor.tile_strides[axis];
    return Start(cursor.home) + offset;
  }

  int64_t Extent(const Nest::Axis& axis) const {
    if (axis.tiled_by < 0) return axis.factor;
    const Phase::Axis& tiled = phase_.axes[axis.tiled_by];
    return axis.factor * std::min(tiled.tile, tiled.extent - tile_[axis.tiled_by] * tiled.tile);
  }

  void RunNest(const Nest& nest) {
    for (const Totals& totals : nest.tile_totals) Reset(scratch_, totals);
    char** base = bases_;
    for (const Cursor& cursor : nest.cursors) *base++ = Base(cursor, tile_);
    base[0] = scratch_ + phase_.slots_offset;
    base[1] = reinterpret_cast<char*>(const_cast<float*>(nest.constants.data()));
    RunFrom(nest, 0);
  }

  void RunFrom(const Nest& nest, size_t axis) {
    if (axis + (nest.kind == Loop::Kind::kMatMul ? 3 : 2) == nest.axes.size()) return RunBlock(nest, axis);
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
    if (nest.kind == Loop::Kind::kMatMul) return Multiply(nest, row_axis, rows, columns);
    if (nest.kind == Loop::Kind::kGather) return Gather(nest, row_axis, rows, columns);
    if (nest.rows_joined == 1)
      return isa_.interpreter.run_block(nest.code, bases_, 0, rows, columns, prefetcher_);
    RepeatPatterns(nest, columns);
    const int64_t long_rows = rows / nest.rows_joined;
    isa_.interpreter.run_block(nest.code, bases_, 0, long_rows, columns * nest.rows_joined, prefetcher_);
    isa_.interpreter.run_block(nest.code, bases_, long_rows, long_rows + 1, rows % nest.rows_joined * columns,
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

  void Multiply(const Nest& nest, size_t row_axis, int64_t rows, int64_t columns) {
    const auto stride = [&](int cursor, size_t axis) {
      return nest.cursors[cursor].strides[axis] / Info(nest.cursors[cursor].type).bytes;
    };
    isa_.multiply(
        {nest.weights, rows, columns, nest.axes.back().factor, bases_[0], stride(0, row_axis), bases_[1],
         stride(1, row_axis + 2), reinterpret_cast<float*>(bases_[2]), stride(2, row_axis)},
        prefetcher_, nest.code.lines_to_fetch);
  }

  void Gather(const Nest& nest, size_t row_axis, int64_t rows, int64_t columns) const {
    const int64_t bytes = Info(nest.cursors[0].type).bytes;
    const auto column_stride = [&](int cursor) { return nest.cursors[cursor].strides.back(); };
    const int64_t run = column_stride(0) == bytes && column_stride(2) == bytes ? columns : 1;
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; column += run) {
        const auto at = [&](int cursor) {
          return bases_[cursor] + row * nest.cursors[cursor].strides[row_axis] +
                 column * column_stride(cursor);
        };
        const int64_t index = nest.cursors[1].type == Type::kI64 ? *reinterpret_cast<const int64_t*>(at(1))
                                                                 : *reinterpret_cast<const int32_t*>(at(1));
        if (index < -nest.table_rows || index >= nest.table_rows) {
          throw program::Error("index " + std::to_string(index) + " is out of range for a table of " +
                               std::to_string(nest.table_rows) + " rows");
        }
        std::memcpy(at(2), at(0) + (index < 0 ? index + nest.table_rows : index) * nest.table_row_bytes,
                    run * bytes);
      }
    }
  }

  const Isa& isa_;
  const Phase& phase_;
  const Buffers& buffers_;
  int64_t index_;
  char* scratch_;
  char** bases_;
  Prefetcher prefetcher_;
  int64_t tile_[kMostAxes];  // The tile's position on each axis.
};

// In task order, so that the result does not depend on which thread finished first.
void CombineTaskTotals(const Phase& phase, char* workspace) {
  for (const Totals& totals : phase.totals) {
    auto* result = reinterpret_cast<float*>(workspace + totals.offset);
    for (int64_t task = 1; task < phase.tasks; ++task) {
      const auto* part = reinterpret_cast<float*>(workspace + totals.offset + task * phase.task_totals_bytes);
      if (totals.reduction == Op::kSum) {
        std::transform(result, result + totals.elements, part, result, std::plus());
        continue;
      }
      std::transform(result, result + totals.elements, part, result, [&](float best, float other) {
        return std::isnan(other) || (totals.reduction == Op::kReduceMax ? other > best : other < best) ? other
                                                                                                       : best;
      });
    }
  }
}

void RunPhase(const Isa& isa, const Phase& phase, const Buffers& buffers, Host& host) {
  for (int64_t copy = 0; copy < (phase.task_totals_bytes > 0 ? phase.tasks : 1); ++copy) {
    for (const Totals& totals : phase.totals)
      Reset(buffers.workspace + copy * phase.task_totals_bytes, totals);
  }
  if (phase.tasks == 1) return Task(isa, phase, buffers, 0).Run();
  struct Work {
    const Isa& isa;
    const Phase& phase;
    const Buffers& buffers;
    std::atomic_flag failed;
    std::exception_ptr failure;
  } work{isa, phase, buffers};
  host.ParallelFor(
      phase.tasks,
      [](void* context, size_t index) {
        Work& shared = *static_cast<Work*>(context);
        try {
          Task(shared.isa, shared.phase, shared.buffers, static_cast<int64_t>(index)).Run();
        } catch (...) {
          if (!shared.failed.test_and_set()) shared.failure = std::current_exception();
        }
      },
      &work);
  if (work.failure) std::rethrow_exception(work.failure);
  if (phase.task_totals_bytes > 0) CombineTaskTotals(phase, buffers.workspace);
}

// Whether running would overwrite some of the input before it is read.
bool IsClobbered(const Plan& plan, size_t input, const void* data, std::span<void* const> outputs) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  for (size_t output = 0; output < outputs.size(); ++output) {
    const auto other = reinterpret_cast<uintptr_t>(outputs[output]);
    const bool overlaps =
        start < other + plan.output_bytes[output] && other < start + plan.input_bytes[input];
    if (overlaps && (start != other || !plan.may_alias[input * outputs.size() + output])) return true;
  }
  return false;
}

}  // namespace

void Run(const Plan& plan, std::span<const void* const> inputs, std::span<void* const> outputs, Host& host) {
  std::vector<const void*> moved;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.input_bytes[i] == 0 || !IsClobbered(plan, i, inputs[i], outputs)) continue;
    if (moved.empty()) moved.assign(inputs.begin(), inputs.end());
    moved[i] = std::memcpy(host.Allocate(plan.input_bytes[i]), inputs[i], plan.input_bytes[i]);
  }
  alignas(kCacheLine) char small_workspace[8192];
  char* const workspace = plan.workspace_bytes <= std::ssize(small_workspace)
                              ? small_workspace
                              : Aligned(host.Allocate(plan.workspace_bytes + kCacheLine));
  const Buffers buffers{moved.empty() ? inputs : moved, outputs, workspace};
  for (const Phase& phase : plan.phases) RunPhase(*plan.isa, phase, buffers, host);
}

}  // namespace onnx_fuse::kernels
