#include <algorithm>

#include "passes/expand/rebuild.h"
#include "src/program/windows.h"

namespace onnx_fuse::expand {
namespace {

using program::Instruction;
using program::Op;

constexpr int kOwn = program::WindowAttributes::kCount;  // Where an op's own integers start.

// One op on a channels-last image, as ONNX's op on a channels-first one.
class ImageOp {
 public:
  ImageOp(const Instruction& instruction, Rebuilder& out)
      : op_(instruction),
        out_(out),
        image_(out.FloatOperand(instruction, 0)),
        has_height_(RankOf(image_) == 4) {}

  Value* Write() {
    return out_.Transpose(ChannelsFirstResult(), has_height_ ? Integers{0, 2, 3, 1} : Integers{0, 2, 1});
  }

 private:
  enum Pair : uint8_t { kSize = 0, kStride = 2, kDilation = 4, kBefore = 6, kAfter = 8 };

  Value* ChannelsFirstResult() {
    if (ClassOf(op_.op) == program::OpClass::kConv) return Conv();
    if (op_.op == Op::kDepthwise || op_.op == Op::kDepthwiseTranspose) return Depthwise();
    if (op_.op == Op::kMaxPool || op_.op == Op::kAveragePool) return Pool();
    return op_.op == Op::kPad ? Pad() : Resize();
  }

  Value* ChannelsFirst(Value* x) {
    return out_.Transpose(x, has_height_ ? Integers{0, 3, 1, 2} : Integers{0, 2, 1});
  }

  // The integers for the height, if there is one, and the width.
  Integers PairAt(int index) const {
    return {op_.integers.begin() + index + (has_height_ ? 0 : 1), op_.integers.begin() + index + 2};
  }

  template <typename T, size_t kCount>
  std::string Choice(const T (&names)[kCount], int index) const {
    if (op_.integers[index] < 0 || op_.integers[index] >= kCount)
      throw program::Error("it has an unknown mode");
    return names[op_.integers[index]];
  }

  std::vector<Attribute> WindowAttributes() const {
    std::vector<Attribute> attributes = {{"kernel_shape", PairAt(kSize)}, {"strides", PairAt(kStride)}};
    if (std::ranges::max(PairAt(kDilation)) > 1) attributes.push_back({"dilations", PairAt(kDilation)});
    if (op_.integers[kOwn - 1] != 0) {
      attributes.push_back({"auto_pad", Choice({"NOTSET", "SAME_UPPER", "SAME_LOWER"}, kOwn - 1)});
      return attributes;
    }
    Integers pads = PairAt(kBefore);
    Integers beyond;
    for (const int64_t after : PairAt(kAfter)) {
      pads.push_back(std::max<int64_t>(after, 0));
      beyond.push_back(std::max<int64_t>(-after, 0));
    }
    attributes.push_back({"pads", pads});
    if (std::ranges::max(beyond) > 0) attributes.push_back({"output_padding", beyond});
    return attributes;
  }

  // The taps of `weight` are its last axis. `leading` are the two sizes before them in ONNX's layout.
  Value* Convolve(Value* x, Value* weight, const Integers& leading, int64_t groups) {
    Integers dims = leading;
    std::ranges::copy(PairAt(kSize), std::back_inserter(dims));
    std::vector<Attribute> attributes = WindowAttributes();
    attributes.push_back({"group", groups});
    const bool is_transposed = op_.op == Op::kConvTranspose || op_.op == Op::kDepthwiseTranspose;
    return out_.Op(is_transposed ? "ConvTranspose" : "Conv", {ChannelsFirst(x), out_.Reshape(weight, dims)},
                   std::move(attributes));
  }

  // Integers are convolved as floats: few runtimes have a ConvInteger for every type and zero point.
  Value* Conv() {
    const int64_t taps = program::ElementCount(PairAt(kSize));
    const int64_t columns = op_.integers[kOwn];
    const int64_t groups = std::max<int64_t>(op_.integers[kOwn + 1], 1);
    Value* channels = out_.Op("Div", {out_.Size(image_, -1), out_.Ints({groups})});
    Value* weight = out_.Float(Unpacked(out_.Operand(op_, 1), taps, channels, columns, out_));
    Value* x = image_;
    if (op_.op == Op::kConvInteger) {
      x = out_.Minus(x, out_.Reshape(out_.FloatOperand(op_, 2), {}));
      weight = out_.Minus(weight, out_.Reshape(out_.FloatOperand(op_, 3), {-1}));
    }
    if (op_.op != Op::kConvTranspose)
      return Convolve(x, out_.Transpose(weight, {2, 1, 0}), {columns, -1}, groups);
    weight = out_.Transpose(out_.Reshape(weight, {taps, -1, groups, columns / groups}), {2, 1, 3, 0});
    return Convolve(x, weight, {-1, columns / groups}, groups);
  }

  Value* Depthwise() {
    Value* weight = out_.FloatOperand(op_, 1);
    const int64_t channels = FixedSize(weight, -1);
    return Convolve(image_, out_.SwapLastAxes(weight), {channels, 1}, channels);
  }

  Value* Pool() {
    std::vector<Attribute> attributes = WindowAttributes();
    attributes.push_back({"ceil_mode", op_.integers[kOwn]});
    if (op_.op == Op::kAveragePool) attributes.push_back({"count_include_pad", op_.integers[kOwn + 1]});
    return out_.Op(op_.op == Op::kMaxPool ? "MaxPool" : "AveragePool", {ChannelsFirst(image_)},
                   std::move(attributes));
  }

  Value* Pad() {
    Integers pads;
    for (const int side : {0, 2}) {
      pads.insert(pads.end(), 2, 0);
      std::ranges::copy(PairAt(side), std::back_inserter(pads));
    }
    return out_.Op("Pad",
                   {ChannelsFirst(image_), out_.Ints(pads), out_.Reshape(out_.FloatOperand(op_, 1), {})},
                   {{"mode", Choice({"constant", "reflect", "edge"}, 4)}});
  }

  Value* Resize() {
    const auto floats = [&](const std::vector<float>& numbers) {
      return out_.Constant(Tensor::From(ElementType::kFloat32, {std::ssize(numbers)}, numbers));
    };
    Value* absent = out_.opset() < 13 ? floats({}) : nullptr;
    std::vector<Value*> inputs = {ChannelsFirst(image_), absent, absent};
    if (op_.op == Op::kResizeTo) {
      inputs.push_back(out_.Operand(op_, 1));
    } else {
      std::vector<float> scales = {1, 1, out_.Source(op_, 2).constant};
      if (has_height_) scales.insert(scales.begin() + 2, out_.Source(op_, 1).constant);
      inputs.back() = floats(scales);
    }
    const std::string how = Choice({"floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "linear"}, 0);
    const std::string where = Choice({"asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"}, 1);
    return out_.Op(
        "Resize", std::move(inputs),
        {{how == "linear" ? "mode" : "nearest_mode", how}, {"coordinate_transformation_mode", where}});
  }

  const Instruction& op_;
  Rebuilder& out_;
  Value* image_;
  bool has_height_;
};

}  // namespace

Value* RebuildImageOp(const Instruction& instruction, Rebuilder& out) {
  return ImageOp(instruction, out).Write();
}

}  // namespace onnx_fuse::expand
