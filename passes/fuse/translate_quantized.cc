// Quantization as elementwise arithmetic. A program holds a byte as the float32 of its value.

#include <algorithm>

#include "passes/fuse/packing.h"
#include "passes/fuse/translate_weighted.h"
#include "passes/simplify/match.h"
#include "src/ir/operands.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;

bool IsOneNumber(const Value* value) { return value->shape() && Product(*value->shape()) == 1; }

int Aligned(Builder& builder, Value* value, int axes_after) {
  const int read = builder.Defines(value) ? builder.Read(value) : builder.Input({value});
  if (value->rank() == 0 || (axes_after == 0 && !IsOneNumber(value))) return read;
  std::vector<int64_t> dims(IsOneNumber(value) ? 0 : axes_after + 1, 1);
  if (!dims.empty()) dims[0] = -1;
  return builder.Emit(Op::kReshape, {read}, dims);
}

// The axes behind the one that the node's scale goes along.
std::optional<int> AxesAfter(const Node& node) {
  const Value* scale = node.input(1);
  if (node.Int("block_size", 0) != 0 || scale->rank() < 0 || scale->rank() > 1) return std::nullopt;
  if (IsOneNumber(scale)) return 0;
  const std::optional<int64_t> axis = NormalizeAxis(node.Int("axis", 1), node.input(0)->rank());
  if (!axis || !(*scale->shape())[0].is_constant()) return std::nullopt;
  return node.input(0)->rank() - 1 - *axis;
}

Reason UnknownScales() {
  return UnsupportedOp("Only one scale, or one for each position on an axis, has a kernel.");
}

Objection QuantizeLinear(Node& node, Builder& builder) {
  const ElementType type = node.output()->element_type();
  if (!IsByte(type) || node.input(0)->element_type() != ElementType::kFloat32 ||
      node.input(1)->element_type() != ElementType::kFloat32 || node.Int("precision", 0) > 1)
    return UnsupportedType("The kernels quantize only float32, and only to bytes.");
  const std::optional<int> axes_after = AxesAfter(node);
  if (!axes_after) return UnknownScales();
  return Defined(
      node, builder,
      Quantized(builder, builder.Read(node.input(0)), {node.input(1), node.input(2)}, type, *axes_after));
}

Objection DequantizeLinear(Node& node, Builder& builder) {
  if (node.output()->element_type() != ElementType::kFloat32 ||
      node.input(1)->element_type() != ElementType::kFloat32)
    return UnsupportedType("The kernels dequantize only to float32.");
  if (!IsByte(node.input(0)->element_type()) && node.input(2) != nullptr &&
      UniformValue(node.input(2)) != 0.0)
    return UnsupportedType("float32 may not hold its integers less their zero point.");
  const std::optional<int> axes_after = AxesAfter(node);
  if (!axes_after) return UnknownScales();
  return Defined(
      node, builder,
      Dequantized(builder, builder.Read(node.input(0)), {node.input(1), node.input(2)}, *axes_after));
}

Objection DynamicQuantizeLinear(Node& node, Builder& builder) {
  if (node.input(0)->element_type() != ElementType::kFloat32)
    return UnsupportedType("The kernels quantize only float32.");
  const DynamicallyQuantized y = QuantizeDynamically(builder, builder.Read(node.input(0)));
  builder.Define(node.output(1), y.scale);
  builder.Define(node.output(2), y.zero);
  return Defined(node, builder, y.stored);
}

