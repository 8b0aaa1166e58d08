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

class SharedTensors {
 public:
  explicit SharedTensors(const Inquiry& inquiry)
      : output_(*std::ranges::find(inquiry.candidate.subject().model().graph().outputs(), inquiry.output,
                                   &Value::name)) {
    for (const Node* node : inquiry.original.subject().model().graph().nodes()) {
      for (const Value* value : node->outputs()) {
        if (value != nullptr && value->constant() == nullptr) original_producers_[value->name()] = node;
      }
    }
    WalkBack(*output_, [&](const Value& value) {
      if (Has(value)) values_.push_back(&value);
      return true;
    });
    std::ranges::stable_sort(values_, {}, [](const Value* value) { return value->producer()->position(); });
  }

  const Value& output() const { return *output_; }
  const std::vector<const Value*>& values() const { return values_; }  // The candidate's, in graph order.
  bool Has(const Value& value) const { return original_producers_.contains(value.name()); }

  absl::StatusOr<Outputs> Run(const Execution& execution, const inputs::Feed& feed) const {
    if (values_.empty()) return absl::NotFoundError("the output is a constant or an input");
    std::vector<std::string> names(values_.size());
    std::ranges::transform(values_, names.begin(), &Value::name);
    return execution.With(ExposeValues(std::move(names))).Run(feed);
  }

  CheckResult::Divergence Blame(const Value& value, std::string fault) const {
    return {value.producer()->name(), analysis::OpLabel(*value.producer()),
            original_producers_.at(value.name())->name(), value.name(), std::move(fault)};
  }

 private:
  const Value* output_;
  absl::flat_hash_map<std::string_view, const Node*> original_producers_;
  std::vector<const Value*> values_;
};

}  // namespace

absl::StatusOr<CheckResult::Divergence> FindDivergence(const Inquiry& inquiry) {
  const SharedTensors shared(inquiry);
  ABSL_ASSIGN_OR_RETURN(const Outputs expected, shared.Run(inquiry.original, inquiry.feed));
  ABSL_ASSIGN_OR_RETURN(const Outputs actual, shared.Run(inquiry.candidate, inquiry.feed));

  // An optimizer may reuse a name for another value, so only differences that last until the output count.
  const Value* first = nullptr;
  std::string fault;
  WalkBack(shared.output(), [&](const Value& value) {
    if (!shared.Has(value)) return true;
    const std::string& name = value.name();
    const Comparison found = Compare(expected.at(name), actual.at(name), inquiry.tolerance(name));
    if (found.fault.empty()) return false;
    if (first == nullptr || value.producer()->position() < first->producer()->position()) {
      first = &value;
      fault = found.fault;
    }
    return true;
  });
  if (first == nullptr)
    return absl::NotFoundError("the models agree once their inner tensors are made outputs");
  return shared.Blame(*first, fault);
}

absl::StatusOr<Stages> CompareStages(const Inquiry& inquiry) {
  const SharedTensors shared(inquiry);
  ABSL_ASSIGN_OR_RETURN(const Outputs expected, shared.Run(inquiry.original, inquiry.feed));
  if (!shared.Has(shared.output()) || shared.output().type().container) {
    return absl::UnimplementedError("the output is not a computed tensor");
  }
  inputs::Feed cuts;
  for (const Value* value : shared.values()) {
    const std::vector<Tensor>& tensors = expected.at(value->name());
    if (!value->type().container && tensors.size() == 1) cuts.emplace(value->name(), tensors[0]);
  }
  ABSL_ASSIGN_OR_RETURN(Outputs actual, inquiry.candidate.With(CutAt(cuts)).Run(inquiry.feed, cuts));

  Stages stages;
  std::vector<std::pair<const Value*, Comparison>> suspects;
  for (const Value* value : shared.values()) {
    const std::string& name = value->name();
    if (!cuts.contains(name)) continue;
    ++stages.count;
    const std::vector<Tensor> computed = std::move(actual.at(ComputedName(name)));
    if (computed == expected.at(name) && name != inquiry.output) continue;
    const Comparison found = Compare(expected.at(name), computed, inquiry.tolerance(name));
    stages.worst_rms = std::max(stages.worst_rms, found.relative_rms);
    if (name == inquiry.output) stages.last = found;
    if (!found.fault.empty()) suspects.emplace_back(value, found);
  }
  if (suspects.empty()) return stages;

  const double rounding = Info(inquiry.tolerance(inquiry.output).grade).rounding;
  ABSL_ASSIGN_OR_RETURN(const Outputs moved,
                        inquiry.original.With(CutAt(cuts))
                            .With(JiggleWeights(rounding))
                            .Run(Jiggle(inquiry.feed, rounding), Jiggle(cuts, rounding)));
  for (const auto& [value, found] : suspects) {
    const std::string& name = value->name();
    const Comparison noise =
        Compare(expected.at(name), moved.at(ComputedName(name)), inquiry.tolerance(name));
    if (IsUnstable(noise))
      return absl::OutOfRangeError("node " + value->producer()->name() + " alone is unstable");
    if (IsWithinNoise(found, noise)) continue;
    stages.first_wrong = shared.Blame(*value, found.fault);
    break;
  }
  return stages;
}

}  // namespace onnx_fuse::check
