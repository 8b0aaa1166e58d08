// Follows sizes through the integer arithmetic that exporters build shapes with.
#include <algorithm>
#include <utility>

#include "src/ir/operands.h"
#include "src/ir/rules.h"

namespace onnx_fuse {
namespace {

using Contents = std::optional<std::vector<Dim>>;
using Operands = std::span<const Dim>;

Contents ContentsOf(const Value* value) { return value ? value->type().contents : std::nullopt; }

// 1 or 0 where that can be proved.
Dim Truth(bool yes, bool no) { return yes || no ? Dim(yes ? 1 : 0) : Dim::UnknownInteger(); }
Dim Less(const Dim& a, const Dim& b) { return Truth((b - a).IsAtLeast(1), (a - b).IsAtLeast(0)); }
Dim Equal(const Dim& a, const Dim& b) { return Truth(a == b, (a - b).IsAtLeast(1) || (b - a).IsAtLeast(1)); }

// ONNX's Div truncates, which is the floor only where nothing is negative.
Dim Divide(const Dim& a, const Dim& b) {
  if (std::optional<Dim> exact = Dim::ExactDiv(a, b)) return *exact;
  return a.IsAtLeast(0) && b.is_constant() && b.value() > 0 ? Dim::FloorDiv(a, b.value())
                                                            : Dim::UnknownInteger();
}

Dim Select(Operands x) {
  if (x[0].is_constant()) return x[0] != 0 ? x[1] : x[2];
  return x[1] == x[2] ? x[1] : Dim::UnknownInteger();
}

struct Elementwise {
  size_t arity;
  Dim (*apply)(Operands);
};

const Elementwise* FindElementwise(std::string_view op_type) {
  static const absl::flat_hash_map<std::string_view, Elementwise> kOps = {
      {"Add", {2, [](Operands x) { return x[0] + x[1]; }}},
      {"Sub", {2, [](Operands x) { return x[0] - x[1]; }}},
      {"Mul", {2, [](Operands x) { return x[0] * x[1]; }}},
      {"Div", {2, [](Operands x) { return Divide(x[0], x[1]); }}},
      {"Mod", {2, [](Operands x) { return x[0] - Divide(x[0], x[1]) * x[1]; }}},
      {"Neg", {1, [](Operands x) { return 0 - x[0]; }}},
      {"Abs", {1, [](Operands x) { return Dim::Max(x[0], 0 - x[0]); }}},
      {"Min", {2, [](Operands x) { return Dim::Min(x[0], x[1]); }}},
      {"Max", {2, [](Operands x) { return Dim::Max(x[0], x[1]); }}},
      {"Equal", {2, [](Operands x) { return Equal(x[0], x[1]); }}},
      {"Less", {2, [](Operands x) { return Less(x[0], x[1]); }}},
      {"Greater", {2, [](Operands x) { return Less(x[1], x[0]); }}},
      {"LessOrEqual", {2, [](Operands x) { return 1 - Less(x[1], x[0]); }}},
      {"GreaterOrEqual", {2, [](Operands x) { return 1 - Less(x[0], x[1]); }}},
      {"Not", {1, [](Operands x) { return Equal(x[0], 0); }}},
      {"And", {2, [](Operands x) { return Truth(x[0] == 1 && x[1] == 1, x[0] == 0 || x[1] == 0); }}},
      {"Or", {2, [](Operands x) { return Truth(x[0] == 1 || x[1] == 1, x[0] == 0 && x[1] == 0); }}},
      {"Where", {3, Select}},
  };
  const auto it = kOps.find(op_type);
  return it == kOps.end() ? nullptr : &it->second;
}

Contents Map(const Node& node, const Elementwise& op, const Shape& shape, size_t count) {
  if (node.inputs().size() != op.arity) return std::nullopt;
  for (const Value* input : node.inputs()) {
    if (!input || !input->type().contents) return std::nullopt;
    if (input->type().contents->size() != 1 && input->shape() != shape) return std::nullopt;
  }
  std::vector<Dim> result;
  for (size_t i = 0; i < count; ++i) {
    std::vector<Dim> operands;
    for (const Value* input : node.inputs()) {
      const std::vector<Dim>& elements = *input->type().contents;
      operands.push_back(elements[elements.size() == 1 ? 0 : i]);
    }
    result.push_back(op.apply(operands));
  }
  return result;
}

Contents Concat(const Node& node) {
  std::vector<Dim> result;
  for (const Value* input : node.inputs()) {
    const Contents part = ElementsOf(input);
    if (!part) return std::nullopt;
    result.insert(result.end(), part->begin(), part->end());
  }
  return result;
}

Contents Gather(const Node& node, const std::vector<Dim>& data) {
  const auto indices = node.Ints("", 1);
  if (!indices) return std::nullopt;
  std::vector<Dim> result;
  for (const int64_t index : *indices) {
    const std::optional<int64_t> normal = NormalizeAxis(index, std::ssize(data));
    if (!normal) return std::nullopt;
    result.push_back(data[*normal]);
  }
  return result;
}

// A walk over a tensor's elements: where it starts, and for each axis its count and its step.
struct Walk {
  int64_t first = 0;
  std::vector<std::pair<int64_t, int64_t>> axes;

