#include "src/program/windows.h"

#include <algorithm>
#include <string>

namespace onnx_fuse::program {
namespace {

void Require(bool condition, const Instruction& instruction, std::string_view fault) {
  if (!condition) throw Error(std::string(Info(instruction.op).text) + " " + std::string(fault));
}

int64_t IntegerWithin(const Instruction& instruction, size_t index, int64_t least,
                      int64_t most = kLargestWindowInteger) {
  const int64_t integer = instruction.integers[index];
  Require(integer >= least && integer <= most, instruction, "has an integer that is out of range");
  return integer;
}

bool IsPool(Op op) { return op == Op::kMaxPool || op == Op::kAveragePool; }

void PadToSame(AutoPad auto_pad, WindowAxis& axis) {
  const int64_t output = (axis.input + axis.stride - 1) / axis.stride;
  const int64_t padding = std::max<int64_t>((output - 1) * axis.stride + axis.Span() - axis.input, 0);
  axis.before = auto_pad == AutoPad::kSameUpper ? padding / 2 : (padding + 1) / 2;
  axis.after = padding - axis.before;
}

int64_t OutputExtent(const WindowAxis& axis, bool rounds_up) {
  if (axis.transposed)
    return ElementCount({axis.input - 1, axis.stride}) + axis.Span() - axis.before - axis.after;
  const int64_t room = axis.input + axis.before + axis.after - axis.Span();
  // ONNX Runtime's pools round a shortfall towards zero, and so keep one partial window.
  const int64_t output = (room + (rounds_up && room > 0 ? axis.stride - 1 : 0)) / axis.stride + 1;
  return rounds_up && (output - 1) * axis.stride >= axis.input + axis.before ? output - 1 : output;
}

std::array<int64_t, 2> PaddedExtent(const Instruction& pad, const Image& input) {
  const auto mode = static_cast<PadMode>(IntegerWithin(pad, 4, 0, static_cast<int>(PadMode::kEdge)));
  std::array<int64_t, 2> extent = input.extent;
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t before = IntegerWithin(pad, axis, 0);
    const int64_t after = IntegerWithin(pad, 2 + axis, 0);
    const int64_t most = std::max(before, after);
    Require(mode == PadMode::kConstant || most == 0 || extent[axis] > (mode == PadMode::kReflect ? most : 0),
            pad, "has too small an input");
    extent[axis] += before + after;
  }
  return extent;
}

std::array<int64_t, 2> ResizedExtent(const Program& program, const Instruction& resize,
                                     std::span<const Dims> shapes) {
  IntegerWithin(resize, 0, 0, static_cast<int>(Interpolation::kLinear));
  IntegerWithin(resize, 1, 0, static_cast<int>(Coordinates::kAlignCorners));
  const Dims& source = shapes[resize.operands[0]];
  const Image input(source);
  if (resize.op == Op::kResizeTo) {
    // The sizes are ONNX's, with the channels before the image's axes.
    const Dims& sizes = shapes[resize.operands[1]];
    Require(sizes.size() == source.size() && sizes[0] == input.batch && sizes[1] == input.channels, resize,
            "may change only the height and the width");
    Require(ElementCount(source) > 0 || ElementCount(sizes) == 0, resize, "has an empty input");
    return {sizes.size() == 4 ? sizes[2] : 1, sizes.back()};
  }
  std::array<int64_t, 2> extent{};
  const std::array<float, 2> scales = ScalesOf(program, resize, shapes);
  for (int axis = 0; axis < 2; ++axis) {
    Require(scales[axis] > 0 && scales[axis] <= kLargestWindowInteger, resize,
            "has a scale that is out of range");
    extent[axis] = static_cast<int64_t>(scales[axis] * static_cast<float>(input.extent[axis]));
  }
  return extent;
}

}  // namespace

std::vector<int64_t> WindowAttributes::Integers(std::initializer_list<int64_t> rest) const {
  std::vector<int64_t> integers;
  for (const auto& pair : {size, stride, dilation, before, after})
    integers.insert(integers.end(), pair.begin(), pair.end());
  integers.push_back(static_cast<int64_t>(auto_pad));
  integers.insert(integers.end(), rest);
  return integers;
}

Image::Image(const Dims& dims) {
  if (dims.size() != 3 && dims.size() != 4) throw Error("an image needs three or four axes");
  batch = dims[0];
  extent = {dims.size() == 4 ? dims[1] : 1, dims[dims.size() - 2]};
  channels = dims.back();
}

