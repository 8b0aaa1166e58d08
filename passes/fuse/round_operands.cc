// With --precision bf16: MatMul(a, w) → MatMul(Cast(Cast(a, bfloat16), float), w).
// The product would round `a` anyway. This way the region that computes `a` writes half the bytes, and the
// product reads them as they are.

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/rewriter.h"
#include "passes/fuse/candidates.h"
#include "passes/fuse/packing.h"
#include "passes/fuse/passes.h"

namespace onnx_fuse {
namespace fuse {
namespace {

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
    if (!candidate.objection && TakesBFloat16(node, options.precision) &&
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
