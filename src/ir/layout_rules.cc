// Shapes of the operators that move elements, or make them from a shape.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/ir/operands.h"
#include "src/ir/resize.h"
#include "src/ir/rules.h"
#include "src/ir/size_meetings.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

const Shape& InputShape(const Node& node) { return *node.input(0)->shape(); }

// The first input's elements, in another shape.
Types Rearranged(const Node& node, std::optional<Shape> shape) {
  return {{node.input(0)->element_type(), std::move(shape)}};
}

// Elements that the operator requires to be sizes.
std::optional<Shape> SizesIn(const Value* value) {
  std::optional<Shape> sizes = ElementsOf(value);
  if (!sizes) return std::nullopt;
  for (Dim& size : *sizes) {
    if (size.HasUnknown() && !size.IsAtLeast(0)) size = Dim::Unknown();
  }
  return sizes;
}

Types Flatten(const Node& node) {
  const std::span<const Dim> input = InputShape(node);
  int64_t axis = node.Int("axis", 1);
  if (axis < 0) axis += std::ssize(input);
  if (axis < 0 || axis > std::ssize(input)) return {};
  return Rearranged(node, Shape{Product(input.first(axis)), Product(input.subspan(axis))});
}

Types Squeeze(const Node& node) {
  const Shape& input = InputShape(node);
  const auto axes = NormalizeAxes(node.Ints("axes", 1), std::ssize(input));
  // Runtimes disagree on whether an empty list of axes means all or none.
  if (!axes || (axes->empty() && (node.input(1) || !StaticDims(input))))
    return Rearranged(node, std::nullopt);
  Shape shape;
  for (size_t i = 0; i < input.size(); ++i) {
    if (axes->empty() ? input[i] != 1 : std::ranges::count(*axes, i) == 0) shape.push_back(input[i]);
  }
  return Rearranged(node, shape);
}

Types Unsqueeze(const Node& node) {
  Shape shape = InputShape(node);
  auto axes = node.Ints("axes", 1);
  if (axes) axes = NormalizeAxes(axes, std::ssize(shape) + std::ssize(*axes));
  if (!axes) return Rearranged(node, std::nullopt);
  std::ranges::sort(*axes);
  for (const int64_t axis : *axes) shape.insert(shape.begin() + axis, 1);
  return Rearranged(node, shape);
}

Types Transpose(const Node& node) {
  const auto perm = Permutation(node);
  if (!perm) return {};
  Shape shape;
  for (const int64_t axis : *perm) shape.push_back(InputShape(node)[axis]);
  return Rearranged(node, shape);
}

Types Slice(const Node& node) {
  Shape shape = InputShape(node);
  const auto slices = SliceAxes(node);
  if (!slices) return Rearranged(node, UnknownShape(shape.size()));
  for (const SliceAxis& slice : *slices) {
    const std::optional<SliceRange> range = Clamp(slice, shape[slice.axis]);
    shape[slice.axis] = range ? range->count : Dim::Unknown();
  }
  return Rearranged(node, shape);
}

Types Split(const Node& node) {
  const auto axis = NormalizeAxis(node.Int("axis", 0), node.input(0)->rank());
  const int64_t count = std::ssize(node.outputs());
  if (!axis || count == 0) return {};
  const Dim& total = InputShape(node)[*axis];
  Shape sizes(count, Dim::FloorDiv(total + (count - 1), count));
  if (node.input(1) != nullptr) {
    sizes = SizesIn(node.input(1)).value_or(UnknownShape(count));
  } else if (const auto* split = node.Find<std::vector<int64_t>>("split")) {
    sizes.assign(split->begin(), split->end());
  } else if (node.Find<int64_t>("num_outputs")) {
    sizes.back() = total - sizes[0] * (count - 1);
  }
  Types types(sizes.size(), Rearranged(node, InputShape(node))[0]);
  for (size_t i = 0; i < sizes.size(); ++i) (*types[i].shape)[*axis] = sizes[i];
  return types;
}

