// Convolutions, pools, padding and resizing. Each stands between two transposes, which channels_last.cc then
// moves to the edges of the program.

#include <algorithm>
#include <cmath>

#include "passes/fuse/channels_last.h"
#include "passes/fuse/packing.h"
#include "passes/fuse/translate_weighted.h"
#include "src/program/windows.h"

namespace onnx_fuse::fuse {
namespace {

using program::AutoPad;
using program::Op;
using program::WindowAttributes;
using Ints = std::vector<int64_t>;

Reason UnknownRank() { return UnsupportedOp("Only images of one or two dimensions have a kernel."); }
Reason RuntimesDisagree() { return UnsupportedOp("Runtimes disagree on its padding."); }

int ReadImage(Builder& builder, Value* image, int rank) {
  return builder.Emit(Op::kTranspose, {builder.Read(image)}, ToChannelsLast(rank));
}

Objection DefineImage(const Node& node, Builder& builder, int image, int rank) {
  return Defined(node, builder, builder.Emit(Op::kTranspose, {image}, ToChannelsFirst(rank)));
}

// Fills the last elements of a pair. Returns false if the list does not fit.
bool Fill(std::span<const int64_t> list, size_t axes, int64_t least, std::array<int64_t, 2>& pair) {
  if (list.empty()) return true;
  const auto fits = [&](int64_t value) { return value >= least && value <= program::kLargestWindowInteger; };
  if (list.size() != axes || !std::ranges::all_of(list, fits)) return false;
  std::ranges::copy(list, pair.end() - axes);
  return true;
}

Objection ReadWindow(const Node& node, std::span<const int64_t> size, WindowAttributes& window) {
  const size_t axes = size.size();
  if (axes != 1 && axes != 2) return UnknownRank();
  const auto list = [&](const char* name) { return node.Ints(name).value_or(Ints()); };
  const std::string auto_pad = node.String("auto_pad", "NOTSET");
  const Ints pads = auto_pad == "NOTSET" ? list("pads") : Ints();
  if (!Fill(size, axes, 1, window.size) || !Fill(list("strides"), axes, 1, window.stride) ||
      !Fill(list("dilations"), axes, 1, window.dilation) ||
      !Fill(std::span(pads).first(pads.size() / 2), axes, 0, window.before) ||
      !Fill(std::span(pads).subspan(pads.size() / 2), axes, 0, window.after)) {
    return OverLimit("Its window is malformed or too large.");
  }
  if (auto_pad == "NOTSET" || auto_pad == "VALID") return std::nullopt;
  window.auto_pad = auto_pad == "SAME_UPPER" ? AutoPad::kSameUpper : AutoPad::kSameLower;
  for (int axis = 0; axis < 2; ++axis) {
    if (window.dilation[axis] > 1 || window.stride[axis] > window.size[axis] + 1 ||
        !auto_pad.starts_with("SAME_"))
      return RuntimesDisagree();
  }
  return std::nullopt;
}

Objection ReadOutputPadding(const Node& node, size_t axes, WindowAttributes& window) {
  std::array<int64_t, 2> extra = {0, 0};
  if (window.auto_pad != AutoPad::kExplicit || node.Find<Ints>("output_shape") != nullptr ||
      !Fill(node.Ints("output_padding").value_or(Ints()), axes, 0, extra)) {
    return RuntimesDisagree();
  }
  for (int axis = 0; axis < 2; ++axis) window.after[axis] -= extra[axis];
  return std::nullopt;
}

// Its sums are short enough to be exact in float32, so a quantized one needs no integer kernel.
int Depthwise(const Weighted& conv, int x, int rank, const WindowAttributes& window, Builder& builder) {
  const int stored = builder.Read(conv.weight);
  const int weights = Dequantized(builder, stored, conv.weight_quantization, rank - 1);
  const int by_tap =
      builder.Emit(Op::kTranspose, {builder.Emit(Op::kReshape, {weights}, {conv.groups, -1})}, {1, 0});
  return builder.Emit(conv.kind == Weighted::Kind::kConv ? Op::kDepthwise : Op::kDepthwiseTranspose,
                      {Dequantized(builder, x, conv.x_quantization), by_tap}, window.Integers());
}

Objection Conv(Node& node, Builder& builder) {
  const Weighted conv = *WeightedOf(node);
  const std::optional<Ints> dims = conv.weight->rank() > 2 ? StaticDims(*conv.weight->shape()) : std::nullopt;
  if (!dims) return UnknownOperand("The shape of its weight is not known.");
  const int rank = conv.weight->rank();
  const bool transposed = conv.kind == Weighted::Kind::kConvTranspose;
  WindowAttributes window;
  if (Objection objection = ReadWindow(node, std::span(*dims).subspan(2), window)) return objection;
  if (Objection objection = transposed ? ReadOutputPadding(node, rank - 2, window) : std::nullopt)
    return objection;
  if (conv.groups < 1 || conv.groups > program::kLargestWindowInteger)
    return OverLimit("It has too many groups.");
  const int64_t columns = transposed ? (*dims)[1] * conv.groups : (*dims)[0];
  if (Objection objection = conv.is_integer ? ObjectToQuantization(conv, columns) : RequireFloats(node))
    return objection;
  int y = ReadImage(builder, conv.x, rank);
  constexpr int64_t kMostExactTaps = 256;
  if (conv.IsDepthwise()) {
    if (conv.is_integer && window.size[0] * window.size[1] > kMostExactTaps)
      return OverLimit("float32 would not hold its sums.");
    y = Depthwise(conv, y, rank, window, builder);
  } else {
    if (Objection objection = ObjectToPacking(node, builder.options())) return objection;
    y = EmitProduct(node, conv,
                    transposed        ? Op::kConvTranspose
                    : conv.is_integer ? Op::kConvInteger
                                      : Op::kConv,
                    y, window.Integers({columns, conv.groups}), builder);
  }
  return DefineImage(node, builder, FinishProduct(node, conv, y, builder), rank);
}

Objection Pool(Node& node, Builder& builder) {
  const Ints size = node.Ints("kernel_shape").value_or(Ints());
  WindowAttributes window;
  if (Objection objection = ReadWindow(node, size, window)) return objection;
  const int64_t rounds_up = node.Int("ceil_mode", 0);
  const int64_t counts_padding = node.Int("count_include_pad", 0);
  for (int axis = 0; axis < 2; ++axis) {
    const int64_t span = (window.size[axis] - 1) * window.dilation[axis] + 1;
    // On a last window that starts in the padding, or that ends past it.
    const bool has_odd_window = window.stride[axis] + window.after[axis] > span || counts_padding != 0 ||
                                node.String("auto_pad", "NOTSET") != "NOTSET";
    if (rounds_up != 0 && window.stride[axis] > 1 && has_odd_window) return RuntimesDisagree();
    if (window.auto_pad != AutoPad::kExplicit && window.stride[axis] > span) return RuntimesDisagree();
    if (window.dilation[axis] > 1 && window.before[axis] + window.after[axis] > 0) return RuntimesDisagree();
  }
  const int rank = static_cast<int>(size.size()) + 2;
  const int x = ReadImage(builder, node.input(0), rank);
  return DefineImage(node, builder,
                     node.Is("MaxPool")
                         ? builder.Emit(Op::kMaxPool, {x}, window.Integers({rounds_up}))
                         : builder.Emit(Op::kAveragePool, {x}, window.Integers({rounds_up, counts_padding})),
                     rank);
}

// The position of a name in a list.
std::optional<int64_t> Choice(std::string_view name, std::initializer_list<std::string_view> names) {
  const auto* found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(found - names.begin());
}

Objection Pad(Node& node, Builder& builder) {
  const int rank = node.input(0)->rank();
  if (rank != 3 && rank != 4) return UnknownRank();
  if (Objection objection = RequireFloats(node, 1)) return objection;
  const Ints pads = node.Ints("pads", 1).value_or(Ints());
  if (std::ssize(pads) != 2 * rank || node.input(3) != nullptr)
    return UnknownOperand("Its pads are not constant for all axes.");
  const std::optional<int64_t> mode =
      Choice(node.String("mode", "constant"), {"constant", "reflect", "edge"});
  WindowAttributes window;
  if (!mode || pads[0] != 0 || pads[1] != 0 || pads[rank] != 0 || pads[rank + 1] != 0 ||
      !Fill(std::span(pads).subspan(2, rank - 2), rank - 2, 0, window.before) ||
      !Fill(std::span(pads).last(rank - 2), rank - 2, 0, window.after)) {
    return UnsupportedOp("Only adding a constant, a reflection or the edge around an image has a kernel.");
  }
  const int value =
      node.input(2) != nullptr ? builder.Read(node.input(2)) : builder.Constant(node.Float("value", 0));
  return DefineImage(
      node, builder,
      builder.Emit(Op::kPad, {ReadImage(builder, node.input(0), rank), value},
                   {window.before[0], window.before[1], window.after[0], window.after[1], *mode}),
      rank);
}

std::vector<double> ScalesOf(const Node& node, bool is_old) {
  if (const auto* listed = node.Find<std::vector<float>>("scales")) return {listed->begin(), listed->end()};
  const Value* scales = node.input(is_old ? 1 : 2);
  return scales != nullptr && scales->constant() != nullptr ? *scales->constant()->ToDoubles()
                                                            : std::vector<double>();
}

Objection Resize(Node& node, Builder& builder) {
  const int rank = node.input(0)->rank();
  if (rank != 3 && rank != 4) return UnknownRank();
  const bool is_old = node.Is("Upsample") || node.graph().model().opset() < 11;
  const std::string mode = node.String("mode", "nearest");
  if (Objection objection =
          mode == "nearest" && IsByte(node.input(0)->element_type()) ? std::nullopt : RequireFloats(node, 1))
    return objection;
  const std::optional<int64_t> interpolation =
      Choice(mode == "nearest" ? node.String("nearest_mode", is_old ? "floor" : "round_prefer_floor") : mode,
             {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil", "linear"});
  const std::optional<int64_t> coordinates =
      Choice(node.String("coordinate_transformation_mode", is_old ? "asymmetric" : "half_pixel"),
             {"asymmetric", "half_pixel", "pytorch_half_pixel", "align_corners"});
  if (!interpolation || !coordinates || node.Int("antialias", 0) != 0 || node.Find<Ints>("axes") != nullptr ||
      node.String("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return UnsupportedOp("This way of resizing has no kernel.");
  }
  const std::vector<double> scales = ScalesOf(node, is_old);
  const auto is_whole = [](double scale) { return scale == std::floor(scale); };
  const bool has_ties = mode == "nearest" && (*interpolation != 0 || *coordinates != 0 || is_old);
  if (has_ties && (scales.empty() || !std::ranges::all_of(scales, is_whole) ||
                   *coordinates == static_cast<int>(program::Coordinates::kAlignCorners)))
    return UnsupportedOp("Runtimes disagree on the nearest pixel at a tie.");
  const int x = ReadImage(builder, node.input(0), rank);
  const auto is_in_range = [](double scale) { return scale > 0 && scale <= program::kLargestWindowInteger; };
  if (std::ssize(scales) == rank && scales[0] == 1 && scales[1] == 1 &&
      std::ranges::all_of(scales, is_in_range)) {
    return DefineImage(
        node, builder,
        builder.Emit(Op::kResize, {x, builder.Constant(scales[rank - 2]), builder.Constant(scales.back())},
                     {*interpolation, *coordinates}),
        rank);
  }
  const auto stays = [&](int axis) {
    return (*node.output()->shape())[axis] == (*node.input(0)->shape())[axis];
  };
  if (!scales.empty() || node.input(3) == nullptr || node.output()->rank() != rank || !stays(0) || !stays(1))
    return UnknownOperand("It is not known to keep the batch and the channels.");
  return DefineImage(node, builder,
                     builder.Emit(Op::kResizeTo, {x, builder.Input({node.input(3), Source::Form::kShape})},
                                  {*interpolation, *coordinates}),
                     rank);
}

// DepthToSpace and SpaceToDepth. A Reshape can leave only one size open, so each axis goes last in its turn.
Objection MoveBlocks(Node& node, Builder& builder) {
  const int64_t size = node.Int("blocksize", 0);
  if (node.input(0)->rank() != 4) return UnknownRank();
  if (size < 1 || size > program::kLargestWindowInteger)
    return OverLimit("Its block is malformed or too large.");
  const bool has_channels_first = node.String("mode", "DCR") == "CRD";
  int x = ReadImage(builder, node.input(0), 4);
  const auto reshape = [&](Ints dims) { x = builder.Emit(Op::kReshape, {x}, std::move(dims)); };
  const auto transpose = [&](Ints order) { x = builder.Emit(Op::kTranspose, {x}, std::move(order)); };
  if (node.Is("DepthToSpace")) {
    reshape(has_channels_first ? Ints{0, 0, 0, -1, size, size} : Ints{0, 0, 0, size, size, -1});
    transpose(has_channels_first ? Ints{0, 3, 1, 4, 2, 5} : Ints{0, 5, 1, 3, 2, 4});  // [n, c, y, i, x, j]
    reshape({0, 0, 0, 0, -1});
    transpose({0, 1, 4, 2, 3});
    reshape({0, 0, 0, -1});
    transpose({0, 3, 2, 1});
  } else {
    transpose({0, 3, 2, 1});
    reshape({0, 0, 0, -1, size});
    transpose({0, 1, 3, 4, 2});
    reshape({0, 0, 0, 0, -1, size});  // [n, c, y, i, x, j]
    transpose(has_channels_first ? Ints{0, 2, 4, 1, 3, 5} : Ints{0, 2, 4, 3, 5, 1});
    reshape({0, 0, 0, -1});
  }
  return DefineImage(node, builder, x, 4);
}

}  // namespace

void AddImageTranslations(Translations& table) {
  table.insert({
      {"Conv", {Family::kConv, 2, Conv}},
      {"ConvTranspose", {Family::kConv, 2, Conv}},
      {"ConvInteger", {Family::kConv, 2, Conv}},
      {"QLinearConv", {Family::kConv, 8, Conv}},
      {"MaxPool", {Family::kWindow, 1, Pool}},
      {"AveragePool", {Family::kWindow, 1, Pool}},
      {"DepthToSpace", {Family::kWindow, 1, MoveBlocks}},
      {"SpaceToDepth", {Family::kWindow, 1, MoveBlocks}},
      {"Pad", {Family::kWindow, 1, Pad}},
      {"Resize", {Family::kWindow, 1, Resize}},
      {"Upsample", {Family::kWindow, 1, Resize}},
  });
}

}  // namespace onnx_fuse::fuse
