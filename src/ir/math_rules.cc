// Shapes of the operators that compute.
#include <algorithm>

#include "src/ir/operands.h"
#include "src/ir/rules.h"
#include "src/ir/size_meetings.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

Types Same(const Node& node) { return {{node.input(0)->element_type(), node.input(0)->shape()}}; }

Types Broadcast(const Node& node, ElementType element) {
  Shape shape;
  for (const Value* input : node.inputs()) {
    if (input != nullptr) shape = BroadcastShapes(shape, *input->shape());
  }
  return {{element, std::move(shape)}};
}

Types Arithmetic(const Node& node) { return Broadcast(node, node.input(0)->element_type()); }
Types Predicate(const Node& node) { return Broadcast(node, ElementType::kBool); }
Types Where(const Node& node) {
  return node.input(1) ? Broadcast(node, node.input(1)->element_type()) : Types();
}
Types Cast(const Node& node) {
  return {{static_cast<ElementType>(node.Int("to", 0)), node.input(0)->shape()}};
}

Types MatrixProduct(const Node& node, ElementType element) {
  if (node.input(1) == nullptr || node.Int("transBatchA", 0) != 0 || node.Int("transBatchB", 0) != 0)
    return {};
  Shape a = *node.input(0)->shape();
  Shape b = *node.input(1)->shape();
  if (a.empty() || b.empty()) return {};
  if (node.Is("MatMul")) SizeMeetings::Note(a.back(), b[b.size() > 1 ? b.size() - 2 : 0]);
  Shape matrix;
  if (a.size() > 1) matrix.push_back(a[a.size() - (node.Int("transA", 0) != 0 ? 1 : 2)]);
  if (b.size() > 1) matrix.push_back(b[b.size() - (node.Int("transB", 0) != 0 ? 2 : 1)]);
  for (Shape* shape : {&a, &b}) shape->resize(std::max<size_t>(shape->size(), 2) - 2);
  Shape shape = BroadcastShapes(a, b);
  shape.insert(shape.end(), matrix.begin(), matrix.end());
  return {{element, std::move(shape)}};
}

Types MatMul(const Node& node) { return MatrixProduct(node, node.input(0)->element_type()); }
Types MatMulInteger(const Node& node) { return MatrixProduct(node, ElementType::kInt32); }
Types ScaledMatMul(const Node& node) {
  return node.input(2) ? MatrixProduct(node, node.input(2)->element_type()) : Types();
}

// One spatial axis of a convolution or a pool.
struct Window {
  Dim extent;  // The dilated kernel.
  int64_t stride;
  Dim padding;  // Both sides.
};

std::optional<Window> WindowOf(const Node& node, size_t axis, size_t axes, const Shape& kernel) {
  const auto attribute = [&](std::string_view name, size_t index, int64_t fallback) {
    const auto* values = node.Find<std::vector<int64_t>>(name);
    return values && index < values->size() ? (*values)[index] : fallback;
  };
  const int64_t stride = attribute("strides", axis, 1);
  if (kernel.size() != axes || stride <= 0) return std::nullopt;
  const bool padded = node.String("auto_pad", "NOTSET") != "VALID";
  return Window{(kernel[axis] - 1) * attribute("dilations", axis, 1) + 1, stride,
                padded ? Dim(attribute("pads", axis, 0)) + attribute("pads", axis + axes, 0) : 0};
}

Dim WindowCount(const Node& node, const Dim& size, const Window& window, size_t axis) {
  const bool same = node.String("auto_pad").starts_with("SAME");
  if (node.Is("ConvTranspose")) {
    const std::vector<int64_t> extra = *node.Ints("output_padding");
    if (same || !node.Ints("output_shape")->empty()) return Dim::Unknown();
    return (size - 1) * window.stride + window.extent - window.padding +
           (axis < extra.size() ? extra[axis] : 0);
  }
  if (same) {
    // ONNX Runtime's pools leave the dilation out of SAME padding.
    const bool dilated = std::ranges::any_of(*node.Ints("dilations"), [](int64_t d) { return d != 1; });
    return dilated ? Dim::Unknown() : Dim::FloorDiv(size - 1, window.stride) + 1;
  }
  const Dim travel = size + window.padding - window.extent;
  // Runtimes and opsets disagree on a window that does not fit. A Conv then fails, but a pool does not.
  const bool may_not_fit =
      node.op_type().ends_with("Pool") && !(window.padding - window.extent).IsAtLeast(-1);
  if (travel.is_constant() ? travel.value() < 0 : may_not_fit) return Dim::Unknown();
  if (node.Int("ceil_mode", 0) == 0) return Dim::FloorDiv(travel, window.stride) + 1;
  const bool last_starts_inside = (window.extent - window.padding - window.stride).IsAtLeast(0);
  if (last_starts_inside) return Dim::FloorDiv(travel - 1, window.stride) + 2;
  const std::optional<Dim> steps = Dim::ExactDiv(travel, window.stride);
  return steps && (window.extent - window.padding).IsAtLeast(1) ? *steps + 1 : Dim::Unknown();
}

