// Compiles the interpreter once for each instruction set.

#include "src/engine/elementwise/interpreter.h"

#include <algorithm>
#include <utility>

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/elementwise/interpreter.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/cache_control.h"
#include "src/engine/elementwise/compute_steps-inl.h"
#include "src/engine/elementwise/memory_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

void Return(const Step*, char* const*, const Edge*, int64_t, int64_t, Raw, Raw, Raw, Raw, Raw, Raw, Raw,
            Raw) {}

Handler Select(const StepKind& kind, const Place& first) {
  switch (kind.action) {
    case Action::kLoad:
      return LoadHandler(kind, first.column_stride);
    case Action::kStore:
    case Action::kStream:
      return StoreHandler(kind);
    case Action::kApply:
    case Action::kApplyReversed:
      return ApplyHandler(kind);
    case Action::kReturn:
      return reinterpret_cast<Handler>(&Return);
    default:
      return ReduceHandler(kind);
  }
}

HWY_INLINE void RunStrip(const Site& site) {
  Strip strip;
  ONNX_FUSE_EACH_VECTOR(j) strip[j] = hn::Zero(D());
  Enter(site, strip);
}

// Runs the strips of one block.
class BlockRun {
 public:
  HWY_INLINE BlockRun(const BlockCode& code, char* const* bases, int64_t columns, Prefetcher& prefetcher)
      : code_(code),
        bases_(bases),
        columns_(columns),
        prefetcher_(prefetcher),
        wide_end_(code.wide.empty() ? 0 : columns / kStripLanes * kStripLanes) {
    edge_.ends = {};
  }

  HWY_INLINE void RunBand(int64_t band, int rows) {
    edge_.rows = rows;
    if (!code_.begin_band.empty()) RunStrip({code_.begin_band.data(), bases_, &edge_, band, 0});
    const int64_t left_over = columns_ - wide_end_;
    // A band of few rows may need fewer wide strips than tall ones.
    const bool tall = !code_.tall.empty() && (left_over > kStripLanes || left_over <= rows * kLanes);
    if (left_over > 0) tall ? ShapeEdge(rows, (left_over - 1) % kLanes + 1) : ShapeEdge(0, left_over);
    const bool may_loop = code_.lines_to_fetch == 0;
    const bool wide_loops = may_loop && code_.wide_loops && wide_end_ > 0;
    if (wide_loops) RunUpTo({band + rows, wide_end_}, code_.wide, band, 0);
    for (int64_t row = band; row < band + rows && (!wide_loops || (!tall && left_over > 0)); ++row) {
      for (int64_t column = 0; !wide_loops && column < wide_end_; column += kStripLanes)
        Run(code_.wide, row, column);
      if (!tall && left_over > 0) Run(code_.ragged_wide, row, wide_end_);
    }
    int64_t column = wide_end_;
    if (tall && may_loop && code_.tall_loops && rows == kStripVectors && left_over >= kLanes) {
      column = columns_ / kLanes * kLanes;
      RunUpTo({band, column}, code_.tall, band, wide_end_);
    }
    for (; tall && column < columns_; column += kLanes) {
      const int width = std::min<int64_t>(kLanes, columns_ - column);
      if (rows < kStripVectors) ShapeEdge(rows, width);
      Run(rows == kStripVectors && width == kLanes ? code_.tall : code_.ragged_tall, band, column);
    }
    if (!code_.end_band.empty()) RunStrip({code_.end_band.data(), bases_, &edge_, band, 0});
  }

 private:
  static constexpr int kStripLanes = kStripVectors * kLanes;

  // For a tall strip of rows × columns or, with no rows, a wide one.
  HWY_INLINE void ShapeEdge(int rows, int columns) {
    if (std::pair(rows, columns) == shape_) return;
    shape_ = {rows, columns};
    ONNX_FUSE_EACH_VECTOR(j) {
      const int tall_lanes = j < rows ? columns : 0;
      edge_.Set(j, rows == 0 ? std::clamp(columns - j * kLanes, 0, kLanes) : tall_lanes);
    }
  }

  HWY_INLINE void Run(const std::vector<Step>& steps, int64_t row, int64_t column) {
    if (code_.lines_to_fetch > 0) prefetcher_.Fetch(code_.lines_to_fetch);
    RunStrip({steps.data(), bases_, &edge_, row, column});
  }

  HWY_INLINE void RunUpTo(StripEnds ends, const std::vector<Step>& steps, int64_t row, int64_t column) {
    edge_.ends = ends;
    RunStrip({steps.data(), bases_, &edge_, row, column});
    edge_.ends = {};
  }

  Edge edge_;
  const BlockCode& code_;
  char* const* bases_;
  int64_t columns_;
  Prefetcher& prefetcher_;
  int64_t wide_end_;
  std::pair<int, int> shape_;
};

void RunBlock(const BlockCode& code, char* const* bases, int64_t first_row, int64_t end_row, int64_t columns,
              Prefetcher& prefetcher) {
  if (!code.begin_block.empty()) RunStrip({code.begin_block.data(), bases, nullptr, 0, 0});
  BlockRun block(code, bases, columns, prefetcher);
  for (int64_t band = first_row; band < end_row; band += kStripVectors) {
    block.RunBand(band, std::min<int64_t>(kStripVectors, end_row - band));
  }
}

void FinishStreaming() { hwy::FlushStream(); }

constexpr Interpreter kInterpreter = {kLanes, Select, RunBlock, FinishStreaming};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Interpreter& InterpreterFor(const Machine& machine) {
  return *ONNX_FUSE_FOR_MACHINE(machine, kInterpreter);
}

}  // namespace onnx_fuse::engine
#endif
