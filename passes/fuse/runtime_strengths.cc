#include "passes/fuse/runtime_strengths.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/fuse/packing.h"
#include "passes/simplify/match.h"
#include "src/ir/operands.h"

namespace onnx_fuse::fuse {
namespace {

// The ops that ONNX Runtime runs in its blocked layout or folds into a Conv, as they are or as part of an
// activation.
bool KeepsBlockedLayout(const Node& node) {
  if (node.domain() == kMicrosoftDomain) return node.op_type() == "QuickGelu" || node.op_type() == "Gelu";
  if (node.Is("Concat")) return node.Int("axis", 0) == 1 || node.Int("axis", 0) == -3;
  if (node.Is("Div")) return node.input(1) != nullptr && node.input(1)->constant() != nullptr;
  return IsAnyOf(node, {"Add",
                        "Sum",
                        "Mul",
                        "Relu",
                        "LeakyRelu",
                        "Clip",
                        "Sigmoid",
                        "Tanh",
                        "HardSigmoid",
                        "HardSwish",
                        "Gelu",
                        "Erf",
                        "BatchNormalization",
                        "MaxPool",
                        "AveragePool",
                        "GlobalAveragePool",
                        "GlobalMaxPool",
                        "Resize",
                        "Upsample",
                        "Identity"});
}

// Follows the blocked layout down from each two-dimensional convolution.
class BlockedLayout {
 public:
  explicit BlockedLayout(Candidates& candidates) : candidates_(candidates), blocked_(candidates.size()) {}

  Objection Visit(const Node& node) {
    const auto is_blocked = [&](const Value* value) {
      const Candidate* producer = candidates_.ProducerOf(value);
      return producer != nullptr && blocked_[producer->node->position()];
    };
    const auto fits = [&](const Value* value) {
      return value == nullptr || value->constant() != nullptr || is_blocked(value);
    };
    if (node.op_type() == "Conv" || node.op_type() == "FusedConv") {
      blocked_[node.position()] = node.input(1) != nullptr && node.input(1)->rank() == 4;
      return std::nullopt;
    }
    if (!KeepsBlockedLayout(node) || std::ranges::none_of(node.inputs(), is_blocked)) return std::nullopt;
    if (!IsAnyOf(node, {"Resize", "Upsample"}) && !std::ranges::all_of(node.inputs(), fits))
      return std::nullopt;
    blocked_[node.position()] = true;
    return RuntimeDoesBetter("ONNX Runtime folds it into a Conv, or runs it in the Conv's blocked layout.");
  }

 private:
  Candidates& candidates_;
  std::vector<bool> blocked_;
};

// Follows what depends on constants alone. It is left unfolded to keep the file small.
class FoldedAtLoad {
 public:
  Objection Visit(const Node& node) {
    const auto is_fixed = [&](const Value* value) {
      return value == nullptr || value->constant() != nullptr || folded_.contains(value->producer());
    };
    if (!IsDeterministic(node) || node.Is("DequantizeLinear") ||
        !std::ranges::all_of(node.inputs(), is_fixed))
      return std::nullopt;
    folded_.insert(&node);
    return RuntimeDoesBetter("ONNX Runtime computes it once, when it loads the model.");
  }

 private:
  absl::flat_hash_set<const Node*> folded_;
};

bool IsReadOnlyBy(const Value* value, std::string_view op_type) {
  return !value->uses().empty() && value->uses().front().node->op_type() == op_type &&
         value->uses().back().node->op_type() == op_type;
}

bool IsMadeBy(const Value* value, std::initializer_list<std::string_view> op_types) {
  return value != nullptr && value->producer() != nullptr &&
         std::ranges::find(op_types, value->producer()->op_type()) != op_types.end();
}

// MatMulInteger → Cast → Mul by the scales → Add of the bias, which runs as one op.
bool IsIntegerProductCast(const Value* value) {
  const Node* cast = MadeBy(value, {"Cast"});
  return cast != nullptr && IsMadeBy(cast->input(0), {"MatMulInteger"});
}

bool IsIntegerProductScaling(const Value* value) {
  const Node* product = MadeBy(value, {"Mul"});
  return product != nullptr && std::ranges::any_of(product->inputs(), IsIntegerProductCast);
}

bool BelongsWithQuantizedOp(const Candidate& candidate) {
  const Node& node = *candidate.node;
  const Value* output = node.output();
  const bool dequantized =
      std::ranges::any_of(node.inputs(), [](const Value* v) { return IsMadeBy(v, {"DequantizeLinear"}); });
  const bool requantized = IsReadOnlyBy(output, "QuantizeLinear");
  const bool moves = candidate.family != Family::kElementwise && candidate.family != Family::kReduction;
  if (moves ? dequantized || requantized : dequantized && requantized) return true;
  if (requantized && IsAnyOf(node, {"Relu", "Clip"})) return true;
  if (IsIntegerProductCast(output) || IsIntegerProductScaling(output)) return true;
  if (node.Is("Mul") && output->sole_consumer() != nullptr &&
      IsIntegerProductScaling(output->sole_consumer()->output())) {
    return true;
  }
  const auto takes_bias = [](const Value* v) {
    return IsIntegerProductScaling(v) || IsMadeBy(v, {"MatMulNBits"});
  };
  return node.Is("Add") && std::ranges::any_of(node.inputs(), takes_bias) &&
         std::ranges::any_of(node.inputs(), [](const Value* v) { return v->constant() != nullptr; });
}

}  // namespace

void LeaveToRuntime(Candidates& candidates) {
  BlockedLayout layout(candidates);
  FoldedAtLoad folding;
  for (Candidate& candidate : candidates) {
    const Node& node = *candidate.node;
    Objection objection = layout.Visit(node);
    if (Objection folded = folding.Visit(node)) objection = std::move(folded);
    if (candidate.objection) continue;
    if (BelongsWithQuantizedOp(candidate)) {
      objection = RuntimeDoesBetter("ONNX Runtime merges it into a quantized op.");
    } else if (HasConstantWeight(node) && MatrixOf(WeightOf(node)).columns < 2 * program::kPanelWidth) {
      objection = RuntimeDoesBetter("Its weight has too few columns to fill our kernel's registers.");
    }
    candidate.objection = std::move(objection);
  }
}

void LeaveOperandsOfProducts(Candidates& candidates) {
  for (Candidate& product : candidates) {
    if (!product.objection || !IsAnyOf(*product.node, {"MatMul", "Gemm"})) continue;
    for (const Value* operand : product.node->inputs()) {
      Candidate* source = candidates.ProducerOf(operand);
      if (source == nullptr || source->objection || !source->node->Is("Transpose")) continue;
      const std::vector<int64_t> order = *Permutation(*source->node);
      if (order.empty() || order.back() == std::ssize(order) - 1) continue;
      source->objection = RuntimeDoesBetter("ONNX Runtime's MatMul reads a transposed operand as it is.");
    }
  }
}

}  // namespace onnx_fuse::fuse
