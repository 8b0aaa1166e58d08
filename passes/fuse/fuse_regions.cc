// Each region that is worth it → one node of the domain onnx_fuse.

#include <fmt/format.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "onnx_fuse/rewriter.h"
#include "passes/fuse/blocked_weights.h"
#include "passes/fuse/functions.h"
#include "passes/fuse/gain.h"
#include "passes/fuse/hand_over.h"
#include "passes/fuse/packing.h"
#include "passes/fuse/passes.h"
#include "passes/simplify/seals.h"

namespace onnx_fuse {
namespace fuse {
namespace {

class Fusion {
 public:
  Fusion(Model& model, PassContext& context) : context_(context), functions_(model) {}

  void Run(const Graph& graph) {
    Candidates candidates = FindCandidates(graph, context_.options);
    std::vector<Region> regions = PlanRegions(candidates);
    absl::flat_hash_set<const Node*> tied;
    for (const Candidate& candidate : candidates) {
      if (candidate.is_tied) tied.insert(candidate.node);
    }
    const auto has_tied_lookup = [&](const Region& region) {
      return std::ranges::any_of(region, [&](const Node* node) { return tied.contains(node); });
    };
    // Judged before any is replaced, since the rule looks at a region's neighbours.
    for (Region& region : regions) {
      if (context_.options.fuse_all || has_tied_lookup(region) ||
          !Refuse(region, ObjectToCost(region), candidates))
        continue;
      region.clear();
    }
    HandOverChannelsLast(regions, candidates);
    // Products first: if the names run out, they gain most, and their shared weights must be packed for all.
    std::ranges::stable_partition(regions, HasProduct);
    // A lookup knows its weight to be packed only while the product is still there.
    std::ranges::stable_partition(regions, has_tied_lookup);
    for (const Region& region : regions) {
      if (!region.empty()) Refuse(region, Replace(region), candidates);
    }
    for (Candidate& candidate : candidates) {
      const Node& node = *candidate.node;
      if (!candidate.objection || node.domain() == kFusedDomain || node.removed()) continue;
      auto& [id, detail] = *candidate.objection;
      if (context_.options.debug)
        context_.Trace(fmt::format("left {} ({}): {}: {}", node.name(), node.op_type(), id, detail));
      context_.refusals.push_back({node.name(), std::string(id), std::move(detail)});
    }
  }

 private:
  static bool Refuse(const Region& region, const Objection& objection, Candidates& candidates) {
    if (!objection) return false;
    for (const Node* node : region) candidates[node->position()].objection = objection;
    return true;
  }

  Objection Replace(const Region& region) {
    if (OutputsOf(region).empty()) return NoGain("Nothing reads its result.");
    const Lowered lowered = Lower(region, context_.options);
    const std::optional<std::string> name = functions_.NameFor(region, lowered);
    if (!name)
      return OverLimit(
          fmt::format("The model already has {} different fused bodies.", program::kRegisteredOpNames));
    Rewriter::NodeSpec spec{.op_type = *name,
                            .domain = std::string(kFusedDomain),
                            .attributes = {{program::kProgramAttribute, Print(lowered.program)}},
                            .outputs = static_cast<int>(lowered.outputs.size())};
    for (const Source& source : lowered.inputs)
      spec.inputs.push_back(source.is_packed() ? Packed(source, *region[0]) : source.value);
    Node& fused = Rewriter(region).Add(std::move(spec));
    Seal(fused);
    if (context_.options.debug) {
      context_.Trace(fmt::format("fused {} nodes from {} into {} ({})", region.size(), region[0]->name(),
                                 fused.name(), Kind(lowered.program)));
    }
    // Last first: the region's nodes go as their readers do.
    for (size_t i = lowered.outputs.size(); i-- > 0;) Rewriter::Replace(lowered.outputs[i], fused.output(i));
    return std::nullopt;
  }

  // One copy, in the graph that had the weight, serves all its readers.
  Value* Packed(Source weight, Node& reader) {
    const bool is_blocked = weight.form == Source::Form::kInPanels;
    if (is_blocked) weight.value = weight.rows;
    Value*& packed = packed_[weight];
    if (packed != nullptr) return packed;
    Node* beside = &reader;
    while (&beside->graph() != &weight.value->graph()) beside = beside->graph().parent();
    return packed = Rewriter(*beside).Constant(is_blocked ? PackInPanels(weight) : Pack(weight),
                                               weight.value->name() + "/packed");
  }

  PassContext& context_;
  Functions functions_;
  absl::flat_hash_map<Source, Value*> packed_;
};

}  // namespace
}  // namespace fuse

Pass FuseRegions() {
  return {"fuse-regions",
          "Make one node of each region of elementwise ops, views, reductions, products and convolutions",
          [](Model& model, PassContext& context) {
            if (context.options.target != Target::kFused) return absl::OkStatus();
            context.refusals.clear();
            fuse::Fusion fusion(model, context);
            for (const Graph* graph : model.graphs()) fusion.Run(*graph);
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