// What the parts of a Concat have on another axis than the one they are joined on. ONNX Runtime lets a part
// that is empty there have any other sizes, so only one that cannot be empty speaks for all.
Dim SharedSize(const std::vector<const Shape*>& parts, size_t joined, size_t axis) {
  std::optional<Dim> binding;
  const Dim& first = (*parts[0])[axis];
  bool agree = true;
  for (const Shape* part : parts) {
    const Dim& size = (*part)[axis];
    agree &= size == first || SizeMeetings::Note(first, size);
    if (!(*part)[joined].IsAtLeast(1)) continue;
    if (!binding || size.is_constant() || (binding->HasUnknown() && !size.HasUnknown())) binding = size;
  }
  return binding ? *binding : agree ? (*parts.back())[axis] : Dim::Unknown();
}

Types Concat(const Node& node) {
  Shape shape = InputShape(node);
  const auto axis = NormalizeAxis(node.Int("axis", 0), std::ssize(shape));
  if (!axis) return {};
  std::vector<const Shape*> parts;
  Dim total;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || input->rank() != std::ssize(shape)) return {};
    if ((*input->shape())[*axis] != 0) parts.push_back(&*input->shape());
    total = total + (*input->shape())[*axis];
  }
  for (size_t i = 0; i < shape.size() && !parts.empty(); ++i)
    shape[i] = i == *axis ? total : SharedSize(parts, *axis, i);
  return Rearranged(node, shape);
}

Types Gather(const Node& node) {
  Shape shape = InputShape(node);
  const auto axis = NormalizeAxis(node.Int("axis", 0), std::ssize(shape));
  if (!axis || node.input(1) == nullptr) return {};
  const Shape& indices = *node.input(1)->shape();
  shape.insert(shape.erase(shape.begin() + *axis), indices.begin(), indices.end());
  return Rearranged(node, shape);
}

Types Expand(const Node& node) {
  const std::optional<Shape> sizes = SizesIn(node.input(1));
  return Rearranged(node, sizes ? std::optional(BroadcastShapes(InputShape(node), *sizes)) : std::nullopt);
}

Types Tile(const Node& node) {
  Shape shape = InputShape(node);
  const Shape repeats = SizesIn(node.input(1)).value_or(UnknownShape(shape.size()));
  if (repeats.size() != shape.size()) return {};
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] * repeats[i];
  return Rearranged(node, shape);
}

// The axes that a Pad or a Resize lists, or else all.
std::optional<std::vector<int64_t>> ListedAxes(const Node& node, std::optional<std::vector<int64_t>> axes) {
  if (axes && axes->empty()) {
    axes->resize(node.input(0)->rank());
    std::iota(axes->begin(), axes->end(), 0);
  }
  return NormalizeAxes(std::move(axes), node.input(0)->rank());
}

Types Pad(const Node& node) {
  Shape shape = InputShape(node);
  const auto* fixed = node.Find<std::vector<int64_t>>("pads");
  const auto pads = fixed ? Shape(fixed->begin(), fixed->end()) : ElementsOf(node.input(1));
  const auto axes = ListedAxes(node, node.Ints("", 3));
  if (!pads || !axes || pads->size() != 2 * axes->size()) return {};
  for (size_t i = 0; i < axes->size(); ++i)
    shape[(*axes)[i]] = shape[(*axes)[i]] + (*pads)[i] + (*pads)[i + axes->size()];
  return Rearranged(node, shape);
}

Dim Scaled(const Dim& size, double scale) {
  if (!(scale > 0 && scale <= 1024)) return Dim::Unknown();
  if (scale == std::floor(scale)) return size * static_cast<int>(scale);
  if (!size.is_constant() || size.value() > INT32_MAX) return Dim::Unknown();
  // ONNX multiplies in float64 and ONNX Runtime in float32, so that 10 × 0.7 is 6 or 7.
  const auto exact = static_cast<int64_t>(static_cast<double>(size.value()) * scale);
  const auto rounded = static_cast<int64_t>(static_cast<float>(size.value()) * static_cast<float>(scale));
  return exact == rounded ? exact : Dim::Unknown();
}

// Older exporters join the scales of the batch and of the image in a Concat.
std::optional<std::vector<double>> NumbersIn(const Value* value) {
  if (value != nullptr && value->constant() != nullptr) return value->constant()->ToDoubles();
  if (value == nullptr || value->producer() == nullptr || !value->producer()->Is("Concat"))
    return std::nullopt;
  std::vector<double> numbers;
  for (const Value* part : value->producer()->inputs()) {
    const auto some =
        part != nullptr && part->constant() != nullptr ? part->constant()->ToDoubles() : std::nullopt;
    if (!some) return std::nullopt;
    numbers.insert(numbers.end(), some->begin(), some->end());
  }
  return numbers;
}

