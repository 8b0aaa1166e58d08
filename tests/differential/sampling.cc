// Pad and Resize, which read each output from positions that they compute.

#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

// The axes that an op changes: those of an image, or now and then any.
int FirstAxis(Draft& draft, const Value& x) { return x->rank() > 2 && draft.Chance(85) ? 2 : 0; }

// `size` stands for the constant.
int64_t PaddedSource(std::string_view mode, int64_t at, int64_t size) {
  if (at >= 0 && at < size) return at;
  if (mode == "reflect") return at < 0 ? -at : 2 * (size - 1) - at;
  if (mode == "wrap") return (at + size) % size;
  return mode == "edge" ? std::clamp<int64_t>(at, 0, size - 1) : size;
}

struct Sampling {
  std::string mode;
  std::string coordinates = "asymmetric";
  std::string rounding = "floor";
  float cubic = -0.75F;
  bool excludes_outside = false;
  bool antialiases = false;
};

struct Stretch {
  int64_t from;
  int64_t to;
  double scale;
  double start = 0;  // The region of interest.
  double end = 1;
};

constexpr float kExtrapolated = 1.5F;

double Coordinate(const Sampling& how, const Stretch& axis, double at) {
  const auto from = static_cast<double>(axis.from);
  const auto to = static_cast<double>(axis.to);
  const double centred = (at + 0.5) / axis.scale - 0.5;
  if (how.coordinates == "asymmetric") return at / axis.scale;
  if (how.coordinates == "align_corners") return to > 1 ? at * (from - 1) / (to - 1) : 0;
  if (how.coordinates == "pytorch_half_pixel") return to > 1 ? centred : 0;
  if (how.coordinates == "half_pixel_symmetric") return centred + from / 2 * (1 - to / (axis.scale * from));
  if (how.coordinates != "tf_crop_and_resize") return centred;
  return (from - 1) * (axis.start + (axis.end - axis.start) * (to > 1 ? at / (to - 1) : 0.5));
}

double Nearest(const Sampling& how, double at) {
  if (how.rounding == "floor") return std::floor(at);
  if (how.rounding == "ceil") return std::ceil(at);
  return how.rounding == "round_prefer_ceil" ? std::floor(at + 0.5) : std::ceil(at - 0.5);
}

