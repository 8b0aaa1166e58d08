#include "passes/fuse/weighted.h"

#include <algorithm>
#include <bit>

#include "passes/simplify/match.h"
#include "src/ir/operands.h"
#include "src/program/ops.h"

namespace onnx_fuse::fuse {
namespace {

using Kind = Weighted::Kind;
constexpr int kNone = 99;

// Which input each operand is.
struct Spelling {
  std::string_view op_type;
  std::string_view domain;
  Kind kind;
  int weight;
  int bias = kNone;
  int x_scale = kNone, x_zero = kNone, weight_scale = kNone, weight_zero = kNone, y_scale = kNone,
      y_zero = kNone;
};

constexpr Spelling kSpellings[] = {
    {"MatMul", "", Kind::kMatMul, 1},
    {"Gemm", "", Kind::kMatMul, 1, 2},
    {"Conv", "", Kind::kConv, 1, 2},
    {"ConvTranspose", "", Kind::kConvTranspose, 1, 2},
    {"MatMulInteger", "", Kind::kMatMul, 1, kNone, kNone, 2, kNone, 3},
    {"ConvInteger", "", Kind::kConv, 1, kNone, kNone, 2, kNone, 3},
    {"QLinearMatMul", "", Kind::kMatMul, 3, kNone, 1, 2, 4, 5, 6, 7},
    {"QLinearConv", "", Kind::kConv, 3, 8, 1, 2, 4, 5, 6, 7},
    {"QGemm", kMicrosoftDomain, Kind::kMatMul, 3, 6, 1, 2, 4, 5, 7, 8},
    {"MatMulIntegerToFloat", kMicrosoftDomain, Kind::kMatMul, 1, 6, 2, 4, 3, 5},
    {"DynamicQuantizeMatMul", kMicrosoftDomain, Kind::kMatMul, 1, 4, kNone, kNone, 2, 3},
};

bool IsDequantization(const Node& node) {
  return (node.Is("DequantizeLinear") || node.Is("DequantizeLinear", kMicrosoftDomain)) && HasOperands(node);
}

bool WidensConstant(const Node& node) {
  return node.Is("Cast") && HasOperands(node) && node.input(0)->constant() != nullptr &&
         node.input(0)->element_type() == ElementType::kFloat16 &&
         node.output()->element_type() == ElementType::kFloat32;
}

// The producer of a reader's input, if it is in the same graph.
const Node* Beside(const Node& reader, const Value* input) {
  return input->producer() != nullptr && &input->graph() == &reader.graph() ? input->producer() : nullptr;
}

// Folding leaves this where something else reads the constant too.
bool TransposesWeight(const Node& node) {
  if (!node.Is("Transpose") || !HasOperands(node) || !IsFloat(node.input(0)->element_type()) ||
      Permutation(node) != std::vector<int64_t>{1, 0})
    return false;
  const Node* before = Beside(node, node.input(0));
  const Node* reader = node.output()->sole_consumer();
  return (node.input(0)->constant() != nullptr || (before != nullptr && WidensConstant(*before))) &&
         reader != nullptr && reader->Is("MatMul") && reader->input(0) != node.output();
}

// Whether it gives float32 from bytes, with one scale or one for each position on the axis.
bool DequantizesAlong(const Node* node, std::optional<int64_t> axis) {
  if (node == nullptr || !IsDequantization(*node) || !IsByte(node->input(0)->element_type())) return false;
  const Value* scale = node->input(1);
  if (scale == nullptr || !scale->shape() || scale->rank() > 1 || node->Int("block_size", 0) != 0 ||
      scale->element_type() != ElementType::kFloat32 ||
      node->output()->element_type() != ElementType::kFloat32) {
    return false;
  }
  return Product(*scale->shape()) == 1 ||
         (axis && NormalizeAxis(node->Int("axis", 1), node->input(0)->rank()) == axis);
}

void LookThroughWidening(const Node& node, Weighted& product) {
  const Node* x = Beside(node, product.x);
  const Node* weight = Beside(node, product.weight);
  if (weight == nullptr || product.IsDepthwise()) return;
  if (TransposesWeight(*weight)) {
    product.weight = weight->input(0);
    product.transposes_weight = true;
    return LookThroughWidening(node, product);
  }
  if (WidensConstant(*weight)) product.weight = weight->input(0);
  const int64_t column_axis = product.kind == Kind::kMatMul && !product.transposes_weight ? 1 : 0;
  if (product.kind == Kind::kConvTranspose || !DequantizesAlong(x, std::nullopt) ||
      !DequantizesAlong(weight, column_axis) || weight->input(0)->constant() == nullptr ||
      (product.kind == Kind::kMatMul && weight->input(0)->rank() != 2)) {
    return;
  }
  product.is_integer = true;
  product.x = x->input(0);
  product.x_quantization = {x->input(1), x->input(2)};
  product.weight = weight->input(0);
  product.weight_quantization = {weight->input(1), weight->input(2)};
}

}  // namespace

bool Weighted::IsDepthwise() const {
  return kind != Kind::kMatMul && groups > 1 && weight->rank() > 2 && (*weight->shape())[0] == groups &&
         (*weight->shape())[1] == 1;
}

std::optional<Weighted> WeightedOf(const Node& node) {
  const auto* row =
      std::ranges::find_if(kSpellings, [&](const Spelling& s) { return node.Is(s.op_type, s.domain); });
  if (row == std::end(kSpellings) || node.input(0) == nullptr || node.input(row->weight) == nullptr ||
      IsRotation(node))
    return std::nullopt;
  Weighted product{.kind = row->kind,
                   .x = node.input(0),
                   .weight = node.input(row->weight),
                   .bias = node.input(row->bias),
                   .is_integer = row->weight_zero != kNone,
                   .quantizes_x = row->weight_zero != kNone && row->x_zero == kNone,
                   .x_quantization = {node.input(row->x_scale), node.input(row->x_zero)},
                   .weight_quantization = {node.input(row->weight_scale), node.input(row->weight_zero)},
                   .y_quantization = {node.input(row->y_scale), node.input(row->y_zero)},
                   .groups = node.Int("group", 1),
                   .transposes_weight = node.Int("transB", 0) != 0};
  if (!product.is_integer) LookThroughWidening(node, product);
  return product;
}

bool HasConstantWeight(const Node& node) {
  const std::optional<Weighted> product = WeightedOf(node);
  return product && product->kind == Kind::kMatMul && product->weight->constant() != nullptr &&
         product->weight->rank() == 2;
}

bool IsRotation(const Node& node) {
  constexpr int64_t kBlock = program::kHadamardBlock;
  const Tensor* matrix = node.Is("MatMul") && node.input(1) != nullptr ? node.input(1)->constant() : nullptr;
  if (matrix == nullptr || matrix->type() != ElementType::kFloat32 ||
      matrix->dims() != std::vector{kBlock, kBlock})
    return false;
  static const Tensor& hadamard = *new Tensor(HadamardMatrix());
  return matrix->bytes() == hadamard.bytes();
}

Tensor HadamardMatrix() {
  constexpr int64_t kBlock = program::kHadamardBlock;
  std::vector<float> signs(kBlock * kBlock);
  for (uint64_t i = 0; i < signs.size(); ++i)
    signs[i] = std::popcount(i / kBlock & i % kBlock) % 2 == 0 ? 1 : -1;
  return Tensor::From(ElementType::kFloat32, {kBlock, kBlock}, signs);
}

bool IsRecomputed(const Node& node) {
  return IsDequantization(node) || WidensConstant(node) || TransposesWeight(node);
}

bool IsGraphOutput(const Value& value) {
  return value.is_output() || std::ranges::any_of(value.uses(), [](const Use& use) {
           return IsRecomputed(*use.node) && IsGraphOutput(*use.node->output());
         });
}

}  // namespace onnx_fuse::fuse
