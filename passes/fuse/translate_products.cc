#include "passes/fuse/packing.h"
#include "passes/fuse/translate_weighted.h"
#include "passes/simplify/match.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;

// The model cuts rows into blocks to multiply them, and the kernel need not.
Objection Rotation(Node& node, Builder& builder) {
  Value* blocks = node.input(0);
  if (blocks->rank() < 1) return UnknownOperand("An operand is not known to be a matrix.");
  const Node* cut = builder.Defines(blocks) ? MadeBy(blocks, {"Reshape"}) : nullptr;
  if (cut == nullptr || cut->input(0)->rank() < 1 ||
      !Dim::ExactDiv(cut->input(0)->shape()->back(), program::kHadamardBlock))
    return Defined(node, builder, builder.Emit(Op::kHadamard, {builder.Read(blocks)}));
  return Defined(node, builder,
                 builder.Emit(Op::kReshapeLike, {builder.Emit(Op::kHadamard, {builder.Read(cut->input(0))}),
                                                 builder.Read(blocks)}));
}

// MatMul, Gemm's alpha × a × b + beta × c, and their quantized forms.
Objection MatMul(Node& node, Builder& builder) {
  if (IsRotation(node)) return Rotation(node, builder);
  const Weighted product = *WeightedOf(node);
  if (product.x->rank() < 2 || product.weight->rank() < 2)
    return UnknownOperand("An operand is not known to be a matrix.");
  if (Objection objection = product.is_integer ? std::nullopt : RequireFloats(node)) return objection;
  const auto matrix = [&](Value* value, const char* flag) {
    return node.Int(flag, 0) != 0 ? builder.Emit(Op::kTranspose, {builder.Read(value)}, {1, 0})
                                  : builder.Read(value);
  };
  int y = matrix(product.x, "transA");
  if (product.is_integer || HasConstantWeight(node)) {
    if (Objection objection = ObjectToPacking(node, builder.options())) return objection;
    const int64_t columns = WeightMatrix(WeightOf(node, builder.options())).columns;
    if (Objection objection = product.is_integer ? ObjectToQuantization(product, columns) : std::nullopt)
      return objection;
    y = EmitProduct(node, product, product.is_integer ? Op::kMatMulInteger : Op::kMatMulPacked, y, {columns},
                    builder);
  } else {
    const bool rounds =
        builder.precision() == Precision::kBfloat16 || builder.precision() == Precision::kInt8;
    y = builder.Emit(rounds ? Op::kMatMulBF16 : Op::kMatMul, {y, matrix(node.input(1), "transB")});
  }
  return Defined(node, builder, FinishProduct(node, product, y, builder));
}

}  // namespace

void AddProductTranslations(Translations& table) {
  table.insert({
      {"MatMul", {Family::kProduct, 2, MatMul}},
      {"Gemm", {Family::kProduct, 2, MatMul}},
      {"MatMulInteger", {Family::kProduct, 2, MatMul}},
      {"QLinearMatMul", {Family::kProduct, 8, MatMul}},
      {"com.microsoft.QGemm", {Family::kProduct, 6, MatMul}},
      {"com.microsoft.MatMulIntegerToFloat", {Family::kProduct, 4, MatMul}},
      {"com.microsoft.DynamicQuantizeMatMul", {Family::kProduct, 3, MatMul}},
  });
}

}  // namespace onnx_fuse::fuse
