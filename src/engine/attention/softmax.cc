#include "src/engine/attention/softmax.h"

#include <algorithm>
#include <array>

#include "src/engine/machine/integer.h"
#include "src/engine/machine/tuning.h"
#include "src/engine/vector/targets.h"
#include "src/program/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/attention/softmax.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "src/engine/vector/math-inl.h"
#include "src/engine/vector/quads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// A row's last vector ends with the row, and so overlaps the one before. It is read first and written last,
// which lets a target be its source.
template <bool kLog>
ONNX_FUSE_INTERLEAVED HWY_FLATTEN void SoftmaxOfFour(const float* const (&sources)[4],
                                                     float* const (&targets)[4], int64_t columns) {
  const float* const x[4] = {sources[0], sources[1], sources[2], sources[3]};
  float* const y[4] = {targets[0], targets[1], targets[2], targets[3]};
  const int64_t last = columns - kLanes;
  V largest[4];
  ONNX_FUSE_UNROLLED(i, 4) largest[i] = hn::LoadU(D(), x[i] + last);
  for (int64_t at = 0; at < last; at += kLanes)
    ONNX_FUSE_UNROLLED(i, 4) largest[i] = hn::Max(largest[i], hn::LoadU(D(), x[i] + at));
  ONNX_FUSE_UNROLLED(i, 4) largest[i] = hn::MaxOfLanes(D(), largest[i]);

  const auto raise = [&](int64_t at, V(&powers)[4]) HWY_ATTR {
    ONNX_FUSE_UNROLLED(i, 4) powers[i] = math::ExpOfNegative(hn::LoadU(D(), x[i] + at) - largest[i]);
  };
  V ends[4];
  raise(last, ends);
  // Rounding error grows with the length of a running sum.
  constexpr int64_t kLongestSum = 64 * kLanes;
  hn::Vec<DQuad> totals = hn::Zero(DQuad());
  for (int64_t start = 0; start < last; start += kLongestSum) {
    V sums[4] = {Splat(0), Splat(0), Splat(0), Splat(0)};
    for (int64_t at = start; at < std::min(start + kLongestSum, last); at += kLanes) {
      // If the rows are consecutive, this covers the next four.
      ONNX_FUSE_UNROLLED(line, DivideUp(4 * sizeof(V), kCacheLine)) {
        const int64_t ahead = columns + 4 * at + line * kCacheLine / sizeof(float);
        __builtin_prefetch(x[3] + ahead, 0, 2);
        __builtin_prefetch(y[3] + ahead, 0, 2);
      }
      V powers[4];
      raise(at, powers);
      ONNX_FUSE_UNROLLED(i, 4) {
        sums[i] = sums[i] + powers[i];
        if (!kLog) hn::StoreU(powers[i], D(), y[i] + at);
      }
    }
    totals = totals + SumsOfFour(sums);
  }
  const M is_summed = hn::FirstN(D(), RoundUp(last, kLanes) - last);
  V rests[4];
  ONNX_FUSE_UNROLLED(i, 4) rests[i] = hn::IfThenZeroElse(is_summed, ends[i]);
  const V total = JoinQuads([&](int) HWY_ATTR { return totals + SumsOfFour(rests); });
  HWY_ALIGN float terms[kLanes];
  hn::Store(kLog ? math::Log(total) : Splat(1) / total, D(), terms);

  const auto finish = [&](int i, int64_t at, V power) HWY_ATTR {
    return kLog ? hn::LoadU(D(), x[i] + at) - largest[i] - Splat(terms[i]) : power * Splat(terms[i]);
  };
  ONNX_FUSE_UNROLLED(i, 4) ends[i] = finish(i, last, ends[i]);
  for (int64_t at = 0; at < last; at += kLanes) {
    V results[4];
    ONNX_FUSE_UNROLLED(i, 4) results[i] = finish(i, at, hn::LoadU(D(), y[i] + at));
    ONNX_FUSE_UNROLLED(i, 4) hn::StoreU(results[i], D(), y[i] + at);
  }
  ONNX_FUSE_UNROLLED(i, 4) hn::StoreU(ends[i], D(), y[i] + last);
}