std::optional<std::vector<double>> ScalesOf(const Node& node) {
  if (const auto* scales = node.Find<std::vector<float>>("scales")) return {{scales->begin(), scales->end()}};
  return NumbersIn(node.input(node.graph().model().opset() < 11 ? 1 : 2));
}

Types Resize(const Node& node) {
  Shape shape = InputShape(node);
  const auto axes = ListedAxes(node, node.Ints("axes"));
  if (!axes) return {};
  const auto sizes = SizesIn(node.input(3));
  const auto scales = ScalesOf(node);
  const bool by_sizes = sizes && sizes->size() == axes->size() &&
                        node.String("keep_aspect_ratio_policy", "stretch") == "stretch";
  // ONNX scales the region of interest, and ONNX Runtime the whole.
  const bool by_scales = scales && scales->size() == axes->size() &&
                         node.String("coordinate_transformation_mode") != "tf_crop_and_resize";
  for (size_t i = 0; i < axes->size(); ++i) {
    Dim& size = shape[(*axes)[i]];
    size = by_sizes ? (*sizes)[i] : by_scales ? Scaled(size, (*scales)[i]) : Dim::Unknown();
  }
  return Rearranged(node, shape);
}

// Runtimes disagree on the indices of a scalar.
Types NonZero(const Node& node) {
  const int rank = node.input(0)->rank();
  return {{ElementType::kInt64, Shape{rank > 0 ? rank : Dim::Unknown(), Dim::Unknown()}}};
}

Types ConstantOfShape(const Node& node) {
  const auto* value = node.Find<Tensor>("value");
  return {{value ? value->type() : ElementType::kFloat32, SizesIn(node.input(0))}};
}

Types Range(const Node& node) {
  std::vector<Dim> operands;
  for (const Value* input : node.inputs()) {
    if (input && input->type().contents && input->type().contents->size() == 1) {
      operands.push_back(input->type().contents->front());
    }
  }
  if (operands.size() != 3 || !operands[2].is_constant() || operands[2].value() <= 0) {
    return Rearranged(node, UnknownShape(1));
  }
  return Rearranged(
      node, Shape{Dim::Max(Dim::FloorDiv(operands[1] - operands[0] - 1, operands[2].value()) + 1, 0)});
}

Types ShapeOf(const Node& node) {
  const auto range = Clamp({0, node.Int("start", 0), node.Int("end", INT64_MAX), 1}, node.input(0)->rank());
  Type type{ElementType::kInt64, Shape{range->count}};
  if (range->count.value() <= kMaxContents) {
    const auto first = InputShape(node).begin() + range->first.value();
    type.contents.emplace(first, first + range->count.value());
  }
  return {type};
}

Types Size(const Node& node) { return {{ElementType::kInt64, Shape(), {{Product(InputShape(node))}}}}; }

}  // namespace

bool HasDisputedSize(const Node& node) {
  if (!(node.Is("Resize") || node.Is("Upsample")) || node.input(0) == nullptr || !node.input(0)->shape())
    return false;
  const auto axes = ListedAxes(node, node.Ints("axes"));
  const auto scales = ScalesOf(node);
  if (!axes || !scales || scales->size() != axes->size()) return false;
  for (size_t i = 0; i < axes->size(); ++i) {
    const Dim& size = InputShape(node)[(*axes)[i]];
    if (size.is_constant() && !Scaled(size, (*scales)[i]).is_constant()) return true;
  }
  return false;
}

void AddLayoutRules(RuleTable& rules) {
  rules.insert({{"Reshape", InferReshape},
                {"Flatten", Flatten},
                {"Squeeze", Squeeze},
                {"Unsqueeze", Unsqueeze},
                {"Transpose", Transpose},
                {"Slice", Slice},
                {"Split", Split},
                {"Concat", Concat},
                {"Gather", Gather},
                {"Expand", Expand},
                {"Tile", Tile},
                {"Pad", Pad},
                {"Resize", Resize},
                {"Upsample", Resize},
                {"NonZero", NonZero},
                {"ConstantOfShape", ConstantOfShape},
                {"Range", Range},
                {"Shape", ShapeOf},
                {"Size", Size}});
}

}  // namespace onnx_fuse
