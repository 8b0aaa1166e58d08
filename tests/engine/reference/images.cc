// The reference for convolutions, pools, padding and resizing.

#include <algorithm>
#include <limits>

#include "src/program/windows.h"
#include "tests/engine/reference/reference.h"

namespace onnx_fuse::engine::reference {
namespace {

using program::Op;

class Pixel {
 public:
  Pixel(const Step& step, const Dims& at)
      : step_(step),
        image_(step.Operand(0).dims),
        batch_(at[0]),
        at_{at.size() == 4 ? at[1] : 0, at[at.size() - 2]},
        channel_(at.back()) {}

  Number Convolve() const {
    const program::Instruction& conv = step_.instruction;
    const program::Window window = WindowOf(conv, image_);
    Sum sum;
    if (ClassOf(conv.op) == program::OpClass::kWindow) {
      ForEachTap(window, [&](int64_t tap, int64_t y, int64_t x) {
        sum.Add(Input(y, x, channel_), step_.Operand(1).numbers[tap * image_.channels + channel_]);
      });
      return sum.Total();
    }
    const program::Type type = step_.program.Source(conv.operands[1]).type;
    const program::Filters filters = FiltersOf(conv, type, image_, window);
    const int64_t first = channel_ / (filters.columns / filters.groups) * filters.channels;
    ForEachTap(window, [&](int64_t tap, int64_t y, int64_t x) {
      const int64_t first_row = tap * filters.panels.depth / window.Taps();
      for (int64_t k = 0; k < filters.channels; ++k) {
        const Number input = Input(y, x, first + k);
        const Number weight = step_.Weight(first_row + k, channel_);
        if (conv.op == Op::kConvInteger) {
          sum.Add(step_.LessLeftZero(input), step_.LessWeightZero(weight, channel_));
        } else {
          sum.Add(type == program::Type::kBF16 ? RoundedTo(type, input) : input, weight);
        }
      }
    });
    Number total = sum.Total();
    if (conv.op == Op::kConv && filters.groups == 1 && filters.panels.Group() == 1)
      total.error += WinogradError(window, filters);
    return total;
  }

  Number Pool() const {
    const program::Window window = WindowOf(step_.instruction, image_);
    Number largest = {std::numeric_limits<float>::lowest()};
    Sum sum;
    double count = 0;
    ForEachTap(window, [&](int64_t /*tap*/, int64_t y, int64_t x) {
      const Number input = Input(y, x, channel_);
      largest = {std::max(largest.value, input.value),
                 std::max(largest.error, input.IsKnown() ? input.error : INFINITY)};
      sum.Add(input);
      ++count;
    });
    if (step_.instruction.op == Op::kMaxPool) return largest;
    if (step_.instruction.integers.back() != 0) count = PaddedTaps(window, 0) * PaddedTaps(window, 1);
    const Number total = sum.Total();
    return {total.value / std::max(count, 1.0), 2 * total.error / std::max(count, 1.0)};
  }

  Number Pad() const {
    const std::vector<int64_t>& integers = step_.instruction.integers;
    const auto mode = static_cast<program::PadMode>(integers[4]);
    int64_t source[2];
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t last = image_.extent[axis] - 1;
      source[axis] = at_[axis] - integers[axis];
      if (source[axis] >= 0 && source[axis] <= last) continue;
      if (mode == program::PadMode::kConstant) return step_.Operand(1).numbers[0];
      if (mode == program::PadMode::kEdge) source[axis] = source[axis] < 0 ? 0 : last;
      if (mode == program::PadMode::kReflect)
        source[axis] = source[axis] < 0 ? -source[axis] : 2 * last - source[axis];
    }
    return Input(source[0], source[1], channel_);
  }

