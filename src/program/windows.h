#ifndef ONNX_FUSE_SRC_PROGRAM_WINDOWS_H_
#define ONNX_FUSE_SRC_PROGRAM_WINDOWS_H_

// The geometry of the ops that work on images: convolutions, pools, padding and resizing. Their tensors are
// channels-last, [batch, height, width, channels] or [batch, width, channels].

#include <array>
#include <cstdint>
#include <vector>

#include "src/program/panels.h"
#include "src/program/shapes.h"

namespace onnx_fuse::program {

enum class AutoPad : uint8_t { kExplicit, kSameUpper, kSameLower };
enum class PadMode : uint8_t { kConstant, kReflect, kEdge };
enum class Interpolation : uint8_t { kFloor, kCeil, kRoundPreferFloor, kRoundPreferCeil, kLinear };
enum class Coordinates : uint8_t { kAsymmetric, kHalfPixel, kPytorchHalfPixel, kAlignCorners };

// Far above any real window, and low enough that no product of these overflows.
inline constexpr int64_t kLargestWindowInteger = 1 << 16;

// The first integers of a convolution or a pool, in this order. Pairs are for the height and the width.
struct WindowAttributes {
  static constexpr int kCount = 11;

  std::array<int64_t, 2> size = {1, 1};
  std::array<int64_t, 2> stride = {1, 1};
  std::array<int64_t, 2> dilation = {1, 1};
  std::array<int64_t, 2> before = {0, 0};
  std::array<int64_t, 2> after = {0, 0};
  AutoPad auto_pad = AutoPad::kExplicit;

  // With the op's own behind them.
  std::vector<int64_t> Integers(std::initializer_list<int64_t> rest = {}) const;
};

// An image's dimensions, with a height of 1 if it has none.
struct Image {
  explicit Image(const Dims& dims);

  int64_t batch;
  std::array<int64_t, 2> extent;
  int64_t channels;
};

// Tap k of output o is the input o × stride + k × dilation - before. If it is transposed, tap k of input i is
// that output.
struct WindowAxis {
  int64_t input;
  int64_t output;
  int64_t size;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  bool transposed;

  int64_t Span() const { return (size - 1) * dilation + 1; }
};

struct Window {
  std::array<WindowAxis, 2> axes;

  int64_t Taps() const { return axes[0].size * axes[1].size; }
};

// These throw Error where ONNX's ops would reject the attributes or the shapes.
Window WindowOf(const Instruction& instruction, const Image& input);

// Of a convolution with packed weights.
struct Filters {
  int64_t columns;
  int64_t groups;
  int64_t channels;   // That one group reads.
  int64_t tap_steps;  // Each tap starts a step of its own.
  Panels panels;
};
Filters FiltersOf(const Instruction& conv, Type weights, const Image& input, const Window& window);

// The result's size over the input's, as ONNX Runtime computes it.
std::array<float, 2> ScalesOf(const Program& program, const Instruction& resize,
                              std::span<const Dims> shapes);

Dims InferImageShape(const Program& program, const Instruction& instruction, std::span<const Dims> shapes);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_WINDOWS_H_