Window WindowOf(const Instruction& instruction, const Image& input) {
  const bool transposed = instruction.op == Op::kConvTranspose || instruction.op == Op::kDepthwiseTranspose;
  const auto auto_pad = static_cast<AutoPad>(IntegerWithin(
      instruction, 10, 0, static_cast<int>(transposed ? AutoPad::kExplicit : AutoPad::kSameLower)));
  const bool rounds_up = IsPool(instruction.op) && instruction.integers[WindowAttributes::kCount] != 0;
  Window window{};
  for (int i = 0; i < 2; ++i) {
    WindowAxis& axis = window.axes[i];
    axis = {.input = input.extent[i],
            .size = IntegerWithin(instruction, i, 1),
            .stride = IntegerWithin(instruction, 2 + i, 1),
            .dilation = IntegerWithin(instruction, 4 + i, 1),
            .before = IntegerWithin(instruction, 6 + i, 0),
            .after = IntegerWithin(instruction, 8 + i, transposed ? -kLargestWindowInteger : 0),
            .transposed = transposed};
    Require(axis.input > 0, instruction, "has an empty image");
    if (auto_pad != AutoPad::kExplicit) PadToSame(auto_pad, axis);
    axis.output = OutputExtent(axis, rounds_up);
    const bool fits = transposed || axis.input + axis.before + axis.after >= axis.Span();
    Require(IsPool(instruction.op) ? axis.output >= 0 : fits && axis.output > 0, instruction,
            "has a window that is larger than its padded input");
  }
  // What a kernel may copy of the padded input.
  ElementCount(
      {input.batch,
       input.extent[0] + 2 * window.axes[0].Span() + window.axes[0].before + std::abs(window.axes[0].after),
       input.extent[1] + 2 * window.axes[1].Span() + window.axes[1].before + std::abs(window.axes[1].after),
       input.channels});
  return window;
}

Filters FiltersOf(const Instruction& conv, Type weights, const Image& input, const Window& window) {
  const int64_t columns = ElementCount({conv.integers[WindowAttributes::kCount]});
  const int64_t groups = IntegerWithin(conv, WindowAttributes::kCount + 1, 1);
  Require(input.channels > 0 && input.channels % groups == 0 && columns % groups == 0, conv,
          "has channels that do not fit its groups");
  const Panels tap{weights, input.channels / groups, columns};
  return {columns,
          groups,
          tap.depth,
          tap.Steps(),
          {weights, ElementCount({window.Taps(), tap.Steps(), tap.Group()}), columns}};
}

std::array<float, 2> ScalesOf(const Program& program, const Instruction& resize,
                              std::span<const Dims> shapes) {
  if (resize.op == Op::kResize)
    return {program.Source(resize.operands[1]).constant, program.Source(resize.operands[2]).constant};
  const Image input(shapes[resize.operands[0]]);
  const std::array<int64_t, 2> output = ResizedExtent(program, resize, shapes);
  const auto ratio = [&](int axis) {
    return static_cast<float>(output[axis]) / static_cast<float>(input.extent[axis]);
  };
  return {ratio(0), ratio(1)};
}

Dims InferImageShape(const Program& program, const Instruction& instruction, std::span<const Dims> shapes) {
  const Dims& source = shapes[instruction.operands[0]];
  Image image(source);
  if (instruction.op == Op::kPad) {
    Require(ElementCount(shapes[instruction.operands[1]]) == 1, instruction, "needs one value to pad with");
    image.extent = PaddedExtent(instruction, image);
  } else if (instruction.op == Op::kResize || instruction.op == Op::kResizeTo) {
    image.extent = ResizedExtent(program, instruction, shapes);
  } else {
    const Window window = WindowOf(instruction, image);
    if (ClassOf(instruction.op) == OpClass::kConv) {
      const Filters filters =
          FiltersOf(instruction, program.Source(instruction.operands[1]).type, image, window);
      Require(shapes[instruction.operands[1]] == filters.panels.Shape(), instruction,
              "has weights that do not fit its input");
      image.channels = filters.columns;
    } else if (!IsPool(instruction.op)) {
      Require(shapes[instruction.operands[1]] == Dims{window.Taps(), image.channels}, instruction,
              "has weights that do not fit its input");
    }
    image.extent = {window.axes[0].output, window.axes[1].output};
  }
  if (source.size() == 4) return {image.batch, image.extent[0], image.extent[1], image.channels};
  Require(image.extent[0] == 1, instruction, "gives a height to an input without one");
  return {image.batch, image.extent[1], image.channels};
}

}  // namespace onnx_fuse::program
