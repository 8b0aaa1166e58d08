// Compiles the interpreter once for each instruction set.

#include <algorithm>

#include "src/kernels/isa.h"

#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_NEON_WITHOUT_AES))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/kernels/interpreter.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "hwy/cache_control.h"
#include "src/kernels/compute_steps-inl.h"
#include "src/kernels/memory_steps-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::kernels::HWY_NAMESPACE {
namespace {

void Return(const Step*, char* const*, const int*, int64_t, int64_t, Raw, Raw, Raw, Raw, Raw, Raw, Raw, Raw) {
}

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

void RunBlock(const BlockCode& code, char* const* bases, int64_t first_row, int64_t end_row, int64_t columns,
              Prefetcher& prefetcher) {
  constexpr int kStripLanes = kStripVectors * kLanes;
  const Step* const wide = code.wide.data();
  const int64_t wide_end = code.wide.empty() ? 0 : columns / kStripLanes * kStripLanes;
  const bool ragged_rows = code.tall.empty() && wide_end < columns;
  const int lines = code.lines_to_fetch;
  int lanes[kStripVectors];
  if (ragged_rows) {
    ONNX_FUSE_EACH_VECTOR(j) lanes[j] = std::clamp<int64_t>(columns - wide_end - j * kLanes, 0, kLanes);
  }
  for (int64_t band = first_row; band < end_row; band += kStripVectors) {
    const int rows = std::min<int64_t>(kStripVectors, end_row - band);
    if (!code.begin_band.empty()) RunStrip({code.begin_band.data(), bases, &rows, band, 0});
    for (int64_t row = band; row < band + rows; ++row) {
      for (int64_t column = 0; column < wide_end; column += kStripLanes) {
        prefetcher.Fetch(lines);
        RunStrip({wide, bases, nullptr, row, column});
      }
      if (!ragged_rows) continue;
      prefetcher.Fetch(lines);
      RunStrip({code.ragged.data(), bases, lanes, row, wide_end});
    }
    for (int64_t column = wide_end; !ragged_rows && column < columns; column += kLanes) {
      const int width = std::min<int64_t>(kLanes, columns - column);
      const bool whole = rows == kStripVectors && width == kLanes;
      if (!whole) {
        ONNX_FUSE_EACH_VECTOR(j) lanes[j] = j < rows ? width : 0;
      }
      prefetcher.Fetch(lines);
      RunStrip({whole ? code.tall.data() : code.ragged.data(), bases, lanes, band, column});
    }
    if (!code.end_band.empty()) RunStrip({code.end_band.data(), bases, &rows, band, 0});
  }
}

void FinishStreaming() { hwy::FlushStream(); }

constexpr Interpreter kInterpreter = {kLanes, Select, RunBlock, FinishStreaming};

}  // namespace
}  // namespace onnx_fuse::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::kernels {

Interpreter InterpreterFor([[maybe_unused]] Target target) {
#if HWY_TARGETS & HWY_AVX3
  if (target >= Target::kAvx512) return N_AVX3::kInterpreter;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (target >= Target::kAvx2) return N_AVX2::kInterpreter;
#endif
  return HWY_STATIC_DISPATCH(kInterpreter);
}

}  // namespace onnx_fuse::kernels
#endif
