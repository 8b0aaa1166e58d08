// Padding and resizing: each pixel is a copy of another, a blend of four, or a constant.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "src/engine/conv/conv.h"
#include "src/engine/conv/image_routine.h"
#include "src/engine/conv/pixels.h"

namespace onnx_fuse::engine {
namespace {

using program::Coordinates;
using program::Interpolation;
using program::PadMode;

// Where a position of the result comes from, along one axis.
struct Sample {
  int64_t low;  // Negative for the constant.
  int64_t high = 0;
  float low_share = 1;
  float high_share = 0;
};

struct PaddedAxis {
  int64_t input;
  int64_t before;
  PadMode mode;

  Sample operator()(int64_t position) const {
    const int64_t at = position - before;
    const int64_t nearest = std::clamp<int64_t>(at, 0, std::max<int64_t>(input - 1, 0));
    if (mode == PadMode::kConstant) return {at == nearest && input > 0 ? at : -1};
    return {mode == PadMode::kEdge ? nearest : 2 * nearest - at};
  }
};

// In float32, as ONNX Runtime does it, since a rounding may pick another pixel.
struct ResizedAxis {
  int64_t input;
  int64_t output;
  float scale;
  Interpolation interpolation;
  Coordinates coordinates;

  float Original(float position) const {
    if (scale == 1) return position;
    if (coordinates == Coordinates::kAsymmetric) return position / scale;
    if (coordinates != Coordinates::kHalfPixel && output == 1) return 0;
    if (coordinates != Coordinates::kAlignCorners) return (position + 0.5f) / scale - 0.5f;
    return position * static_cast<float>(input - 1) / static_cast<float>(output - 1);
  }

  Sample operator()(int64_t position) const {
    const float at = std::clamp(Original(static_cast<float>(position)), 0.0f, static_cast<float>(input - 1));
    const int64_t low = std::min(static_cast<int64_t>(at), input - 1);
    const int64_t high = std::min(low + 1, input - 1);
    const float past = at - static_cast<float>(low);
    switch (interpolation) {
      case Interpolation::kFloor:
        return {low};
      case Interpolation::kCeil:
        return {past > 0 ? high : low};
      case Interpolation::kRoundPreferFloor:
        return {past > 0.5f ? high : low};
      case Interpolation::kRoundPreferCeil:
        return {past >= 0.5f ? high : low};
      default:
        return low == high ? Sample{low, high, 0.5f, 0.5f}
                           : Sample{low, high, static_cast<float>(high) - at, past};
    }
  }
};

template <typename Axis>
class Resample final : public ImageRoutine {
 public:
  Resample(Op op, const std::array<Axis, 2>& axes, bool blends, const Machine& machine)
      : ImageRoutine(std::string(Info(op).text), false, machine),
        axes_(axes),
        blends_(blends),
        functions_(PixelFunctionsFor(machine)) {}

  int64_t Cost(const OwnAxes& extents) const override { return (blends_ ? 10 : 4) + 200 / extents[kChannel]; }
  Objection ObjectTo(const Sharing& sharing) const override { return ObjectToWholeImages(sharing); }

  OwnAxes ChooseTile(const Sharing& sharing) const override {
    const int64_t width =
        sharing.elements_per_position * (sharing.cut[kChannel] ? sharing.extents[kChannel] : 1);
    return BoxOf(sharing, std::min(tuning().product_tile / width,
                                   DivideUp(Pixels(sharing.extents), sharing.wanted_tiles)));
  }

  int64_t ScratchBytes(const OwnAxes& tile) const override {
    return tile[kX] * static_cast<int64_t>(sizeof(Sample));
  }

  void Run(const Call& call) const override {
    auto* const columns = reinterpret_cast<Sample*>(call.scratch);
    for (int64_t x = 0; x < call.size[kX]; ++x) columns[x] = axes_[1](call.origin[kX] + x);
    const OwnAxes& strides = call.strides[kResult];
    for (int64_t image = 0; image < call.size[kBatch]; ++image) {
      for (int64_t y = 0; y < call.size[kY]; ++y) {
        const Sample row = axes_[0](call.origin[kY] + y);
        char* const target = call.data[kResult] + image * strides[kBatch] + y * strides[kY];
        for (int64_t x = 0; x < call.size[kX]; ++x)
          WritePixel(call, image, row, columns[x], reinterpret_cast<float*>(target + x * strides[kX]));
      }
    }
  }

 private:
  void WritePixel(const Call& call, int64_t image, const Sample& y, const Sample& x, float* target) const {
    const OwnAxes& strides = call.strides[kInput];
    const auto pixel = [&](int64_t row, int64_t column) {
      return reinterpret_cast<const float*>(call.data[kInput] + image * strides[kBatch] +
                                            row * strides[kInputY] + column * strides[kInputX]);
    };
    const int64_t channels = call.size[kChannel];
    if (blends_) {
      functions_.blend(
          {pixel(y.low, x.low), pixel(y.low, x.high), pixel(y.high, x.low), pixel(y.high, x.high)},
          {y.low_share * x.low_share, y.low_share * x.high_share, y.high_share * x.low_share,
           y.high_share * x.high_share},
          channels, target);
    } else if (y.low < 0 || x.low < 0) {
      std::fill_n(target, channels, *reinterpret_cast<const float*>(call.data[kWeights]));
    } else {
      std::memcpy(target, pixel(y.low, x.low), channels * sizeof(float));
    }
  }

  std::array<Axis, 2> axes_;
  bool blends_;
  const PixelFunctions& functions_;
};

}  // namespace

RoutineLoop ResampleLoop(const Request& request) {
  const program::Instruction& instruction = request.instruction();
  const std::vector<int64_t>& integers = instruction.integers;
  const Image input(request.Shape(0));
  const auto loop_of = [&]<typename Axis>(const std::array<Axis, 2>& axes, bool blends) {
    return ImageLoop(request, std::make_shared<Resample<Axis>>(instruction.op, axes, blends, request.machine),
                     InputWalk::kSameChannel, Type::kF32);
  };
  if (instruction.op == Op::kPad) {
    const auto axis = [&](int i) {
      return PaddedAxis{input.extent[i], integers[i], static_cast<PadMode>(integers[4])};
    };
    RoutineLoop loop = loop_of(std::array{axis(0), axis(1)}, false);
    loop.readings.push_back({.operand = 1, .type = Type::kF32});
    return loop;
  }
  const Image result(request.ResultShape());
  const std::array<float, 2> scales = ScalesOf(request.program, instruction, request.shapes);
  // ONNX Runtime copies an image whose size stays, whatever the scales.
  const bool stays = input.extent == result.extent;
  const Interpolation interpolation = stays ? Interpolation::kFloor : static_cast<Interpolation>(integers[0]);
  const auto axis = [&](int i) {
    return ResizedAxis{input.extent[i], result.extent[i], stays ? 1 : scales[i], interpolation,
                       static_cast<Coordinates>(integers[1])};
  };
  return loop_of(std::array{axis(0), axis(1)}, interpolation == Interpolation::kLinear);
}

}  // namespace onnx_fuse::engine