  Number Resize() const {
    const program::Image result(step_.dims);
    if (result.extent == image_.extent) return Input(at_[0], at_[1], channel_);
    const double y = Original(0, result);
    const double x = Original(1, result);
    const auto nearest = [&](double at) {
      const double rounded[] = {std::floor(at), std::ceil(at), std::ceil(at - 0.5), std::floor(at + 0.5)};
      return static_cast<int64_t>(rounded[step_.instruction.integers[0]]);
    };
    if (static_cast<program::Interpolation>(step_.instruction.integers[0]) != program::Interpolation::kLinear)
      return Input(nearest(y), nearest(x), channel_);
    Sum sum;
    for (const double row : {std::floor(y), std::floor(y) + 1}) {
      for (const double column : {std::floor(x), std::floor(x) + 1}) {
        const auto within = [&](double at, int axis) {
          return std::min(static_cast<int64_t>(at), image_.extent[axis] - 1);
        };
        sum.Add(Input(within(row, 0), within(column, 1), channel_),
                {(1 - std::abs(row - y)) * (1 - std::abs(column - x)), 0x1p-22});
      }
    }
    return sum.Total();
  }

 private:
  Number Input(int64_t y, int64_t x, int64_t channel) const {
    return step_.Operand(0)
        .numbers[((batch_ * image_.extent[0] + y) * image_.extent[1] + x) * image_.channels + channel];
  }

  // Where a tap reads, or -1.
  int64_t Source(const program::Window& window, int index, int64_t tap) const {
    const program::WindowAxis& axis = window.axes[index];
    const int64_t spread = at_[index] + axis.before - tap * axis.dilation;
    if (axis.transposed && spread % axis.stride != 0) return -1;
    const int64_t input =
        axis.transposed ? spread / axis.stride : at_[index] * axis.stride + tap * axis.dilation - axis.before;
    return input >= 0 && input < axis.input ? input : -1;
  }

  template <typename Visit>
  void ForEachTap(const program::Window& window, Visit visit) const {
    for (int64_t i = 0; i < window.axes[0].size; ++i) {
      const int64_t y = Source(window, 0, i);
      for (int64_t j = 0; y >= 0 && j < window.axes[1].size; ++j) {
        if (const int64_t x = Source(window, 1, j); x >= 0) visit(i * window.axes[1].size + j, y, x);
      }
    }
  }

  double PaddedTaps(const program::Window& window, int index) const {
    const program::WindowAxis& axis = window.axes[index];
    double count = 0;
    for (int64_t tap = 0; tap < axis.size; ++tap)
      count += at_[index] * axis.stride + tap * axis.dilation < axis.input + axis.before + axis.after ? 1 : 0;
    return count;
  }

  // Winograd's forms mix the inputs of a cell, so their error goes by the largest ones and not by the
  // window's.
  double WinogradError(const program::Window& window, const program::Filters& filters) const {
    if (window.axes[0].stride > 1 || window.axes[1].stride > 1 || window.axes[1].size < 2) return 0;
    constexpr double kAmplification = 64;
    double weights = 0;
    for (int64_t k = 0; k < filters.panels.depth; ++k) weights += step_.Weight(k, channel_).Largest();
    return kAmplification * 0x1p-24 * step_.largest_input * weights;
  }

  // In float32, which decides the pixel at a tie.
  double Original(int axis, const program::Image& result) const {
    const auto input = static_cast<float>(image_.extent[axis]);
    const auto output = static_cast<float>(result.extent[axis]);
    const auto at = static_cast<float>(at_[axis]);
    const float scale = step_.instruction.op == Op::kResize
                            ? static_cast<float>(step_.Operand(1 + axis).numbers[0].value)
                            : output / input;
    const float centred = (at + 0.5f) / scale - 0.5f;
    const float by_mode[] = {at / scale, centred, output > 1 ? centred : 0,
                             output > 1 ? at * (input - 1) / (output - 1) : 0};
    return std::clamp(scale == 1 ? at : by_mode[step_.instruction.integers[1]], 0.0f, input - 1);
  }

  const Step& step_;
  program::Image image_;
  int64_t batch_;
  int64_t at_[2];
  int64_t channel_;
};

}  // namespace

Number ImageElement(const Step& step, const Dims& at) {
  const Pixel pixel(step, at);
  switch (step.instruction.op) {
    case Op::kMaxPool:
    case Op::kAveragePool:
      return pixel.Pool();
    case Op::kPad:
      return pixel.Pad();
    case Op::kResize:
    case Op::kResizeTo:
      return pixel.Resize();
    default:
      return pixel.Convolve();
  }
}

}  // namespace onnx_fuse::engine::reference
