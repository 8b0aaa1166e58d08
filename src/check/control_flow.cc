#include "src/check/control_flow.h"

#include <algorithm>
#include <cmath>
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

bool GivesAsItIs(const Execution& execution, const std::string& name) {
  return std::ranges::any_of(execution.subject().model().graph().outputs(), [&](const Value* output) {
    return output->name() == name && (output->producer() == nullptr || output->constant() != nullptr);
  });
}

// Both models, opened at a node.
class Interior {
 public:
  Interior(const Inquiry& outer, const Node& control) : outer_(outer), control_(control) {}
  Interior(const Interior&) = delete;

  absl::Status Open(const Edit& of_original, const Edit& of_candidate) {
    ABSL_ASSIGN_OR_RETURN(original_, outer_.original.subject().Edited(of_original));
    ABSL_ASSIGN_OR_RETURN(candidate_, outer_.candidate.subject().Edited(of_candidate));
    original_run_ = outer_.original.On(original_);
    candidate_run_ = outer_.candidate.On(candidate_);
    return absl::OkStatus();
  }

  // Opens the branch that both take, and returns its description.
  absl::StatusOr<std::string> OpenTakenBranch(const Node& before) {
    ABSL_ASSIGN_OR_RETURN(const bool condition, ConditionOf(before, outer_.original));
    if (ConditionOf(control_, outer_.candidate).value_or(!condition) != condition)
      return absl::NotFoundError("they take different branches");
    ABSL_RETURN_IF_ERROR(Open(OpenBranch(before.name(), condition), OpenBranch(control_.name(), condition)));
    return condition ? "the then branch" : "the else branch";
  }

  Inquiry Inquire(const inputs::Feed& feed) const {
    Inquiry inquiry{*original_run_, *candidate_run_, {feed}, {}, outer_.options};
    for (const Value* output : candidate_.model().graph().outputs())
      inquiry.outputs.push_back(output->name());
    return inquiry;
  }

  bool Holds(const Divergence& found) const {
    return std::ranges::any_of(control_.subgraphs(), [&](const Graph* graph) {
      return std::ranges::count(graph->nodes(), found.node, &Node::name) > 0;
    });
  }

  Divergence Locate(Divergence found, std::string_view where) const {
    found.detail =
        fmt::format("in {} of {} {}, {}", where, control_.op_type(), control_.name(), found.detail);
    return found;
  }

  // NotFound if nothing differs, and OutOfRange if something before the opened nodes does.
  absl::StatusOr<Divergence> Search(const inputs::Feed& feed, std::string_view where) const {
    const Inquiry inquiry = Inquire(feed);
    ABSL_ASSIGN_OR_RETURN(const Divergence found, FindDivergence(inquiry));
    if (!Holds(found)) return absl::OutOfRangeError(found.node);
    return Locate(LookInside(inquiry, found), where);
  }

 private:
  absl::StatusOr<bool> ConditionOf(const Node& choice, const Execution& execution) const {
    const std::string& name = choice.input(0)->name();
    ABSL_ASSIGN_OR_RETURN(const Outputs outputs,
                          execution.With(ExposeValues({name})).Run(outer_.feeds.front()));
    return outputs.at(name).front().ToScalar() != 0;
  }

  const Inquiry& outer_;
  const Node& control_;
  Subject original_;
  Subject candidate_;
  std::optional<Execution> original_run_;
  std::optional<Execution> candidate_run_;
};

absl::StatusOr<Divergence> SearchBranch(const Inquiry& inquiry, const Node& before, const Node& after) {
  Interior interior(inquiry, after);
  ABSL_ASSIGN_OR_RETURN(const std::string branch, interior.OpenTakenBranch(before));
  return interior.Search(inquiry.feeds.front(), branch);
}

// Puts the stages within each unstable If in its place.
absl::Status SplitUnstable(const Inquiry& inquiry, Referee::Rigor rigor, Stages& stages) {
  for (const Divergence& unstable : std::exchange(stages.unstable, {})) {
    if (stages.first_wrong) break;
    const Node* before = FindNode(inquiry.original, unstable.original_node);
    const Node* after = FindNode(inquiry.candidate, unstable.node);
    if (before == nullptr || after == nullptr || !before->Is("If") || !after->Is("If"))
      return absl::OutOfRangeError("node " + unstable.node + " alone is unstable");
    Interior interior(inquiry, *after);
    ABSL_ASSIGN_OR_RETURN(const std::string branch, interior.OpenTakenBranch(*before));
    Inquiry within = interior.Inquire(inquiry.feeds.front());
    // The If's own stage has judged the outputs that are constants or inputs.
    std::erase_if(within.outputs, [&](const std::string& name) {
      return GivesAsItIs(within.original, name) || GivesAsItIs(within.candidate, name);
    });
    ABSL_ASSIGN_OR_RETURN(Stages inner, CompareStages(within, INFINITY, rigor));
    std::erase_if(inner.unstable, [&](const Divergence& node) { return !interior.Holds(node); });
    ABSL_RETURN_IF_ERROR(SplitUnstable(within, rigor, inner));
    stages.count += inner.count;
    stages.KeepIfNearer(std::move(inner.nearest));
    if (inner.first_wrong) stages.first_wrong = interior.Locate(*inner.first_wrong, branch);
  }
  return absl::OkStatus();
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

absl::StatusOr<Stages> CompareStagesInBranches(const Inquiry& inquiry, double rounding,
                                               Referee::Rigor rigor) {
  ABSL_ASSIGN_OR_RETURN(Stages stages, CompareStages(inquiry, rounding, rigor));
  ABSL_RETURN_IF_ERROR(SplitUnstable(inquiry, rigor, stages));
  return stages;
}

}  // namespace onnx_fuse::check
