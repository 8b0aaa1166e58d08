#include "passes/fuse/runtime_strengths.h"

#include <algorithm>

#include "passes/fuse/packing.h"
#include "passes/simplify/match.h"
#include "src/ir/operands.h"

namespace onnx_fuse::fuse {
namespace {

constexpr char kMergedIntoQuantizedOp[] = "ONNX Runtime merges it into a quantized op.";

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

bool IsReadOnlyBy(const Value* value, std::string_view op_type) {
  return !value->uses().empty() && value->uses().front().node->op_type() == op_type &&
         value->uses().back().node->op_type() == op_type;
}

bool IsMadeBy(const Value* value, std::initializer_list<std::string_view> op_types) {
  return value != nullptr && value->producer() != nullptr &&
         std::ranges::find(op_types, value->producer()->op_type()) != op_types.end();
}

bool BelongsWithQuantizedOp(const Candidate& candidate, Candidates& candidates) {
  const Node& node = *candidate.node;
  const auto stays = [&](const Value* value) {
    return value != nullptr && candidates.ProducerOf(value) != nullptr &&
           candidates.ProducerOf(value)->objection;
  };
  // MatMulInteger → Cast → Mul by the scales → Add of the bias runs as one op.
  const auto is_cast_sum = [&](const Value* value) {
    const Node* cast = MadeBy(value, {"Cast"});
    return cast != nullptr && IsMadeBy(cast->input(0), {"MatMulInteger"}) && stays(cast->input(0));
  };
  const auto is_scaled_sum = [&](const Value* value) {
    const Node* product = MadeBy(value, {"Mul"});
    return product != nullptr && std::ranges::any_of(product->inputs(), is_cast_sum);
  };
  const Value* output = node.output();
  if (is_cast_sum(output) || is_scaled_sum(output)) return true;
  if (node.Is("Mul") && output->sole_consumer() != nullptr &&
      is_scaled_sum(output->sole_consumer()->output()))
    return true;
  const auto takes_bias = [&](const Value* v) {
    return is_scaled_sum(v) || (IsMadeBy(v, {"MatMulNBits"}) && stays(v));
  };
  if (node.Is("Add") && std::ranges::any_of(node.inputs(), takes_bias) &&
      std::ranges::any_of(node.inputs(), [](const Value* v) { return v->constant() != nullptr; })) {
    return true;
  }
  if (candidate.follows_weights) return false;
  if (node.op_type().starts_with("QLinear")) return true;
  if (node.op_type() == "QuantizeLinear") return stays(node.input(0));
  const bool dequantized =
      std::ranges::any_of(node.inputs(), [](const Value* v) { return IsMadeBy(v, {"DequantizeLinear"}); });
  const bool requantized = IsReadOnlyBy(output, "QuantizeLinear");
  if (requantized && IsAnyOf(node, {"Relu", "Clip"})) return stays(node.input(0));
  const bool moves = candidate.family != Family::kElementwise && candidate.family != Family::kReduction;
  return moves ? dequantized || requantized : dequantized && requantized;
}

// After fused weights even a narrow product is fused, since a gap would cost a call or two changes of layout.
bool IsTooNarrow(const Candidate& candidate, Candidates& candidates) {
  const std::optional<Weighted> product = WeightedOf(*candidate.node);
  if (!product || product->weight->constant() == nullptr || product->IsDepthwise()) return false;
  const Candidate* source = candidates.SourceOf(product->x);
  if (source != nullptr && !source->objection &&
      (source->follows_conv || (source->follows_weights && product->kind == Weighted::Kind::kMatMul)))
    return false;
  const std::vector<int64_t>& dims = product->weight->constant()->dims();
  switch (product->kind) {
    case Weighted::Kind::kMatMul:
      return dims.size() == 2 && dims[product->transposes_weight ? 0 : 1] < 2 * program::kPanelWidth;
    case Weighted::Kind::kConv:
      return dims[0] / product->groups < program::kPanelWidth / 2;
    default:
      return dims[1] < program::kPanelWidth / 2;
  }
}

bool LooksUpUntiedBlocks(const Node& node) {
  if (!node.Is("GatherBlockQuantized", kMicrosoftDomain)) return false;
  const Node* reshape = MadeBy(node.input(0), {"Reshape"});
  return std::ranges::none_of((reshape != nullptr ? reshape : &node)->input(0)->uses(),
                              [](const Use& use) { return use.node->op_type() == "MatMulNBits"; });
}

// Whether a product that stays would take in the node that makes its operand.
Objection ObjectToOperand(const Node& product, const Node& source) {
  if (product.Is("MatMulInteger") && source.Is("DynamicQuantizeLinear") && source.output() != nullptr &&
      source.output() == product.input(0) && source.output()->sole_consumer() != nullptr)
    return RuntimeDoesBetter(kMergedIntoQuantizedOp);
  if (!IsAnyOf(product, {"MatMul", "Gemm"}) || !source.Is("Transpose")) return std::nullopt;
  const std::vector<int64_t> order = *Permutation(source);
  if (order.empty() || order.back() == std::ssize(order) - 1) return std::nullopt;
  return RuntimeDoesBetter("ONNX Runtime's MatMul reads a transposed operand as it is.");
}

}  // namespace

bool RuntimeStrengths::IsMarked(const std::vector<bool>& marks, const Value* value) const {
  const Candidate* producer = candidates_.ProducerOf(value);
  return producer != nullptr && marks[producer->node->position()];
}

// The blocked layout starts at each two-dimensional convolution that stays.
bool RuntimeStrengths::StaysBlocked(const Candidate& candidate) const {
  const Node& node = *candidate.node;
  if (node.op_type() == "Conv" || node.op_type() == "FusedConv")
    return candidate.objection && node.input(1) != nullptr && node.input(1)->rank() == 4;
  const auto is_blocked = [&](const Value* value) { return IsMarked(blocked_, value); };
  const auto fits = [&](const Value* value) {
    return value == nullptr || value->constant() != nullptr || is_blocked(value);
  };
  return KeepsBlockedLayout(node) && std::ranges::any_of(node.inputs(), is_blocked) &&
         (IsAnyOf(node, {"Resize", "Upsample"}) || std::ranges::all_of(node.inputs(), fits));
}

bool RuntimeStrengths::IsFoldedAtLoad(const Node& node) const {
  const auto is_fixed = [&](const Value* value) {
    return value == nullptr || value->constant() != nullptr || IsMarked(folded_, value);
  };
  return IsDeterministic(node) && !node.Is("DequantizeLinear") &&
         std::ranges::all_of(node.inputs(), is_fixed);
}

void RuntimeStrengths::Visit(Candidate& candidate) {
  const int position = candidate.node->position();
  const auto object_if = [&](bool condition, const char* detail) {
    if (condition && !candidate.objection) candidate.objection = RuntimeDoesBetter(detail);
  };
  folded_[position] = IsFoldedAtLoad(*candidate.node);
  object_if(folded_[position], "ONNX Runtime computes it once, when it loads the model.");
  object_if(!candidate.objection && IsTooNarrow(candidate, candidates_),
            "Its weight has too few columns to fill our kernel's registers.");
  object_if(!candidate.objection && LooksUpUntiedBlocks(*candidate.node),
            "No MatMulNBits shares its table, and rows are quicker to look up as they are.");
  blocked_[position] = StaysBlocked(candidate);
  object_if(blocked_[position],
            "ONNX Runtime folds it into a Conv, or runs it in the Conv's blocked layout.");
  object_if(!candidate.objection && BelongsWithQuantizedOp(candidate, candidates_), kMergedIntoQuantizedOp);
  object_if(candidate.family == Family::kWindow && !candidate.follows_conv,
            "It follows no fused convolution, and alone it would need two changes of layout.");
}

void LeaveOperandsOfProducts(Candidates& candidates) {
  for (const Candidate& product : candidates) {
    if (!product.objection) continue;
    for (const Value* operand : product.node->inputs()) {
      Candidate* source = candidates.ProducerOf(operand);
      if (source != nullptr && !source->objection)
        source->objection = ObjectToOperand(*product.node, *source->node);
    }
  }
}

}  // namespace onnx_fuse::fuse
