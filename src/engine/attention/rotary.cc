#include "src/engine/attention/rotary.h"

#include <algorithm>

#include "src/engine/loops/indexing.h"
#include "src/engine/vector/targets.h"
#include "src/program/decoder_ops.h"
#include "src/program/text.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/attention/rotary.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/destination-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// Turns each pair by its angle. A pair is two neighbours, or else two elements that lie `pairs` apart.
void Rotate(const float* x, const float* cosines, const float* sines, int64_t pairs, bool interleaved,
            float* y) {
  const auto turn = [&](int64_t at, auto lanes, V& first, V& second) HWY_ATTR {
    const V cosine = lanes.Load(D(), cosines + at);
    const V sine = lanes.Load(D(), sines + at);
    const V turned = hn::NegMulAdd(second, sine, first * cosine);
    second = hn::MulAdd(first, sine, second * cosine);
    first = turned;
  };
  ForEachRun(pairs, [&](int64_t at, auto lanes) HWY_ATTR {
    if (!interleaved) {
      V first = lanes.Load(D(), x + at);
      V second = lanes.Load(D(), x + pairs + at);
      turn(at, lanes, first, second);
      lanes.Store(first, y + at);
      lanes.Store(second, y + pairs + at);
      return;
    }
    const int64_t count = 2 * (pairs - at);
    const int64_t upper_count = std::max<int64_t>(count - kLanes, 0);
    const V lower = hn::LoadN(D(), x + 2 * at, count);
    const V upper = hn::LoadN(D(), x + 2 * at + kLanes, upper_count);
    V first = hn::ConcatEven(D(), upper, lower);
    V second = hn::ConcatOdd(D(), upper, lower);
    turn(at, lanes, first, second);
    hn::StoreN(hn::InterleaveWholeLower(D(), first, second), D(), y + 2 * at, count);
    hn::StoreN(hn::InterleaveWholeUpper(D(), first, second), D(), y + 2 * at + kLanes, upper_count);
  });
}

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {
namespace {

// Its axes are the rows and their elements.
class Rotary final : public Routine {
 public:
  explicit Rotary(const Request& request)
      : Routine({.name = "rotary", .own_axes = 2, .chooses_tiles = false}),
        length_(request.ResultShape().back()),
        table_rows_(request.Shape(program::kCosines)[0]),
        pairs_(request.Shape(program::kCosines)[1]),
        interleaved_(request.instruction().integers[program::kInterleaved] != 0),
        steps_(request.instruction().integers[program::kPositionStep] != 0),
        rotate_(ONNX_FUSE_FOR_MACHINE(request.machine, Rotate)) {}

  int64_t Cost(const OwnAxes& /*extents*/) const override { return 12; }
  int64_t Unit(int axis) const override { return axis == 1 ? length_ : 1; }

  void Run(const Call& call) const override {
    for (int64_t row = 0; row < call.size[0]; ++row) {
      const auto at = [&](int operand) {
        return reinterpret_cast<float*>(call.data[operand] + row * call.strides[operand][0]);
      };
      const double position = *at(kPositions) + static_cast<double>(steps_ ? call.origin[0] + row : 0);
      if (!(position >= 0 && position < static_cast<double>(table_rows_))) {
        throw program::Error("position " + program::FloatText(static_cast<float>(position)) +
                             " is out of range for a rotary table of " + std::to_string(table_rows_) +
                             " rows");
      }
      const int64_t angles = static_cast<int64_t>(position) * pairs_;
      rotate_(at(kRotated), at(kCosines) + angles, at(kSines) + angles, pairs_, interleaved_, at(kResult));
      std::copy(at(kRotated) + 2 * pairs_, at(kRotated) + length_, at(kResult) + 2 * pairs_);
    }
  }

 private:
  enum Operand : uint8_t { kResult, kRotated, kCosines, kSines, kPositions };

  int64_t length_;
  int64_t table_rows_;
  int64_t pairs_;
  bool interleaved_;
  bool steps_;
  void (*rotate_)(const float*, const float*, const float*, int64_t, bool, float*);
};

}  // namespace

RoutineLoop RotaryLoop(const Request& request) {
  const Dims& result = request.ResultShape();
  return {.routine = std::make_shared<Rotary>(request),
          .extents = result,
          .result_strides = ContiguousStrides(result),
          .readings = {
              {program::kRotated, ContiguousStrides(result), static_cast<int>(result.size()) - 1, Type::kF32},
              {program::kCosines},
              {program::kSines},
              {program::kPositions, BroadcastIndex(request.Shape(program::kPositions), result).strides, -1,
               Type::kF32}}};
}

}  // namespace onnx_fuse::engine
#endif