// Microsoft's QLinearAdd, QLinearMul and their like: each operand and then the result has a scale and a zero
// point.
template <Op kOp>
Objection QLinear(Node& node, Builder& builder) {
  constexpr int kOperands = kOp == Op::kAdd || kOp == Op::kMul ? 2 : 1;
  if (node.Int("channels_last", 0) != 0 || (kOp == Op::kMean && node.input(0)->rank() != 4))
    return UnsupportedOp("Only NCHW images have a kernel.");
  const auto quantization = [&](int first) { return Quantization{node.input(first), node.input(first + 1)}; };
  std::vector<int> operands;
  for (int first = 0; first < 3 * kOperands; first += 3) {
    if (node.input(first) == nullptr || node.input(first + 1) == nullptr ||
        node.input(3 * kOperands) == nullptr)
      return UnknownOperand("An input is missing.");
    operands.push_back(Dequantized(builder, builder.Read(node.input(first)), quantization(first + 1)));
  }
  if (kOp == Op::kLeakyRelu) operands.push_back(builder.Constant(node.Float("alpha", 0.01f)));
  const int y =
      builder.Emit(kOp, operands, kOp == Op::kMean ? std::vector<int64_t>{2, 3} : std::vector<int64_t>());
  return Defined(node, builder,
                 Quantized(builder, y, quantization(3 * kOperands), node.input(0)->element_type()));
}

int ZeroPoint(Builder& builder, Value* zero) {
  return zero == nullptr ? builder.Constant(0) : Aligned(builder, zero, 0);
}

// Of the packed weight, which is int8.
int WeightZeroPoint(Builder& builder, const Weighted& product) {
  Value* zero = product.weight_quantization.zero;
  const double shift = product.weight->element_type() == ElementType::kUint8 ? 128 : 0;
  if (zero == nullptr || UniformValue(zero) == shift) return builder.Constant(zero == nullptr ? -shift : 0);
  return shift == 0 ? ZeroPoint(builder, zero)
                    : builder.Emit(Op::kSub, {ZeroPoint(builder, zero), builder.Constant(shift)});
}

int ProductScale(Builder& builder, const Weighted& product, int x_scale) {
  return builder.Emit(Op::kMul, {x_scale, Aligned(builder, product.weight_quantization.scale, 0)});
}

}  // namespace

int Dequantized(Builder& builder, int stored, const Quantization& quantization, int axes_after) {
  const auto& [scale, zero] = quantization;
  if (zero != nullptr && UniformValue(zero) != 0.0)
    stored = builder.Emit(Op::kSub, {stored, Aligned(builder, zero, axes_after)});
  return scale == nullptr ? stored : builder.Emit(Op::kMul, {stored, Aligned(builder, scale, axes_after)});
}

int Quantized(Builder& builder, int x, const Quantization& quantization, ElementType type, int axes_after) {
  const auto& [scale, zero] = quantization;
  if (UniformValue(scale) != 1.0) x = builder.Emit(Op::kDiv, {x, Aligned(builder, scale, axes_after)});
  return builder.Emit(type == ElementType::kUint8 ? Op::kToUint8 : Op::kToInt8,
                      {x, zero == nullptr ? builder.Constant(0) : Aligned(builder, zero, axes_after)});
}

DynamicallyQuantized QuantizeDynamically(Builder& builder, int x) {
  // Reducing a view leaves the loop that makes x free to run in tiles.
  const int all = builder.Emit(Op::kReshape, {x}, {-1});
  const auto bound = [&](Op reduction, Op with_zero) {
    return builder.Emit(with_zero, {builder.Emit(Op::kSqueeze, {builder.Emit(reduction, {all}, {0})}, {0}),
                                    builder.Constant(0)});
  };
  const int low = bound(Op::kReduceMin, Op::kMin);
  const int range = builder.Emit(Op::kSub, {bound(Op::kReduceMax, Op::kMax), low});
  const int scale =
      builder.Emit(Op::kWhere, {builder.Emit(Op::kToBool, {range}),
                                builder.Emit(Op::kDiv, {range, builder.Constant(255)}), builder.Constant(1)});
  const int zero = builder.Emit(
      Op::kToUint8, {builder.Emit(Op::kNeg, {builder.Emit(Op::kDiv, {low, scale})}), builder.Constant(0)});
  return {builder.Emit(Op::kToUint8, {builder.Emit(Op::kDiv, {x, scale}), zero}), scale, zero};
}