  explicit Walk(const Shape& shape) : axes(shape.size()) {
    int64_t step = 1;
    for (size_t i = shape.size(); i-- > 0; step *= shape[i].value()) axes[i] = {shape[i].value(), step};
  }

  std::vector<Dim> Over(const std::vector<Dim>& data) const {
    std::vector<int64_t> places = {first};
    for (const auto& [count, step] : axes) {
      for (const int64_t place : std::exchange(places, {})) {
        for (int64_t i = 0; i < count; ++i) places.push_back(place + i * step);
      }
    }
    std::vector<Dim> result;
    result.reserve(places.size());
    for (const int64_t place : places) result.push_back(data[place]);
    return result;
  }
};

// PyTorch puts computed pads in order by slicing and transposing a matrix of them.
Contents Slice(const Node& node, const std::vector<Dim>& data) {
  const auto slices = SliceAxes(node);
  if (!slices) return std::nullopt;
  Walk walk(*node.input(0)->shape());
  for (const SliceAxis& slice : *slices) {
    auto& [count, step] = walk.axes[slice.axis];
    const std::optional<SliceRange> range = Clamp(slice, count);
    if (!range || !range->first.is_constant() || !range->count.is_constant()) return std::nullopt;
    walk.first += range->first.value() * step;
    count = range->count.value();
    step *= count > 1 ? slice.step : 0;
  }
  return walk.Over(data);
}

Contents Transpose(const Node& node, const std::vector<Dim>& data) {
  const auto order = Permutation(node);
  if (!order) return std::nullopt;
  const Walk source(*node.input(0)->shape());
  Walk walk = source;
  for (size_t i = 0; i < order->size(); ++i) walk.axes[i] = source.axes[(*order)[i]];
  return walk.Over(data);
}

}  // namespace

Contents InferContents(const Node& node, const Type& output) {
  const size_t count = Product(*output.shape).value();
  if (const Elementwise* op = FindElementwise(node.op_type())) return Map(node, *op, *output.shape, count);
  if (node.Is("Concat")) return output.shape->size() == 1 ? Concat(node) : std::nullopt;
  if (node.Is("ConstantOfShape")) {
    const auto* value = node.Find<Tensor>("value");
    return value && value->size() == 1 ? Contents(std::vector<Dim>(count, value->ToInts()->front()))
                                       : std::nullopt;
  }
  Contents data = ContentsOf(node.input(0));
  if (!data) return std::nullopt;
  if (node.Is("Cast") && output.element == ElementType::kBool) {
    for (Dim& element : *data) element = 1 - Equal(element, 0);
  }
  for (const std::string_view op_type : {"Cast", "Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze"}) {
    if (node.Is(op_type)) return data;
  }
  if (node.Is("Expand") && data->size() == 1) return std::vector<Dim>(count, data->front());
  if (data->empty()) return std::nullopt;
  if (node.Is("Slice")) return Slice(node, *data);
  if (node.Is("Transpose")) return Transpose(node, *data);
  if (node.input(0)->rank() != 1) return std::nullopt;
  if (node.Is("Gather")) return Gather(node, *data);
  if (node.Is("ReduceProd") && count == 1) return std::vector<Dim>{Product(*data)};
  return std::nullopt;
}

}  // namespace onnx_fuse
