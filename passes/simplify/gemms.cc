// MatMul(a, b) + c        becomes   Gemm(a, b, c), for matrices and the standard target
// Gemm(Transpose(a), b)   becomes   Gemm<transA>(a, b)
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

bool IsPlainMatrix(const Value* value) {
  return value && value->rank() == 2 && IsFloat(value->element_type()) &&
         !MadeBy(value, {"DequantizeLinear"});
}

void TakeBias(Node& add) {
  for (int i = 0; i < 2; ++i) {
    Node* product = MadeOnlyFor(add, add.input(i), {"MatMul"});
    Value* bias = add.input(1 - i);
    if (!product || !bias || !IsPlainMatrix(product->input(0)) || !IsPlainMatrix(product->input(1))) continue;
    if (!SameShape(*product->output(), *add.output())) continue;
    Rewriter::Replace(add.output(), Rewriter(add).Op("Gemm", {product->input(0), product->input(1), bias}));
    return;
  }
}

void TakeTransposes(Node& gemm) {
  for (int i = 0; i < 2; ++i) {
    const Node* transpose = MadeBy(gemm.input(i), {"Transpose"});
    if (!transpose || Permutation(*transpose) != std::vector<int64_t>{1, 0} ||
        !IsPlainMatrix(transpose->input(0)))
      continue;
    const char* name = i == 0 ? "transA" : "transB";
    Rewriter::SetAttribute(gemm, {name, gemm.Int(name, 0) == 0 ? 1 : 0});
    Rewriter::SetInput(gemm, i, transpose->input(0));
  }
}

}  // namespace

Pass FormGemms() {
  return NodePass("gemms", "Fold Transposes into Gemm, and for the standard target make MatMul + Add one",
                  [](Node& node, PassContext& context) {
                    if (node.Is("Gemm")) TakeTransposes(node);
                    if (node.Is("Add") && HasOperands(node) && context.options.target == Target::kStandard)
                      TakeBias(node);
                  });
}

}  // namespace onnx_fuse
