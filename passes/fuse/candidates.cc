#include "passes/fuse/candidates.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/fuse/attention.h"
#include "passes/fuse/channels_last.h"
#include "passes/fuse/runtime_strengths.h"
#include "passes/fuse/tied_lookups.h"
#include "passes/fuse/weighted.h"
#include "passes/simplify/match.h"

namespace onnx_fuse::fuse {
namespace {

// Bytes leave a program only where they are quantized numbers.
bool GivesIntegers(const Candidate& candidate) {
  const Node& node = *candidate.node;
  const bool is_quantized = candidate.follows_weights || candidate.family == Family::kLookup ||
                            node.op_type().ends_with("QuantizeLinear");
  return std::ranges::any_of(node.outputs(), [&](const Value* value) {
    return value != nullptr && value->is_used() && IsInteger(value->element_type()) &&
           !(is_quantized && IsByte(value->element_type()));
  });
}

// A program cannot give integers back, so it takes their views and products only together with the Cast or
// the comparison that they lead to.
void JoinIntegers(Candidates& candidates) {
  constexpr int kLongestChain = 8;
  for (int last = static_cast<int>(candidates.size()) - 1; last >= 0; --last) {
    Candidate& candidate = candidates[last];
    if (candidate.objection || candidate.whole >= 0) continue;
    if (GivesIntegers(candidate)) {
      candidate.objection = UnsupportedType("It gives integers, and the kernels compute in float32.");
      continue;
    }
    const Value* value = candidate.node->input(0);
    if (candidate.family != Family::kElementwise) continue;
    for (int length = 0; length < kLongestChain && value->sole_consumer() != nullptr; ++length) {
      Candidate* source = candidates.ProducerOf(value);
      if (source == nullptr || source->objection || source->node->outputs().size() != 1 ||
          !GivesIntegers(*source))
        break;
      const bool is_view = source->family == Family::kReshape ||
                           (source->family == Family::kView && !source->node->Is("Concat"));
      if (!is_view && !WeightedOf(*source->node)) break;
      source->whole = candidate.whole = last;
      if (!is_view) break;
      value = source->node->input(0);
    }
  }
}

void Judge(Candidate& candidate, const Options& options) {
  Builder trial(options);
  candidate.objection = Translate(*candidate.node, trial);
  if (candidate.objection) return;
  candidate.family = *FamilyOf(*candidate.node);
  candidate.instructions =
      static_cast<int>(trial.program().instructions.size() + candidate.node->outputs().size());
  candidate.is_tied = TiedWeightOf(*candidate.node, options).has_value();
  candidate.is_recomputed = IsRecomputed(*candidate.node);
  if (candidate.is_recomputed) {
    candidate.objection = RuntimeDoesBetter("A node that is not fused reads it.");
  } else if (candidate.instructions > kMostInstructions / 2) {
    candidate.objection = OverLimit("It has too many inputs or outputs.");
  }
}

void NoteWhatItFollows(Candidate& candidate, Candidates& candidates) {
  const Node& node = *candidate.node;
  const int rank = node.output()->rank();
  candidate.follows_conv = candidate.family == Family::kConv;
  candidate.follows_weights = candidate.follows_conv || HasConstantWeight(node);
  candidate.is_image = candidate.follows_conv || candidate.family == Family::kWindow;
  const bool keeps_axes = candidate.family == Family::kElementwise ||
                          candidate.family == Family::kReduction ||
                          IsAnyOf(node, {"Concat", "Slice", "Split"});
  for (const Value* input : node.inputs()) {
    if (const Candidate* widening = candidates.ProducerOf(input);
        widening != nullptr && widening->is_recomputed)
      candidate.instructions += widening->instructions;
    const Candidate* source = candidates.SourceOf(input);
    if (source == nullptr || source->objection) continue;
    candidate.follows_weights |= source->follows_weights;
    candidate.follows_conv |= source->follows_conv;
    candidate.is_image |= source->is_image && keeps_axes && input->rank() == rank;
  }
  candidate.is_image |= candidate.follows_conv && MakesImageOfPixels(node);
  candidate.is_image &= rank == 3 || rank == 4;
  // Among convolutions, these are spelled out at greater length.
  if (candidate.follows_conv && IsAnyOf(node, {"InstanceNormalization", "GroupNormalization"}))
    candidate.instructions *= 3;
  // Each operand may need two more to be channels-last.
  if (candidate.is_image)
    candidate.instructions += keeps_axes ? 2 * static_cast<int>(node.inputs().size()) - 2 : 0;
}

// A weight that one of its readers keeps as it is would be stored twice.
void KeepSharedWeights(Candidates& candidates) {
  absl::flat_hash_set<const Value*> kept;
  for (const bool is_second_round : {false, true}) {
    for (Candidate& candidate : candidates) {
      const std::optional<Weighted> product = WeightedOf(*candidate.node);
      const Value* weight = candidate.is_tied ? candidate.node->input(0)
                            : product         ? product->weight
                                              : nullptr;
      if (weight == nullptr || weight->constant() == nullptr || (product && product->IsDepthwise())) continue;
      if (candidate.objection) {
        kept.insert(weight);
      } else if (is_second_round && kept.contains(weight)) {
        candidate.objection =
            SharedWeight("Another node reads the weight as it is, and packing would store it twice.");
      }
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

Candidate* Candidates::SourceOf(const Value* value) {
  Candidate* producer = ProducerOf(value);
  return producer != nullptr && producer->is_recomputed ? ProducerOf(producer->node->input(0)) : producer;
}

Candidate& Candidates::ReaderOf(const Use& use) {
  const Node* node = use.node;
  while (&node->graph() != graph_) node = node->graph().parent();
  return (*this)[node->position()];
}

Candidates FindCandidates(const Graph& graph, const Options& options) {
  Candidates candidates(graph);
  RuntimeStrengths runtime(candidates);
  for (Candidate& candidate : candidates) {
    Judge(candidate, options);
    if (!candidate.objection) NoteWhatItFollows(candidate, candidates);
    if (!options.fuse_all) runtime.Visit(candidate);
  }
  KeepSharedWeights(candidates);
  JoinIntegers(candidates);
  JoinAttention(candidates);
  for (Candidate& candidate : candidates) {
    if (options.fuse_all || candidate.objection || candidate.family != Family::kProduct ||
        candidate.node->Is("Einsum"))
      continue;
    if (!HasConstantWeight(*candidate.node) && candidate.whole < 0) {
      candidate.objection =
          RuntimeDoesBetter("It has no constant weight to pack, and is not part of attention.");
    }
  }
  if (!options.fuse_all) LeaveOperandsOfProducts(candidates);
  return candidates;
}

}  // namespace onnx_fuse::fuse
