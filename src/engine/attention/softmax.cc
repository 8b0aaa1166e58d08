#include "src/engine/attention/softmax.h"

#include "src/engine/machine/integer.h"
#include "src/engine/machine/tuning.h"
#include "src/engine/vector/targets.h"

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
        hn::StoreU(powers[i], D(), y[i] + at);
      }
    }
    totals = totals + SumsOfFour(sums);
  }
  const M is_summed = hn::FirstN(D(), RoundUp(last, kLanes) - last);
  V rests[4];
  ONNX_FUSE_UNROLLED(i, 4) rests[i] = hn::IfThenZeroElse(is_summed, ends[i]);
  HWY_ALIGN float factors[4];
  hn::Store(hn::Set(DQuad(), 1) / (totals + SumsOfFour(rests)), DQuad(), factors);

  for (int64_t at = 0; at < last; at += kLanes) {
    V scaled[4];
    ONNX_FUSE_UNROLLED(i, 4) scaled[i] = hn::LoadU(D(), y[i] + at) * Splat(factors[i]);
    ONNX_FUSE_UNROLLED(i, 4) hn::StoreU(scaled[i], D(), y[i] + at);
  }
  ONNX_FUSE_UNROLLED(i, 4) hn::StoreU(ends[i] * Splat(factors[i]), D(), y[i] + last);
}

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

  Softmax(int64_t columns, const Machine& machine)
      : Routine({.name = "softmax",
                 .own_axes = 3,
                 .depth_axes = 1,
                 .first_axis = FirstAxis::kMayBeSplit,
                 .chooses_tiles = false}),
        columns_(columns),
        run_(ONNX_FUSE_FOR_MACHINE(machine, SoftmaxOfFour)) {}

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

}  // namespace

std::optional<int> SoftmaxInput(const program::Instruction& last, const StagedProgram& staged) {
  const auto is = [&](int value, Op op, int readers) {
    return staged.At(value).op == op && staged.Readers(value) == readers;
  };
  const auto reduces_rows = [&](int value, Op op, int source) {
    const program::Instruction& reduction = staged.At(value);
    const size_t rank = staged.shapes()[source].size();
    return is(value, op, 1) && reduction.operands[0] == source && reduction.integers.size() == 1 &&
           program::Axis(reduction.integers[0], rank) + 1 == static_cast<int>(rank);
  };
  if (last.op != Op::kDiv && (last.op != Op::kMul || !is(last.operands[1], Op::kReciprocal, 1)))
    return std::nullopt;
  const int power = last.operands[0];
  const int total = last.op == Op::kDiv ? last.operands[1] : staged.At(last.operands[1]).operands[0];
  if (!is(power, Op::kExp, 2) || !reduces_rows(total, Op::kSum, power)) return std::nullopt;
  const int shifted = staged.At(power).operands[0];
  if (!is(shifted, Op::kSub, 1)) return std::nullopt;
  const std::vector<int>& operands = staged.At(shifted).operands;
  return reduces_rows(operands[1], Op::kReduceMax, operands[0]) ? std::optional(operands[0]) : std::nullopt;
}

std::optional<int> StageSoftmax(const program::Instruction& instruction, const Dims& shape,
                                StagedProgram& staged) {
  const std::optional<int> input = SoftmaxInput(instruction, staged);
  if (!input) return std::nullopt;
  const int64_t columns = shape.back();
  const int64_t rows = program::ElementCount(shape) / columns;
  // The loops do better where vectors must run across rows, or threads must share one.
  const int64_t fewest_rows = Softmax::kRowsAtOnce * (columns > Tuning(staged.machine()).tile ? 8 : 1);
  if (columns < staged.machine().Lanes() || rows < fewest_rows) return std::nullopt;
  return staged.AddStage({*input}, shape, [=](const Request& request) {
    return RoutineLoop{.routine = std::make_shared<Softmax>(columns, request.machine),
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
