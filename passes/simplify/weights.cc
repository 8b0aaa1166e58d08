// (x ∗ w + b) · scale + shift   becomes   x ∗ (w · scale) + (b · scale + shift)
// The new weights are written as nodes on constants, which constant folding then computes.
#include <algorithm>
#include <cmath>

#include "onnx_fuse/rewriter.h"
#include "passes/simplify/growth.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"

namespace onnx_fuse {
namespace {

// A Conv, ConvTranspose or Gemm with weights of its own. Output channels are axis 1 of its result.
struct Layer {
  Node* node;
  int64_t channels;
  std::vector<int64_t> channel_shape;  // Spreads one number per channel over the weight.
  int64_t groups = 1;  // Those of a ConvTranspose, whose weight is [inputs, channels / groups, ...].
};

std::optional<Layer> LayerBefore(const Node& reader, const Value* value) {
  Node* node = MadeOnlyFor(reader, value, {"Conv", "ConvTranspose", "Gemm"});
  const Tensor* weight = node && node->input(1) ? node->input(1)->constant() : nullptr;
  if (!weight || weight->dims().size() < 2 || (node->input(2) && !node->input(2)->constant()))
    return std::nullopt;
  // Narrower weights would be rounded a second time.
  if (weight->type() != ElementType::kFloat32 && weight->type() != ElementType::kFloat64) return std::nullopt;
  if (node->Float("beta", 1) != 1) return std::nullopt;
  const size_t axis = node->Is("Conv") || node->Int("transB", 0) != 0 ? 0 : 1;
  Layer layer{node, weight->dims()[axis], std::vector<int64_t>(weight->dims().size(), 1)};
  layer.channel_shape[axis] = layer.channels;
  if (weight->size() == 0) return std::nullopt;
  if (node->Is("ConvTranspose") && node->Int("group", 1) != 1) {
    layer.groups = node->Int("group", 1);
    if (layer.groups < 1 || weight->dims()[0] % layer.groups != 0) return std::nullopt;
    layer.channel_shape[0] = weight->dims()[0];
    layer.channels *= layer.groups;
  }
  return layer;
}

// The numbers of a finite constant, if there is one for each channel or one for all.
std::optional<std::vector<double>> PerChannel(const Value* value, const Layer& layer) {
  const Tensor* tensor = value ? value->constant() : nullptr;
  if (!tensor || (tensor->size() != 1 && tensor->size() != layer.channels)) return std::nullopt;
  auto numbers = tensor->ToDoubles();
  if (!numbers || !std::ranges::all_of(*numbers, [](double x) { return std::isfinite(x); }))
    return std::nullopt;
  numbers->resize(layer.channels, numbers->front());
  return numbers;
}

// Either may be empty.
struct Affine {
  std::vector<double> scale;
  std::vector<double> shift;
};

std::optional<Affine> FromBatchNormalization(const Node& node, const Layer& layer) {
  const auto scale = PerChannel(node.input(1), layer);
  const auto bias = PerChannel(node.input(2), layer);
  const auto mean = PerChannel(node.input(3), layer);
  const auto variance = PerChannel(node.input(4), layer);
  const bool inference =
      node.outputs().size() == 1 && node.Int("training_mode", 0) == 0 && node.Int("spatial", 1) == 1;
  if (!inference || !scale || !bias || !mean || !variance) return std::nullopt;
  Affine affine;
  for (int64_t c = 0; c < layer.channels; ++c) {
    affine.scale.push_back((*scale)[c] / std::sqrt((*variance)[c] + node.Float("epsilon", 1e-5F)));
    affine.shift.push_back((*bias)[c] - (*mean)[c] * affine.scale.back());
  }
  return affine;
}

std::optional<Affine> FromArithmetic(const Node& node, const Value* operand, const Layer& layer) {
  auto numbers = PerChannel(operand, layer);
  const int channel_axis = numbers ? operand->rank() - static_cast<int>(layer.channel_shape.size()) + 1 : 0;
  if (!numbers || channel_axis > 1) return std::nullopt;
  if (operand->constant()->size() != 1 &&
      (channel_axis < 0 || (*operand->shape())[channel_axis] != layer.channels)) {
    return std::nullopt;
  }
  for (double& x : *numbers) x = node.Is("Div") ? 1 / x : node.Is("Sub") ? -x : x;
  return IsAnyOf(node, {"Mul", "Div"}) ? Affine{.scale = *numbers} : Affine{.shift = *numbers};
}

// A scale near the ends of the range would move where infinities and NaN arise.
bool IsModerate(double scale) { return std::abs(scale) < 1e12 && (scale == 0 || std::abs(scale) > 1e-30); }

// The numbers for each channel, laid out as `channel_shape`.
std::vector<double> Spread(const std::vector<double>& numbers, const Layer& layer) {
  if (layer.groups == 1) return numbers;
  const int64_t rows = layer.channel_shape[0];
  const int64_t width = layer.channel_shape[1];
  std::vector<double> spread;
  for (int64_t row = 0; row < rows; ++row) {
    std::copy_n(numbers.begin() + row / (rows / layer.groups) * width, width, std::back_inserter(spread));
  }
  return spread;
}

void Apply(Node& node, const Layer& layer, const Affine& affine) {
  Rewriter rewriter(node);
  std::vector<Value*> inputs = layer.node->inputs();
  inputs.resize(3);
  const ElementType type = inputs[1]->element_type();
  const auto constant = [&](const std::vector<double>& numbers, const std::vector<int64_t>& dims) {
    return rewriter.Constant(
        type == ElementType::kFloat64
            ? Tensor::From(type, dims, numbers)
            : Tensor::From(type, dims, std::vector<float>(numbers.begin(), numbers.end())));
  };
  if (!affine.scale.empty()) {
    inputs[1] = rewriter.Op("Mul", {inputs[1], constant(Spread(affine.scale, layer), layer.channel_shape)});
    if (inputs[2]) inputs[2] = rewriter.Op("Mul", {inputs[2], constant(affine.scale, {layer.channels})});
  }
  if (!affine.shift.empty()) {
    Value* shift = constant(affine.shift, {layer.channels});
    inputs[2] = inputs[2] ? rewriter.Op("Add", {inputs[2], shift}) : shift;
  }
  if (inputs[2] == nullptr) inputs.pop_back();
  Rewriter::Replace(node.output(), rewriter.Op(layer.node->op_type(), inputs, layer.node->attributes()));
}

void Rewrite(Node& node, PassContext& context) {
  if (!IsAnyOf(node, {"BatchNormalization", "Mul", "Div", "Add", "Sub"}) || !HasOperands(node)) return;
  for (int i = 0; i < (IsAnyOf(node, {"Mul", "Add"}) ? 2 : 1); ++i) {
    const std::optional<Layer> layer = LayerBefore(node, node.input(i));
    if (!layer) continue;
    const std::optional<Affine> affine = node.Is("BatchNormalization")
                                             ? FromBatchNormalization(node, *layer)
                                             : FromArithmetic(node, node.input(1 - i), *layer);
    if (!affine || !std::ranges::all_of(affine->scale, IsModerate)) continue;
    const Value& weight = *layer->node->input(1);
    const int64_t copied =
        affine->scale.empty() || weight.sole_consumer() ? 0 : weight.constant()->byte_size();
    if (copied > kMaxCopiedBytes || !Afford(node.graph().model(), context, copied)) continue;
    return Apply(node, *layer, *affine);
  }
}

}  // namespace

Pass FoldIntoWeights() {
  return NodePass("weights", "Fold BatchNormalization, scales and biases into Conv and Gemm", Rewrite);
}

}  // namespace onnx_fuse