double FilterWeight(const Sampling& how, double distance) {
  const double d = std::abs(distance);
  const double a = how.cubic;
  if (how.mode == "linear") return std::max(1 - d, 0.0);
  return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

// One output of a line. Runtimes compute the coordinate in float32, and may be off by `slack`.
Range Sample(const Sampling& how, const Stretch& axis, std::span<const Range> line, double at, double slack) {
  const auto element = [&](double index) {
    return line[std::clamp<int64_t>(std::llround(index), 0, axis.from - 1)];
  };
  if (how.mode == "nearest")
    return Range(element(Nearest(how, at - slack))).Include(element(Nearest(how, at + slack)));
  const double squeeze = how.antialiases ? std::min(axis.scale, 1.0) : 1;
  const auto reach = static_cast<int64_t>(2 / squeeze) + 1;
  Range sum = Range::Of(0);
  double total = 0;
  double size = 0;
  for (int64_t index = std::llround(at) - reach; index <= std::llround(at) + reach; ++index) {
    const Range tap = element(static_cast<double>(index));
    if (!tap.IsFinite()) return Range::Anything();
    size = std::max(size, tap.Size());
    if (how.excludes_outside && (index < 0 || index >= axis.from)) continue;
    const double weight = FilterWeight(how, (static_cast<double>(index) - at) * squeeze);
    sum = Add(sum, Multiply(tap, Range::Of(weight)));
    total += weight;
  }
  return Rounded(Divide(sum, Range::Of(total)), 0, (4 * slack + 8 * kUlp) * size);
}

Array Resampled(const Array& x, int axis, const Sampling& how, const Stretch& stretch) {
  Dims order = Iota(0, x.rank());
  std::swap(order[axis], order.back());
  const Array lines = Transposed(x, order);
  Array result{lines.dims};
  result.dims.back() = stretch.to;
  const bool crops = how.coordinates == "tf_crop_and_resize";
  // With a power of two nothing rounds, and so ties must go the way that is asked.
  const bool exact = std::exp2(std::round(std::log2(stretch.scale))) == stretch.scale && !crops &&
                     how.coordinates != "align_corners" && how.coordinates != "half_pixel_symmetric";
  const double slack = exact ? 0 : 4 * kUlp * static_cast<double>(stretch.from);
  for (size_t first = 0; first < lines.elements.size(); first += stretch.from) {
    for (int64_t i = 0; i < stretch.to; ++i) {
      const double at = Coordinate(how, stretch, static_cast<double>(i));
      const double beyond = crops ? std::max(-at, at - static_cast<double>(stretch.from - 1)) : -1;
      Range sample =
          beyond > slack
              ? Range()
              : Sample(how, stretch, std::span(lines.elements).subspan(first, stretch.from), at, slack);
      result.elements.push_back(beyond > -slack ? sample.Include(kExtrapolated) : sample);
    }
  }
  return Transposed(result, order);
}

Sampling AnySampling(Draft& draft, const Value& x) {
  // ONNX Runtime interpolates over the last two axes, or three for a linear one.
  const bool is_flat = x->rank() == 2 || x->rank() == 4;
  Sampling how{draft.Chance(45) || (!is_flat && x->rank() != 3 && x->rank() != 5) ? "nearest" : "linear"};
  if (draft.opset < 11) return how;
  if (is_flat && draft.Chance(15)) how.mode = "cubic";
  how.coordinates =
      draft.OneOf({"half_pixel", "half_pixel", "asymmetric", "asymmetric", "align_corners",
                   "pytorch_half_pixel", draft.opset >= 19 ? "half_pixel_symmetric" : "half_pixel"});
  if (is_flat && draft.Chance(6)) how.coordinates = "tf_crop_and_resize";
  how.rounding = draft.OneOf({"floor", "floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
  how.cubic = draft.OneOf({-0.75F, -0.5F});
  how.excludes_outside = how.mode == "cubic" && draft.Chance(40);
  how.antialiases = draft.opset >= 18 && is_flat && how.mode != "nearest" &&
                    how.coordinates == "half_pixel" && draft.Chance(30);
  return how;
}

Attributes Spelled(Draft& draft, const Sampling& how) {
  Attributes attributes;
  const auto give = [&](const char* name, const auto& value, const auto& usual) {
    if (value != usual || draft.Chance(50)) attributes.push_back({name, value});
  };
  give("mode", how.mode, "nearest");
  if (draft.opset < 11) return attributes;
  give("coordinate_transformation_mode", how.coordinates, "half_pixel");
  give("nearest_mode", how.rounding, "round_prefer_floor");
  give("cubic_coeff_a", how.cubic, -0.75F);
  give("exclude_outside", int64_t{how.excludes_outside}, 0);
  if (how.coordinates == "tf_crop_and_resize") attributes.push_back({"extrapolation_value", kExtrapolated});
  if (how.antialiases) attributes.push_back({"antialias", int64_t{1}});
  return attributes;
}

Value Floats(Draft& draft, const std::vector<float>& numbers) {
  Array array{{std::ssize(numbers)}};
  for (const float number : numbers) array.elements.push_back(Range::Of(number));
  return draft.Constant(Type::kF32, std::move(array));
}

}  // namespace

Value AnyPad(Draft& draft, const Value& x) {
  if (x->rank() == 0 || x->elements.empty() || Count(x->dims) > 2 * draft.budget + 5000) return x;
  const std::string mode = draft.OneOf(
      {"constant", "constant", "constant", "reflect", "edge", draft.opset >= 19 ? "wrap" : "reflect"});
  const double filler = mode == "constant" && draft.Chance(30) ? -1.5 : 0;
  const int first = FirstAxis(draft, x);
  const bool lists_axes = draft.opset >= 18 && draft.Chance(30);
  Dims pads;
  Dims after;
  Array result = *x;
  for (int axis = lists_axes ? first : 0; axis < x->rank(); ++axis) {
    const int64_t size = x->dims[axis];
    const int64_t most = axis < first ? 0
                                      : std::min<int64_t>(x->rank() - first > 2 ? 1 : 3,
                                                          mode == "reflect" || mode == "wrap" ? size - 1 : 3);
    const int64_t least = axis >= first && mode == "constant" && size > 2 && draft.Chance(10) ? -1 : 0;
    pads.push_back(draft.Between(least, most));
    after.push_back(draft.Between(least, most));
    Dims sources = Iota(-pads.back(), size + after.back());
    for (int64_t& at : sources) at = PaddedSource(mode, at, size);
    Dims edge = result.dims;
    edge[axis] = 1;
    result = Taken(Joined(result, Expanded(Array::Scalar(filler), edge), axis), axis, sources);
  }
  pads.insert(pads.end(), after.begin(), after.end());
  if (draft.opset < 11) {
    return draft.Emit("Pad", {x}, {{"mode", mode}, {"pads", pads}, {"value", static_cast<float>(filler)}},
                      x->type, std::move(result));
  }
  return draft.Emit(
      "Pad",
      {x, draft.Integers(pads), filler != 0 || draft.Chance(30) ? draft.Scalar(x->type, filler) : nullptr,
       lists_axes ? draft.Integers(Iota(first, x->rank())) : nullptr},
      {{"mode", mode}}, x->type, std::move(result));
}

Value AnyResize(Draft& draft, const Value& x) {
  if (x->rank() < 2 || x->rank() > 5 || x->elements.empty() || Count(x->dims) > draft.budget + 5000) return x;
  const Sampling how = AnySampling(draft, x);
  const bool crops = how.coordinates == "tf_crop_and_resize";
  const bool by_sizes = draft.opset >= 11 && (crops || draft.Chance(35));
  const int first = x->rank() == 2 ? 0 : 2;
  const bool lists_axes = draft.opset >= 18 && !crops && draft.Chance(25);
  const bool usual = draft.Chance(40);
  std::vector<float> scales(lists_axes ? 0 : first, 1);
  std::vector<float> region(x->rank(), 0);
  region.resize(2 * x->rank(), 1);
  Array result = *x;
  for (int axis = first; axis < x->rank(); ++axis) {
    const auto size = static_cast<float>(x->dims[axis]);
    float scale =
        usual ? 2
              : draft.OneOf({0.25F, 0.5F, 0.7F, 1.0F, 1.3F, 1.5F, 2.0F, 3.0F, x->rank() < 5 ? 4.0F : 2.0F});
    if (scale * size < 1 || (draft.opset < 11 && scale < 1)) scale = 1;
    Stretch stretch{x->dims[axis], static_cast<int64_t>(scale * size), scale};
    if (by_sizes) stretch.scale = static_cast<float>(stretch.to) / size;
    if (crops) {
      stretch.start = region[axis] = draft.OneOf({0.0F, 0.25F, -0.125F});
      stretch.end = region[x->rank() + axis] = draft.OneOf({1.0F, 0.625F, 1.25F});
      // ONNX Runtime does not crop an axis that keeps its size.
      if (stretch.to == stretch.from) stretch.scale = static_cast<float>(++stretch.to) / size;
    }
    scales.push_back(scale);
    if (stretch.scale != 1) result = Resampled(result, axis, how, stretch);
  }
  Attributes attributes = Spelled(draft, how);
  if (lists_axes) attributes.push_back({"axes", Iota(first, x->rank())});
  if (draft.opset < 9) attributes.push_back({"scales", scales});
  std::vector<Value> inputs = {x};
  const auto omitted = [&] { return draft.opset < 13 ? Floats(draft, {}) : nullptr; };
  if (draft.opset >= 11) inputs.push_back(crops ? Floats(draft, region) : omitted());
  if (draft.opset >= 9) inputs.push_back(by_sizes ? omitted() : Floats(draft, scales));
  if (by_sizes)
    inputs.push_back(
        ShapeOperand(draft, x, {result.dims.begin() + (lists_axes ? first : 0), result.dims.end()}));
  return draft.Emit(draft.opset < 10 ? "Upsample" : "Resize", inputs, attributes, x->type, std::move(result));
}

}  // namespace onnx_fuse::differential
