// With --precision bf16: MatMul(a, w) → MatMul(Cast(Cast(a, bfloat16), float), w).
// The product would round `a` anyway. This way the region that computes `a` writes half the bytes, and the
// product reads them as they are.

#include "passes/fuse/round_operands.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/rewriter.h"
#include "passes/fuse/candidates.h"
#include "passes/fuse/packing.h"
#include "passes/fuse/passes.h"
#include "passes/simplify/match.h"

namespace onnx_fuse {
namespace fuse {
namespace {

// Whether the node is a product that reads its first input, as it lies, in bfloat16.
bool TakesBFloat16(const Node& node, const Options& options) {
  return HasConstantWeight(node) && node.Int("transA", 0) == 0 &&
         WeightOf(node, options).packed_type == ElementType::kBfloat16;
}

// Whether a region will compute the value, and not merely reshape something that is in memory.
bool IsComputedInRegion(const Value* value, Candidates& candidates) {
  const Candidate* producer = candidates.ProducerOf(value);
  while (producer != nullptr && !producer->objection && producer->family == Family::kReshape) {
    producer = candidates.ProducerOf(producer->node->input(0));
  }
  return producer != nullptr && !producer->objection && !WidensOperand(*producer->node);
}

void RoundOperandsIn(const Graph& graph, const Options& options) {
  Candidates candidates = FindCandidates(graph, options);
  std::vector<Node*> products;
  for (const Candidate& candidate : candidates) {
    Node& node = *candidate.node;
    if (!candidate.objection && TakesBFloat16(node, options) &&
        IsComputedInRegion(node.input(0), candidates)) {
      products.push_back(&node);
    }
  }
  absl::flat_hash_map<const Value*, Value*> rounded;
  for (Node* product : products) {
    Value*& operand = rounded[product->input(0)];
    if (operand == nullptr) {
      Rewriter rewriter(*product->input(0)->producer());
      const auto cast = [&](Value* value, ElementType to) {
        return rewriter.Op("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
      };
      operand = cast(cast(product->input(0), ElementType::kBfloat16), ElementType::kFloat32);
    }
    Rewriter::SetInput(*product, 0, operand);
  }
}

}  // namespace

bool WidensOperand(const Node& node) {
  return node.Is("Cast") && HasOperands(node) && node.input(0)->element_type() == ElementType::kBfloat16 &&
         node.output()->element_type() == ElementType::kFloat32 && !node.output()->is_output() &&
         std::ranges::all_of(node.output()->uses(),
                             [](const Use& use) { return use.index == 0 && HasConstantWeight(*use.node); });
}

}  // namespace fuse

Pass RoundOperands() {
  return {
      "round-operands", "With --precision bf16, hand activations to MatMuls in bfloat16",
      [](Model& model, PassContext& context) {
        if (context.options.target == Target::kFused && context.options.precision == Precision::kBfloat16) {
          for (const Graph* graph : model.graphs()) fuse::RoundOperandsIn(*graph, context.options);
        }
        return absl::OkStatus();
      }};
}

}  // namespace onnx_fuse