constexpr std::array kSoftmaxes = {SoftmaxOfFour<false>, SoftmaxOfFour<true>};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {
namespace {

// Its axes are the rows, the result's columns and the input's.
class Softmax final : public Routine {
 public:
  static constexpr int64_t kRowsAtOnce = 4;

  Softmax(int64_t columns, bool is_log, const Machine& machine)
      : Routine({.name = is_log ? "log_softmax" : "softmax",
                 .own_axes = 3,
                 .depth_axes = 1,
                 .first_axis = FirstAxis::kMayBeSplit,
                 .chooses_tiles = false}),
        columns_(columns),
        run_((*ONNX_FUSE_FOR_MACHINE(machine, kSoftmaxes))[is_log ? 1 : 0]) {}

  int64_t Cost(const OwnAxes& /*extents*/) const override { return 20; }
  int64_t Unit(int axis) const override { return axis == 0 ? kRowsAtOnce : columns_; }

  void Run(const Call& call) const override {
    for (int64_t first = 0; first < call.size[0]; first += kRowsAtOnce) {
      const float* sources[kRowsAtOnce];
      float* targets[kRowsAtOnce];
      for (int i = 0; i < kRowsAtOnce; ++i) {
        // The last row stands in for those that are missing.
        const int64_t row = std::min(first + i, call.size[0] - 1);
        sources[i] = reinterpret_cast<const float*>(call.data[1] + row * call.strides[1][0]);
        targets[i] = reinterpret_cast<float*>(call.data[0] + row * call.strides[0][0]);
      }
      run_(sources, targets, columns_);
    }
  }

 private:
  int64_t columns_;
  void (*run_)(const float* const (&sources)[4], float* const (&targets)[4], int64_t columns);
};

// One along rows, whose parts nothing else reads.
std::optional<program::SpelledSoftmax> MatchAlone(const program::Instruction& last,
                                                  const StagedProgram& staged) {
  std::optional<program::SpelledSoftmax> softmax = MatchSoftmax(staged.program(), last);
  if (!softmax) return std::nullopt;
  const size_t rank = staged.shapes()[softmax->input].size();
  const auto is_private = [&](const auto& part) { return staged.Readers(part.value) == part.reads; };
  if (program::Axis(softmax->axis, rank) + 1 != static_cast<int>(rank) ||
      !std::ranges::all_of(softmax->parts, is_private))
    return std::nullopt;
  return softmax;
}

}  // namespace

std::optional<int> SoftmaxInput(const program::Instruction& last, const StagedProgram& staged) {
  const std::optional<program::SpelledSoftmax> softmax = MatchAlone(last, staged);
  return softmax && !softmax->is_log ? std::optional(softmax->input) : std::nullopt;
}

std::optional<int> StageSoftmax(const program::Instruction& instruction, const Dims& shape,
                                StagedProgram& staged) {
  const std::optional<program::SpelledSoftmax> softmax = MatchAlone(instruction, staged);
  if (!softmax) return std::nullopt;
  const int64_t columns = shape.back();
  const int64_t rows = program::ElementCount(shape) / columns;
  // The loops do better where vectors must run across rows, or threads must share one.
  const int64_t fewest_rows = Softmax::kRowsAtOnce * (columns > Tuning(staged.machine()).tile ? 8 : 1);
  if (columns < staged.machine().Lanes() || rows < fewest_rows) return std::nullopt;
  return staged.AddStage({softmax->input}, shape, [=, is_log = softmax->is_log](const Request& request) {
    return RoutineLoop{.routine = std::make_shared<Softmax>(columns, is_log, request.machine),
                       .extents = {rows, columns, columns},
                       .result_strides = {columns, 1, 0},
                       .readings = {{.operand = 0,
                                     .strides = {columns, 0, 1},
                                     .type = Type::kF32,
                                     .may_be_result = true,
                                     .is_dense = true}}};
  });
}

}  // namespace onnx_fuse::engine
#endif
