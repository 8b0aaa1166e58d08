// Convolutions and pools, alone and strung together as in image and audio networks.

#include "tests/differential/moves.h"
#include "tests/differential/windows.h"

namespace onnx_fuse::differential {
namespace {

// Bounds the time that the expected values of one node take.
int64_t MostProducts(const Draft& draft) { return 300'000 + 100 * draft.budget; }

int64_t AnyChannels(Draft& draft, int64_t most) {
  const int64_t wanted =
      draft.Chance(50) ? draft.Between(1, 70) : draft.OneOf({1, 2, 3, 4, 8, 16, 17, 24, 32, 48, 64});
  return std::clamp<int64_t>(most, 1, wanted);
}

Dims WithImageSize(Dims dims, const Windows& windows) {
  for (const Window& window : windows.axes) dims.push_back(window.count);
  return dims;
}

// x itself if it is an image of a workable size, and otherwise a new input.
Value AsImage(Draft& draft, const Value& x) {
  const bool fits = x->rank() >= 3 && x->rank() <= 5 && !x->elements.empty() && x->dims[0] <= 8 &&
                    x->dims[1] <= 80 && Count(x->dims) <= MostProducts(draft) / 50;
  if (fits && draft.Chance(70)) return x;
  Dims dims = {draft.OneOf({1, 1, 1, 2, 3}), AnyChannels(draft, 70)};
  const int rank = draft.OneOf({1, 1, 1, 2, 2, 2, 2, 2, 2, 2, 2, 3});
  const double pixels = static_cast<double>(std::min(draft.budget + 1000, MostProducts(draft) / 200)) /
                        static_cast<double>(Count(dims));
  const auto side = static_cast<int64_t>(std::pow(pixels, 1.0 / rank)) + 1;
  const bool one_pixel = draft.Chance(6);
  for (int axis = 0; axis < rank; ++axis)
    dims.push_back(one_pixel || draft.Chance(5) ? 1 : draft.Between((side + 1) / 2, side + side / 2));
  return draft.pool.emplace_back(draft.Input(x->type, draft.Data(x->type, dims)));
}

// Finite, since runtimes differ on whether they multiply the padding. Mostly sparse, which keeps the ranges
// of a chain narrow.
Array Filters(Draft& draft, const Dims& dims, int64_t depth) {
  const int64_t used = draft.Chance(60) ? std::min<int64_t>(depth, 8) : depth;
  return Map(draft.Finite(dims, 1.5 / std::sqrt(static_cast<double>(used))),
             [&](const Range& weight) { return draft.Between(1, depth) <= used ? weight : Range::Of(0); });
}

// `filters` is [groups, outputs, inputs, taps] with the counts of one group. The bias is one more term.
Array Convolved(const Draft& draft, const Array& x, const Windows& windows, const Array& filters,
                const Value& bias) {
  const int64_t groups = filters.dims[0];
  const int64_t outputs = filters.dims[1];
  const int64_t depth = filters.dims[2] * filters.dims[3];
  const Array patches = Patches(AsFactor(draft, x), windows, Range::Of(0));
  const int64_t positions = patches.dims[2];
  Array rows = Transposed(Reshaped(patches, {x.dims[0], groups, filters.dims[2], positions, filters.dims[3]}),
                          {0, 1, 2, 4, 3});
  rows = Reshaped(std::move(rows), {x.dims[0], groups, depth, positions});
  Array weights = Reshaped(AsFactor(draft, filters), {groups, outputs, depth});
  if (bias != nullptr) {
    rows = Joined(rows, Expanded(Array::Scalar(1), {x.dims[0], groups, 1, positions}), 2);
    weights = Joined(weights, Reshaped(*bias, {groups, outputs, 1}), 2);
  }
  return Reshaped(Product(weights, rows), WithImageSize({x.dims[0], groups * outputs}, windows));
}

// Winograd's forms mix the inputs of a cell, so their error goes by the largest inputs and not by a window's
// own. docs/numerics.md states the bound.
Array WithWinogradError(Array y, const Array& x, const Array& filters) {
  constexpr double kUlps = 32;
  double largest = 0;
  for (const Range& input : x.elements)
    largest = std::max(largest, input.IsFinite() ? input.Size() : input.IsPoint() ? 0 : kInfinity);
  const int64_t outputs = filters.dims[1];
  const int64_t depth = Count(filters.dims) / outputs;
  std::vector<double> weights(outputs);
  for (int64_t i = 0; i < outputs * depth; ++i) weights[i / depth] += filters.elements[i].Size();
  const int64_t pixels = Count(y.dims) / y.dims[0] / outputs;
  for (int64_t i = 0; i < std::ssize(y.elements); ++i) {
    const double error = kUlps * kUlp * largest * weights[i / pixels % outputs];
    y.elements[i] = std::isfinite(error) ? Rounded(y.elements[i], 0, error) : Range::Anything();
  }
  return y;
}

struct ConvStyle {
  Sliding sliding = Sliding::kConv;
  bool keep_shape = false;
  bool quantized = false;
};

Value Conv(Draft& draft, Value x, const ConvStyle& style) {
  const Windows windows = AnyWindows(draft, x->dims, style.sliding, style.keep_shape);
  const bool transposed = style.sliding == Sliding::kTransposed;
  const int64_t taps = Count(windows.Each(&Window::kernel));
  const int64_t work = Count(WithImageSize({x->dims[0], x->dims[1], taps}, windows));
  if (work > MostProducts(draft)) return x;
  const bool too_wide = style.keep_shape && work * x->dims[1] > 4 * MostProducts(draft);
  int64_t groups = too_wide || draft.Chance(20) ? x->dims[1] : draft.Chance(20) ? draft.Between(2, 8) : 1;
  while (x->dims[1] % groups != 0) --groups;
  const int64_t inputs = x->dims[1] / groups;
  const int64_t outputs = style.keep_shape ? inputs
                          : inputs == 1 && groups > 1 && draft.Chance(75)
                              ? 1
                              : AnyChannels(draft, std::min(4 * MostProducts(draft) / work, 80 / groups));
  Dims dims = transposed ? Dims{groups * inputs, outputs} : Dims{groups * outputs, inputs};
  for (const Window& window : windows.axes) dims.push_back(window.kernel);
  const Array data = Filters(draft, dims, inputs * taps);
  if (style.quantized) x = Requantized(draft, x);
  const Value weight = style.quantized    ? QuantizedWeight(draft, dims, transposed ? 1 : 0, inputs * taps)
                       : draft.Chance(93) ? draft.Constant(x->type, data)
                                          : draft.Input(x->type, data);
  const Value bias =
      draft.Chance(70) ? draft.Constant(x->type, draft.Finite({groups * outputs}, 1)) : nullptr;
  const Array filters = transposed
                            ? Transposed(Reshaped(*weight, {groups, inputs, outputs, taps}), {0, 2, 1, 3})
                            : Reshaped(*weight, {groups, outputs, inputs, taps});
  Attributes attributes = windows.attributes;
  if (groups > 1 || draft.Chance(50)) attributes.push_back({"group", groups});
  Array result = Convolved(draft, *x, windows, filters, bias);
  const bool may_be_winograd = !transposed && groups == 1 && windows.axes.size() <= 2 &&
                               windows.axes.back().kernel > 1 && Count(windows.Each(&Window::stride)) == 1;
  if (may_be_winograd) result = WithWinogradError(std::move(result), *x, filters);
  const Value y = draft.Emit(transposed ? "ConvTranspose" : "Conv", {x, weight, bias}, attributes, x->type,
                             std::move(result));
  return style.quantized && draft.Chance(70)
             ? Requantized(draft, draft.Chance(50) ? Unary(draft, "Relu", y) : y)
             : y;
}

Range LargestTap(std::span<const Range> taps) {
  Range largest;
  for (const Range& tap : taps) {
    if (tap.nan) return Range::Anything();
    if (tap.low <= tap.high) largest = largest.low <= largest.high ? Max(largest, tap) : tap;
  }
  // ONNX Runtime starts from the lowest finite number.
  return largest.low > -kInfinity && largest.low <= largest.high ? largest : Range::Anything();
}

Range AverageTap(std::span<const Range> taps) {
  std::vector<Range> counted;
  std::ranges::copy_if(taps, std::back_inserter(counted),
                       [](const Range& tap) { return tap.nan || tap.low <= tap.high; });
  return counted.empty() ? Range::Anything()
                         : Divide(Sum(counted), Range::Of(static_cast<double>(counted.size())));
}

Value Pool(Draft& draft, const Value& x, bool keep_shape) {
  if (!keep_shape && draft.Chance(12)) {
    const Dims axes = Iota(2, x->rank());
    return draft.Chance(50) ? draft.Emit("GlobalMaxPool", {x}, {}, x->type, Reduced(*x, axes, LargestTap))
                            : draft.Emit("GlobalAveragePool", {x}, {}, x->type, Mean(*x, axes));
  }
  const bool averages = draft.Chance(50);
  Windows windows =
      AnyWindows(draft, x->dims,
                 draft.opset >= (averages ? 19 : 10) ? Sliding::kPool : Sliding::kUndilatedPool, keep_shape);
  const Dims dims = WithImageSize({x->dims[0], x->dims[1]}, windows);
  if (Count(dims) * Count(windows.Each(&Window::kernel)) > MostProducts(draft)) return x;
  const bool counts_padding = averages && draft.Chance(50);
  if (counts_padding) windows.attributes.push_back({"count_include_pad", int64_t{1}});
  const Array patches = Patches(*x, windows, counts_padding ? Range::Of(0) : Range());
  return draft.Emit(averages ? "AveragePool" : "MaxPool", {x}, windows.attributes, x->type,
                    Reshaped(Reduced(patches, {3}, averages ? AverageTap : LargestTap), dims));
}

Value Activated(Draft& draft, Value x) {
  if (draft.Chance(25)) x = BatchNormalization(draft, x);
  if (draft.Chance(45)) return Unary(draft, draft.OneOf({"Relu", "Relu", "LeakyRelu", "Sigmoid", "Tanh"}), x);
  if (draft.Chance(25)) return AnyActivation(draft, x);
  return draft.Chance(50) ? x : draft.Chance(50) ? AnyUnary(draft, x) : AnyArithmeticInPlace(draft, x);
}

Value Residual(Draft& draft, const Value& x, bool quantized) {
  Value y = x;
  for (int64_t convs = draft.Between(1, 2); convs > 0; --convs)
    y = Activated(draft, Conv(draft, y, {.keep_shape = true, .quantized = quantized}));
  return Activated(draft, Binary(draft, "Add", y, x));
}

// Squeeze and excitation.
Value Gate(Draft& draft, const Value& x) {
  const Value mean = draft.Emit("GlobalAveragePool", {x}, {}, x->type, Mean(*x, Iota(2, x->rank())));
  return Binary(draft, "Mul", x, Unary(draft, "Sigmoid", Conv(draft, mean, {.keep_shape = true})));
}

// DepthToSpace where the channels allow it, or else SpaceToDepth.
Value MovedBlocks(Draft& draft, const Value& x) {
  if (x->rank() != 4 || x->type != Type::kF32) return x;
  const int64_t size = draft.OneOf({1, 2, 2, 2, 3});
  const auto [n, c, h, w] = std::tuple(x->dims[0], x->dims[1], x->dims[2], x->dims[3]);
  Attributes attributes = {{"blocksize", size}};
  if (c % (size * size) == 0) {
    const int64_t left = c / (size * size);
    const bool has_channels_first = draft.opset >= 11 && draft.Chance(50);
    if (has_channels_first) attributes.push_back({"mode", std::string("CRD")});
    const Array spread = has_channels_first
                             ? Transposed(Reshaped(*x, {n, left, size, size, h, w}), {0, 1, 4, 2, 5, 3})
                             : Transposed(Reshaped(*x, {n, size, size, left, h, w}), {0, 3, 4, 1, 5, 2});
    return draft.Emit("DepthToSpace", {x}, attributes, x->type,
                      Reshaped(spread, {n, left, h * size, w * size}));
  }
  if (h % size != 0 || w % size != 0) return x;
  const Array stacked = Transposed(Reshaped(*x, {n, c, h / size, size, w / size, size}), {0, 3, 5, 1, 2, 4});
  return draft.Emit("SpaceToDepth", {x}, attributes, x->type,
                    Reshaped(stacked, {n, c * size * size, h / size, w / size}));
}

Value Layer(Draft& draft, const Value& x, bool quantized) {
  const int64_t kind = draft.Between(0, 99);
  if (kind < 6) return MovedBlocks(draft, Conv(draft, x, {.quantized = quantized}));
  if (kind < 35) return Activated(draft, Conv(draft, x, {.quantized = quantized}));
  if (kind < 50) return Residual(draft, x, quantized);
  if (kind < 62) return Activated(draft, Conv(draft, x, {Sliding::kTransposed}));
  if (kind < 76) return Pool(draft, x, false);
  if (kind < 84) return AnyResize(draft, x);
  if (kind < 90) return Conv(draft, AnyPad(draft, x), {});
  if (kind < 94) return Gate(draft, x);
  const Value branch =
      draft.Chance(50) ? Pool(draft, x, true) : Activated(draft, Conv(draft, x, {.keep_shape = true}));
  return Concat(draft, {x, branch}, 1);
}

}  // namespace

Value AnyImageLayers(Draft& draft, const Value& x) {
  Value y = AsImage(draft, x);
  const bool quantized = x->type == Type::kF32 && draft.opset >= 10 && draft.Chance(12);
  for (int64_t layers = draft.OneOf({1, 1, 2, 3, 4}); layers > 0 && !y->elements.empty(); --layers) {
    y = Layer(draft, y, quantized);
    // Later ranges are wider, so a fault shows best where it arises.
    if (draft.Chance(20)) draft.Expose(y);
  }
  return y;
}

}  // namespace onnx_fuse::differential
