// (x·W + b) → views → MatMul → × s   becomes   (x·(W s) + b s) → views → MatMul
// Only for the standard target: fused nodes and ONNX Runtime apply such a scale for free.
#include <cmath>

#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"

namespace onnx_fuse {
namespace {

constexpr size_t kMaxPathLength = 8;

bool IsOwnWeight(const Value* value) { return value && value->constant() && value->sole_consumer(); }

// The nodes from `value` up to a MatMul with a weight, each linear in what comes before it. Empty if none.
// Each comes with the input that leads on, or for the last the weight.
std::vector<Use> PathToWeight(const Node& reader, const Value* value, size_t length) {
  Node* node = MadeOnlyFor(reader, value, {"MatMul", "Add", "Transpose", "Reshape"});
  if (node == nullptr || length == kMaxPathLength) return {};
  if (node->Is("MatMul") && IsOwnWeight(node->input(1))) return {{node, 1}};
  for (int i = 0; i < (IsAnyOf(*node, {"MatMul", "Add"}) ? 2 : 1); ++i) {
    if (node->Is("Add") && !IsOwnWeight(node->input(1 - i))) continue;
    std::vector<Use> path = PathToWeight(*node, node->input(i), length + 1);
    if (path.empty()) continue;
    path.push_back({node, i});
    return path;
  }
  return {};
}

void Rewrite(Node& node, PassContext& context) {
  if (context.options.target != Target::kStandard || !node.Is("Mul") || !HasOperands(node)) return;
  for (int i = 0; i < 2; ++i) {
    const std::optional<double> scale = UniformValue(node.input(1 - i));
    if (!scale || std::abs(*scale) < 1e-6 || !(std::abs(*scale) < 1e6) || !node.input(i)) continue;
    if (node.output()->element_type() != ElementType::kFloat32 || !SameShape(*node.input(i), *node.output()))
      continue;
    const std::vector<Use> path = PathToWeight(node, node.input(i), 0);
    if (path.empty()) continue;
    Rewriter beside(node);
    Value* factor = FloatScalar(beside, static_cast<float>(*scale));
    Value* scaled = nullptr;
    for (const auto& [step, index] : path) {
      Rewriter rewriter(*step);
      std::vector<Value*> inputs = step->inputs();
      inputs[index] = scaled ? scaled : rewriter.Op("Mul", {inputs[index], factor});
      if (step->Is("Add")) inputs[1 - index] = rewriter.Op("Mul", {inputs[1 - index], factor});
      scaled = rewriter.Op(step->op_type(), inputs, step->attributes());
    }
    Rewriter::Replace(node.output(), scaled);
    return;
  }
}

}  // namespace

Pass FoldScales() {
  return NodePass("scales", "For the standard target, fold a scalar Mul into the MatMul weight before it",
                  Rewrite);
}

}  // namespace onnx_fuse
