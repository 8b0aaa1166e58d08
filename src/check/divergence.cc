#include "src/check/divergence.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "src/analysis/nodes.h"
#include "src/check/edits.h"

namespace onnx_fuse::check {
namespace {

// Visits the computed values that `start` depends on, and goes no further where `visit` returns false.
void WalkBack(const Value& start, const std::function<bool(const Value&)>& visit) {
  absl::flat_hash_set<const Value*> seen = {&start};
  std::vector<const Value*> pending = {&start};
  while (!pending.empty()) {
    const Value& value = *pending.back();
    pending.pop_back();
    if (value.producer() == nullptr || value.constant() != nullptr || !visit(value)) continue;
    for (const std::vector<Value*>& sources : {value.producer()->inputs(), value.producer()->captures()}) {
      for (const Value* source : sources) {
        if (source != nullptr && seen.insert(source).second) pending.push_back(source);
      }
    }
  }
}

}  // namespace

absl::StatusOr<CheckResult::Divergence> FindDivergence(
    const Execution& original, const Execution& candidate, const inputs::Feed& feed,
    const std::string& output, const std::function<Tolerance(const std::string& tensor)>& tolerance) {
  absl::flat_hash_map<std::string_view, const Node*> original_producers;
  for (const Node* node : original.subject().model().graph().nodes()) {
    for (const Value* value : node->outputs()) {
      if (value != nullptr) original_producers[value->name()] = node;
    }
  }
  const Value& wrong =
      **std::ranges::find(candidate.subject().model().graph().outputs(), output, &Value::name);
  std::vector<std::string> shared;
  WalkBack(wrong, [&](const Value& value) {
    if (original_producers.contains(value.name())) shared.push_back(value.name());
    return true;
  });
  if (shared.empty()) return absl::NotFoundError("the output is a constant or an input");
  ABSL_ASSIGN_OR_RETURN(const Outputs expected, original.With(ExposeValues(shared)).Run(feed));
  ABSL_ASSIGN_OR_RETURN(const Outputs actual, candidate.With(ExposeValues(shared)).Run(feed));

  // An optimizer may reuse a name for another value, so only differences that last until the output count.
  const Value* first = nullptr;
  std::string fault;
  WalkBack(wrong, [&](const Value& value) {
    if (!original_producers.contains(value.name())) return true;
    const Comparison comparison =
        Compare(expected.at(value.name()), actual.at(value.name()), tolerance(value.name()));
    if (comparison.fault.empty()) return false;
    if (first == nullptr || value.producer()->position() < first->producer()->position()) {
      first = &value;
      fault = comparison.fault;
    }
    return true;
  });
  if (first == nullptr)
    return absl::NotFoundError("the models agree once their inner tensors are made outputs");
  return CheckResult::Divergence{first->producer()->name(), analysis::OpLabel(*first->producer()),
                                 original_producers.at(first->name())->name(), first->name(), fault};
}

}  // namespace onnx_fuse::check