Types Slide(const Node& node, const Dim& channels, const Shape& kernel) {
  Shape shape = *node.input(0)->shape();
  shape[1] = channels;
  for (size_t i = 2; i < shape.size(); ++i) {
    const std::optional<Window> window = WindowOf(node, i - 2, shape.size() - 2, kernel);
    shape[i] = window ? WindowCount(node, shape[i], *window, i - 2) : Dim::Unknown();
  }
  return {{node.Is("ConvInteger") ? ElementType::kInt32 : node.input(0)->element_type(), std::move(shape)}};
}

Types Convolve(const Node& node, const Value* weights) {
  if (node.input(0)->rank() < 3 || weights == nullptr || weights->rank() < 3) return {};
  const Shape& weight = *weights->shape();
  return Slide(node, node.Is("ConvTranspose") ? weight[1] * node.Int("group", 1) : weight[0],
               Shape(weight.begin() + 2, weight.end()));
}

Types Conv(const Node& node) { return Convolve(node, node.input(1)); }

Types QuantizedConv(const Node& node) {
  Types types = node.input(7) ? Convolve(node, node.input(3)) : Types();
  for (Type& type : types) type.element = node.input(7)->element_type();
  return types;
}

Types Pool(const Node& node) {
  if (node.input(0)->rank() < 3) return {};
  const std::vector<int64_t> kernel = *node.Ints("kernel_shape");
  Types types = Slide(node, (*node.input(0)->shape())[1], Shape(kernel.begin(), kernel.end()));
  types.push_back({ElementType::kInt64, types[0].shape});
  return types;
}

// ONNX's rule needs a signal of rank 3, but PyTorch exports and ONNX Runtime runs one of rank 2.
Types Stft(const Node& node) {
  const Shape& signal = *node.input(0)->shape();
  const auto step = ElementsOf(node.input(1));
  const auto length = node.input(3)   ? ElementsOf(node.input(3))
                      : node.input(2) ? node.input(2)->shape()
                                      : std::nullopt;
  if (signal.size() < 2 || !step || step->size() != 1 || !length || length->size() != 1) return {};
  const bool fixed = step->front().is_constant() && step->front().value() > 0;
  const Dim frames =
      fixed ? Dim::FloorDiv(signal[1] - length->front(), step->front().value()) + 1 : Dim::Unknown();
  const Dim bins = node.Int("onesided", 1) != 0 ? Dim::FloorDiv(length->front(), 2) + 1 : length->front();
  return {{node.input(0)->element_type(), Shape{signal[0], frames, bins, 2}}};
}

Types WithLastSize(const Node& node, const Dim& size) {
  Types types = Same(node);
  if (types[0].shape->empty()) return {};
  types[0].shape->back() = size;
  return types;
}

// The result has the scale's type, which in ONNX Runtime's own norms need not be the input's.
Types Normalization(const Node& node) {
  if (node.input(1) == nullptr) return {};
  return {{node.input(1)->element_type(), node.input(0)->shape()}};
}

// The outputs are the result, two statistics, and the sum before normalization.
Types SkipNormalization(const Node& node) { return {Same(node)[0], {}, {}, Same(node)[0]}; }

Types MatMulNBits(const Node& node) { return WithLastSize(node, node.Int("N", -1)); }

Types EmbedLayerNormalization(const Node& node) {
  if (node.input(2) == nullptr || node.input(2)->rank() != 2) return {};
  Type type{node.input(2)->element_type(), node.input(0)->shape()};
  type.shape->push_back(node.input(2)->shape()->back());
  return {type, {ElementType::kInt32, Shape{type.shape->front()}}, type};
}

Types SameRank(const Node& node) {
  return {{node.input(0)->element_type(), UnknownShape(node.input(0)->rank())}};
}

