#include "passes/fuse/candidates.h"

#include <algorithm>

#include "passes/fuse/attention.h"
#include "passes/fuse/packing.h"
#include "passes/fuse/runtime_strengths.h"

namespace onnx_fuse::fuse {
namespace {

bool GivesIntegers(const Node& node) {
  return std::ranges::any_of(node.outputs(),
                             [](const Value* v) { return v != nullptr && IsInteger(v->element_type()); });
}

// A program cannot give integers back, so it takes their views only together with the Cast or the comparison
// that they lead to.
void JoinIntegerViews(Candidates& candidates) {
  constexpr int kLongestChain = 8;
  for (int last = static_cast<int>(candidates.size()) - 1; last >= 0; --last) {
    Candidate& candidate = candidates[last];
    if (candidate.objection || candidate.whole >= 0) continue;
    if (GivesIntegers(*candidate.node)) {
      candidate.objection = UnsupportedType("It gives integers, and the kernels compute in float32.");
      continue;
    }
    const Value* value = candidate.node->input(0);
    if (candidate.family != Family::kElementwise || !IsInteger(value->element_type())) continue;
    for (int length = 0; length < kLongestChain && value->sole_consumer() != nullptr; ++length) {
      Candidate* view = candidates.ProducerOf(value);
      if (view == nullptr || view->objection || view->node->outputs().size() != 1 ||
          view->node->Is("Concat") || (view->family != Family::kView && view->family != Family::kReshape)) {
        break;
      }
      view->whole = candidate.whole = last;
      value = view->node->input(0);
    }
  }
}

}  // namespace

Candidates::Candidates(const Graph& graph) : graph_(&graph) {
  for (Node* node : graph.nodes()) push_back({node});
}

Candidate* Candidates::ProducerOf(const Value* value) {
  if (value == nullptr || value->producer() == nullptr || &value->graph() != graph_) return nullptr;
  return &(*this)[value->producer()->position()];
}

Candidate& Candidates::ReaderOf(const Use& use) {
  const Node* node = use.node;
  while (&node->graph() != graph_) node = node->graph().parent();
  return (*this)[node->position()];
}

Candidates FindCandidates(const Graph& graph, const Options& options) {
  Candidates candidates(graph);
  for (Candidate& candidate : candidates) {
    Builder trial(options.precision);
    candidate.objection = Translate(*candidate.node, trial);
    if (candidate.objection) continue;
    candidate.family = *FamilyOf(*candidate.node);
    candidate.instructions =
        static_cast<int>(trial.program().instructions.size() + candidate.node->outputs().size());
    if (candidate.instructions > kMostInstructions / 2)
      candidate.objection = OverLimit("It has too many inputs or outputs.");
  }
  if (!options.fuse_all) LeaveToRuntime(candidates);
  JoinIntegerViews(candidates);
  JoinAttention(candidates);
  for (Candidate& candidate : candidates) {
    if (options.fuse_all || candidate.objection || candidate.family != Family::kProduct) continue;
    if (!HasConstantWeight(*candidate.node) && candidate.whole < 0) {
      candidate.objection =
          RuntimeDoesBetter("It has no constant weight to pack, and is not part of attention.");
    }
  }
  if (!options.fuse_all) LeaveOperandsOfProducts(candidates);
  return candidates;
}

}  // namespace onnx_fuse::fuse
