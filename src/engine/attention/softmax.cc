#include "src/engine/attention/softmax.h"

#include <array>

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

class Match {
 public:
  explicit Match(const StagedProgram& staged) : staged_(staged) {}

  std::optional<int> SoftmaxInput(const program::Instruction& last) const {
    if (last.op != Op::kDiv && (last.op != Op::kMul || !Is(last.operands[1], Op::kReciprocal, 1)))
      return std::nullopt;
    const int power = last.operands[0];
    const int total = last.op == Op::kDiv ? last.operands[1] : Operand(last.operands[1]);
    if (!Is(power, Op::kExp, 2) || !ReducesRows(total, Op::kSum, power)) return std::nullopt;
    return Unshifted(Operand(power), 1);
  }

  // Of d - log(sum(exp(d))).
  std::optional<int> LogSoftmaxInput(const program::Instruction& last) const {
    if (last.op != Op::kSub || !Is(last.operands[1], Op::kLog, 1)) return std::nullopt;
    const int total = Operand(last.operands[1]);
    if (!Is(total, Op::kSum, 1)) return std::nullopt;
    const int power = Operand(total);
    if (!Is(power, Op::kExp, 1) || Operand(power) != last.operands[0] || !ReducesRows(total, Op::kSum, power))
      return std::nullopt;
    return Unshifted(last.operands[0], 2);
  }

 private:
  int Operand(int value, int index = 0) const { return staged_.At(value).operands[index]; }
  bool Is(int value, Op op, int readers) const {
    return staged_.At(value).op == op && staged_.Readers(value) == readers;
  }

  bool ReducesRows(int value, Op op, int source) const {
    const std::vector<int64_t>& axes = staged_.At(value).integers;
    const size_t rank = staged_.shapes()[source].size();
    return Is(value, op, 1) && Operand(value) == source && axes.size() == 1 &&
           program::Axis(axes[0], rank) + 1 == static_cast<int>(rank);
  }

  // The s of s - max(s).
  std::optional<int> Unshifted(int value, int readers) const {
    if (!Is(value, Op::kSub, readers) || !ReducesRows(Operand(value, 1), Op::kReduceMax, Operand(value)))
      return std::nullopt;
    return Operand(value);
  }

  const StagedProgram& staged_;
};

}  // namespace

std::optional<int> SoftmaxInput(const program::Instruction& last, const StagedProgram& staged) {
  return Match(staged).SoftmaxInput(last);
}

std::optional<int> StageSoftmax(const program::Instruction& instruction, const Dims& shape,
                                StagedProgram& staged) {
  const bool is_log = instruction.op == Op::kSub;
  const std::optional<int> input =
      is_log ? Match(staged).LogSoftmaxInput(instruction) : SoftmaxInput(instruction, staged);
  if (!input) return std::nullopt;
  const int64_t columns = shape.back();
  const int64_t rows = program::ElementCount(shape) / columns;
  // The loops do better where vectors must run across rows, or threads must share one.
  const int64_t fewest_rows = Softmax::kRowsAtOnce * (columns > Tuning(staged.machine()).tile ? 8 : 1);
  if (columns < staged.machine().Lanes() || rows < fewest_rows) return std::nullopt;
  return staged.AddStage({*input}, shape, [=](const Request& request) {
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