Types QuantizedArithmetic(const Node& node) {
  if (node.input(3) == nullptr) return {};
  return {{node.input(0)->element_type(), BroadcastShapes(*node.input(0)->shape(), *node.input(3)->shape())}};
}

Types QuantizedGemm(const Node& node) {
  return {{node.input(8) ? node.input(8)->element_type() : ElementType::kFloat32, UnknownShape(2)}};
}

// The last size depends on how many elements a byte holds.
Types QuantizedGather(const Node& node) {
  const auto axis = NormalizeAxis(node.Int("gather_axis", 0), node.input(0)->rank());
  if (!axis || node.input(1) == nullptr || node.input(2) == nullptr) return {};
  Shape shape = *node.input(0)->shape();
  if (node.input(0)->element_type() == ElementType::kUint8) shape.back() = Dim::Unknown();
  shape.insert(shape.erase(shape.begin() + *axis), node.input(1)->shape()->begin(),
               node.input(1)->shape()->end());
  return {{node.input(2)->element_type(), std::move(shape)}};
}

Types Quantize(const Node& node) {
  return {{node.input(2) ? node.input(2)->element_type() : ElementType::kUint8, node.input(0)->shape()}};
}

Types Dequantize(const Node& node) {
  if (node.input(1) == nullptr) return {};
  return {{node.input(1)->element_type(), node.input(0)->shape()}};
}

void Add(RuleTable& rules, Rule rule, std::initializer_list<std::string_view> op_types) {
  for (const std::string_view op_type : op_types) rules[op_type] = rule;
}

}  // namespace

void AddMathRules(RuleTable& rules) {
  Add(rules, Same,
      {"Abs",
       "Ceil",
       "Clip",
       "Cos",
       "Elu",
       "Erf",
       "Exp",
       "Floor",
       "Gelu",
       "HardSigmoid",
       "HardSwish",
       "Identity",
       "LeakyRelu",
       "Log",
       "LogSoftmax",
       "Mish",
       "Neg",
       "Not",
       "Reciprocal",
       "Relu",
       "Round",
       "Sigmoid",
       "Sign",
       "Sin",
       "Softmax",
       "Softplus",
       "Sqrt",
       "Tanh",
       "MeanVarianceNormalization",
       "GroupNormalization"});
  // ONNX Runtime has these two in the standard domain in every opset.
  Add(rules, Normalization, {"LayerNormalization", "SimplifiedLayerNormalization"});
  Add(rules, Arithmetic,
      {"Add", "Sub", "Mul", "Div", "Pow", "Mod", "Min", "Max", "Sum", "Mean", "PRelu", "BitShift",
       "BitwiseAnd", "BitwiseOr", "BitwiseXor"});
  Add(rules, Predicate, {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "And", "Or", "Xor"});
  Add(rules, Conv, {"Conv", "ConvInteger", "ConvTranspose"});
  Add(rules, Pool, {"MaxPool", "AveragePool", "LpPool"});
  rules.insert({{"Where", Where},
                {"STFT", Stft},
                {"Einsum", InferEinsum},
                {"QLinearConv", QuantizedConv},
                {"Cast", Cast},
                {"MatMul", MatMul},
                {"MatMulInteger", MatMulInteger}});
}

void AddMicrosoftRules(RuleTable& rules) {
  AddAttentionRules(rules);
  Add(rules, Same,
      {"Gelu", "BiasGelu", "FastGelu", "QuickGelu", "BiasSoftmax", "BiasAdd", "GroupNorm", "RotaryEmbedding",
       "Trilu", "QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax", "MoE", "QMoE"});
  Add(rules, SameRank, {"FusedGemm", "QLinearAveragePool", "QLinearGlobalAveragePool"});
  Add(rules, QuantizedArithmetic, {"QLinearAdd", "QLinearMul"});
  Add(rules, SkipNormalization, {"SkipLayerNormalization", "SkipSimplifiedLayerNormalization"});
  Add(rules, ScaledMatMul, {"DynamicQuantizeMatMul", "MatMulIntegerToFloat"});
  rules.insert({{"FusedMatMul", MatMul},
                {"FusedConv", Conv},
                {"MatMulNBits", MatMulNBits},
                {"MatMulBnb4", MatMulNBits},
                {"QGemm", QuantizedGemm},
                {"GatherBlockQuantized", QuantizedGather},
                {"EmbedLayerNormalization", EmbedLayerNormalization},
                {"QuantizeLinear", Quantize},
                {"DequantizeLinear", Dequantize}});
}

}  // namespace onnx_fuse
