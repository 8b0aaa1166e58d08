#include "src/check/control_flow.h"

#include <algorithm>
#include <numeric>

#include "fmt/format.h"
#include "src/check/edits.h"
#include "src/check/opening.h"

namespace onnx_fuse::check {
namespace {

using Divergence = CheckResult::Divergence;

const Node* FindNode(const Execution& execution, const std::string& name) {
  const std::vector<Node*> nodes = execution.subject().model().graph().nodes();
  const auto found = std::ranges::find(nodes, name, &Node::name);
  return found == nodes.end() ? nullptr : *found;
}

// Both models, opened at a node.
class Interior {
 public:
  Interior(const Inquiry& outer, const Node& control) : outer_(outer), control_(control) {}

  absl::Status Open(const Edit& of_original, const Edit& of_candidate) {
    ABSL_ASSIGN_OR_RETURN(original_, outer_.original.subject().Edited(of_original));
    ABSL_ASSIGN_OR_RETURN(candidate_, outer_.candidate.subject().Edited(of_candidate));
    return absl::OkStatus();
  }

  // NotFound if nothing differs, and OutOfRange if something before the opened nodes does.
  absl::StatusOr<Divergence> Search(const inputs::Feed& feed, std::string_view where) const {
    const Execution original = outer_.original.On(original_);
    const Execution candidate = outer_.candidate.On(candidate_);
    Inquiry inquiry{original, candidate, {feed}, {}, outer_.options};
    for (const Value* output : candidate_.model().graph().outputs())
      inquiry.outputs.push_back(output->name());
    ABSL_ASSIGN_OR_RETURN(Divergence found, FindDivergence(inquiry));
    const auto holds = [&](const Graph* graph) {
      return std::ranges::count(graph->nodes(), found.node, &Node::name) > 0;
    };
    if (std::ranges::none_of(control_.subgraphs(), holds)) return absl::OutOfRangeError(found.node);
    found = LookInside(inquiry, found);
    found.detail =
        fmt::format("in {} of {} {}, {}", where, control_.op_type(), control_.name(), found.detail);
    return found;
  }

 private:
  const Inquiry& outer_;
  const Node& control_;
  Subject original_;
  Subject candidate_;
};

absl::StatusOr<bool> ConditionOf(const Node& choice, const Execution& execution, const inputs::Feed& feed) {
  const std::string& name = choice.input(0)->name();
  ABSL_ASSIGN_OR_RETURN(const Outputs outputs, execution.With(ExposeValues({name})).Run(feed));
  return outputs.at(name).front().ToScalar() != 0;
}

absl::StatusOr<Divergence> SearchBranch(const Inquiry& inquiry, const Node& before, const Node& after) {
  const inputs::Feed& feed = inquiry.feeds.front();
  ABSL_ASSIGN_OR_RETURN(const bool condition, ConditionOf(before, inquiry.original, feed));
  if (ConditionOf(after, inquiry.candidate, feed).value_or(!condition) != condition)
    return absl::NotFoundError("they take different branches");
  Interior interior(inquiry, after);
  ABSL_RETURN_IF_ERROR(
      interior.Open(OpenBranch(before.name(), condition), OpenBranch(after.name(), condition)));
  return interior.Search(feed, condition ? "the then branch" : "the else branch");
}

// Doubles the iteration until it is past the first wrong one, and then bisects.
absl::StatusOr<Divergence> SearchIterations(const Inquiry& inquiry, const Node& before, const Node& after) {
  constexpr int64_t kMostIterations = 1 << 20;
  const std::string counter = after.name() + "#iteration";
  Interior interior(inquiry, after);
  ABSL_RETURN_IF_ERROR(
      interior.Open(OpenIteration(before.name(), counter), OpenIteration(after.name(), counter)));
  inputs::Feed feed = inquiry.feeds.front();
  for (int64_t first = 0, end = kMostIterations; first < end;) {
    const int64_t iteration = std::min(2 * first, std::midpoint(first, end));
    feed.insert_or_assign(counter, Tensor::From<int64_t>(ElementType::kInt64, {}, {iteration}));
    absl::StatusOr<Divergence> found = interior.Search(feed, fmt::format("iteration {}", iteration));
    if (found.ok()) return found;
    absl::IsNotFound(found.status()) ? first = iteration + 1 : end = iteration;
  }
  return absl::NotFoundError("no single iteration differs");
}

}  // namespace

Divergence LookInside(const Inquiry& inquiry, const Divergence& outer) {
  constexpr int kFirstScanWithoutBatch = 9;
  const Node* before = FindNode(inquiry.original, outer.original_node);
  const Node* after = FindNode(inquiry.candidate, outer.node);
  if (before == nullptr || after == nullptr || !before->Is(after->op_type(), after->domain())) return outer;
  if (after->Is("If")) return SearchBranch(inquiry, *before, *after).value_or(outer);
  const auto iterates = [](const Node* node) {
    return node->Is("Loop") || (node->Is("Scan") && node->graph().model().opset() >= kFirstScanWithoutBatch);
  };
  return iterates(before) && iterates(after) ? SearchIterations(inquiry, *before, *after).value_or(outer)
                                             : outer;
}

}  // namespace onnx_fuse::check