Objection ObjectToQuantization(const Weighted& product, int64_t columns) {
  const ElementType x_type = product.x->element_type();
  if (product.quantizes_x ? x_type != ElementType::kFloat32 : !IsByte(x_type))
    return UnsupportedType("It multiplies " + TypeName(x_type) + ".");
  for (const Quantization* quantization :
       {&product.x_quantization, &product.weight_quantization, &product.y_quantization}) {
    if (quantization->scale != nullptr && quantization->scale->element_type() != ElementType::kFloat32)
      return UnsupportedType("Its scales are not float32.");
    for (const Value* value : {quantization->scale, quantization->zero}) {
      if (value == nullptr || IsOneNumber(value)) continue;
      if (quantization != &product.weight_quantization || value->rank() != 1 ||
          (*value->shape())[0] != columns)
        return UnsupportedOp("Only its weight may have several scales or zero points, one for each column.");
    }
  }
  return std::nullopt;
}

int EmitProduct(const Node& node, const Weighted& product, Op op, int x, std::vector<int64_t> integers,
                Builder& builder) {
  const int weight = builder.Input(WeightOf(node, builder.options()));
  if (!product.is_integer) return builder.Emit(op, {x, weight}, std::move(integers));
  Value* const x_scale = product.x_quantization.scale;
  const DynamicallyQuantized left =
      product.quantizes_x ? QuantizeDynamically(builder, x)
                          : DynamicallyQuantized{x, x_scale == nullptr ? -1 : Aligned(builder, x_scale, 0),
                                                 ZeroPoint(builder, product.x_quantization.zero)};
  integers.push_back(product.x->element_type() == ElementType::kInt8 ? 1 : 0);
  const int sums = builder.Emit(op, {left.stored, weight, left.zero, WeightZeroPoint(builder, product)},
                                std::move(integers));
  return product.weight_quantization.scale == nullptr
             ? sums
             : builder.Emit(Op::kMul, {sums, ProductScale(builder, product, left.scale)});
}

int FinishProduct(const Node& node, const Weighted& product, int y, Builder& builder) {
  const float alpha = node.Float("alpha", 1);
  const float beta = IsInteger(product.bias != nullptr ? product.bias->element_type() : ElementType::kUnknown)
                         ? alpha
                         : node.Float("beta", 1);
  const auto times = [&](int x, float factor) {
    return factor == 1 ? x : builder.Emit(Op::kMul, {x, builder.Constant(factor)});
  };
  y = times(y, alpha);
  // Runtimes skip a bias that is multiplied by 0, NaNs and all.
  if (product.bias != nullptr && beta != 0) {
    int bias = builder.Read(product.bias);
    if (IsInteger(product.bias->element_type()))
      bias = builder.Emit(Op::kMul, {bias, ProductScale(builder, product,
                                                        Aligned(builder, product.x_quantization.scale, 0))});
    y = builder.Emit(Op::kAdd, {y, times(bias, beta)});
  }
  return product.y_quantization.scale == nullptr
             ? y
             : Quantized(builder, y, product.y_quantization, node.output()->element_type());
}

void AddQuantizedTranslations(Translations& table) {
  table.insert({
      {"QuantizeLinear", {Family::kElementwise, 2, QuantizeLinear}},
      {"com.microsoft.QuantizeLinear", {Family::kElementwise, 2, QuantizeLinear}},
      {"DequantizeLinear", {Family::kElementwise, 2, DequantizeLinear}},
      {"com.microsoft.DequantizeLinear", {Family::kElementwise, 2, DequantizeLinear}},
      {"DynamicQuantizeLinear", {Family::kReduction, 1, DynamicQuantizeLinear}},
      {"com.microsoft.QLinearAdd", {Family::kElementwise, 2, QLinear<Op::kAdd>}},
      {"com.microsoft.QLinearMul", {Family::kElementwise, 2, QLinear<Op::kMul>}},
      {"com.microsoft.QLinearSigmoid", {Family::kElementwise, 2, QLinear<Op::kSigmoid>}},
      {"com.microsoft.QLinearLeakyRelu", {Family::kElementwise, 2, QLinear<Op::kLeakyRelu>}},
      {"com.microsoft.QLinearGlobalAveragePool", {Family::kReduction, 2, QLinear<Op::kMean>}},
  });
}

}  // namespace onnx_fuse::fuse
