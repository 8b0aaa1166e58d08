// Shapes of the operators that move elements, or make them from a shape.
#include <algorithm>

#include "src/ir/operands.h"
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

// The size that -1 stands for. Equal sizes cancel first, since a product of sums is hard to divide.
Dim Remainder(Shape input, const Shape& others) {
  Dim divisor = 1;
  for (const Dim& size : others) {
    const auto match = std::ranges::find(input, size);
    if (match != input.end() && size != 0) {
      input.erase(match);
    } else {
      divisor = divisor * size;
    }
  }
  const Dim total = Product(input);
  if (std::optional<Dim> quotient = Dim::ExactDiv(total, divisor)) return *quotient;
  const bool divides = !total.is_constant() && divisor.is_constant() && divisor.value() > 0;
  return divides ? Dim::FloorDiv(total, divisor.value()) : Dim::Unknown();
}

Types Reshape(const Node& node) {
  std::optional<Shape> shape = ElementsOf(node.input(1));
  if (!shape) return Rearranged(node, std::nullopt);
  const Shape& input = InputShape(node);
  Shape known;
  size_t open = 0;
  for (size_t i = 0; i < shape->size(); ++i) {
    Dim& size = (*shape)[i];
    if (size == 0 && node.Int("allowzero", 0) == 0) size = i < input.size() ? input[i] : -1;
    if (size.IsAtLeast(0) || std::ranges::count(input, size) > 0) {
      known.push_back(size);
    } else {
      size = Dim::Unknown();
      open = i;
    }
  }
  if (known.size() == shape->size()) SizeMeetings::Note(Product(input), Product(known));
  if (known.size() + 1 == shape->size()) (*shape)[open] = Remainder(input, known);
  return Rearranged(node, shape);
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

Types Concat(const Node& node) {
  Shape shape = InputShape(node);
  const auto axis = NormalizeAxis(node.Int("axis", 0), std::ssize(shape));
  if (!axis) return {};
  Dim total;
  for (const Value* input : node.inputs()) {
    if (input == nullptr || input->rank() != std::ssize(shape)) return {};
    const Shape& part = *input->shape();
    // ONNX Runtime lets an empty part have any other sizes.
    if (part[*axis] == 0) continue;
    for (size_t i = 0; i < shape.size(); ++i) {
      if (i != *axis) SizeMeetings::Note(shape[i], part[i]);
      if (total == 0 || part[i].is_constant() || (shape[i].HasUnknown() && !part[i].HasUnknown()))
        shape[i] = part[i];
    }
    total = total + part[*axis];
  }
  shape[*axis] = total;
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

Types Pad(const Node& node) {
  Shape shape = InputShape(node);
  const auto* fixed = node.Find<std::vector<int64_t>>("pads");
  const auto pads = fixed ? Shape(fixed->begin(), fixed->end()) : ElementsOf(node.input(1));
  if (!pads || node.input(3) != nullptr || pads->size() != 2 * shape.size()) return {};
  for (size_t i = 0; i < shape.size(); ++i) shape[i] = shape[i] + (*pads)[i] + (*pads)[i + shape.size()];
  return Rearranged(node, shape);
}

// ONNX's rule gives symbolic sizes up, even where the scale is 1.
Types Resize(const Node& node) {
  Shape shape = InputShape(node);
  if (node.Find<std::vector<int64_t>>("axes") ||
      node.String("keep_aspect_ratio_policy", "stretch") != "stretch") {
    return {};
  }
  if (const auto sizes = SizesIn(node.input(3)); sizes && sizes->size() == shape.size())
    return Rearranged(node, sizes);
  const Value* operand = node.input(node.graph().model().opset() < 11 ? 1 : 2);
  const auto scales = operand && operand->constant() ? operand->constant()->ToDoubles() : std::nullopt;
  if (!scales || scales->size() != shape.size() || StaticDims(shape)) return {};
  for (size_t i = 0; i < shape.size(); ++i) {
    const double scale = (*scales)[i];
    const bool whole = scale >= 1 && scale <= 1024 && scale == static_cast<int>(scale);
    shape[i] = whole ? shape[i] * static_cast<int>(scale) : Dim::Unknown();
  }
  return Rearranged(node, shape);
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

void AddLayoutRules(RuleTable& rules) {
  rules.insert({{"Reshape", Reshape},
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
                {"ConstantOfShape", ConstantOfShape},
                {"Range", Range},
                {"Shape", ShapeOf},
                {"Size", Size}});
}

}  // namespace onnx_fuse
