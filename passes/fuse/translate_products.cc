#include "passes/fuse/packing.h"
#include "passes/fuse/translate.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;

int Scale(Builder& builder, int x, float factor) {
  return factor == 1 ? x : builder.Emit(Op::kMul, {x, builder.Constant(factor)});
}

// MatMul, and Gemm's alpha × a × b + beta × c.
Objection Product(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  if (node.input(0)->rank() < 2 || node.input(1)->rank() < 2)
    return UnknownOperand("An operand is not known to be a matrix.");
  const auto matrix = [&](int index, const char* flag) {
    const int value = builder.Read(node.input(index));
    return node.Int(flag, 0) != 0 ? builder.Emit(Op::kTranspose, {value}, {1, 0}) : value;
  };
  int result = matrix(0, "transA");
  if (HasConstantWeight(node)) {
    if (Objection objection = ObjectToPacking(node)) return objection;
    result = builder.Emit(Op::kMatMulPacked, {result, builder.Input(WeightOf(node))},
                          {MatrixOf(WeightOf(node)).columns});
  } else {
    result = builder.Emit(builder.precision() == Precision::kBfloat16 ? Op::kMatMulBF16 : Op::kMatMul,
                          {result, matrix(1, "transB")});
  }
  result = Scale(builder, result, node.Float("alpha", 1));
  if (Value* bias = node.input(2)) {
    // Runtimes skip the bias then, NaNs and all.
    if (node.Float("beta", 1) == 0) return UnsupportedOp("Its bias is multiplied by 0.");
    result = builder.Emit(Op::kAdd, {result, Scale(builder, builder.Read(bias), node.Float("beta", 1))});
  }
  return Defined(node, builder, result);
}

}  // namespace

void AddProductTranslations(Translations& table) {
  table.insert({{"MatMul", {Family::kProduct, 2, Product}}, {"Gemm", {Family::kProduct, 2, Product}}});
}

}  // namespace onnx_fuse::fuse
