#include "src/check/divergence.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "src/analysis/nodes.h"
#include "src/check/edits.h"

namespace onnx_fuse::check {
namespace {

// Visits the computed values that `starts` depend on, and goes no further where `visit` returns false.
void WalkBack(const std::vector<const Value*>& starts, const std::function<bool(const Value&)>& visit) {
  absl::flat_hash_set<const Value*> seen(starts.begin(), starts.end());
  std::vector<const Value*> pending = starts;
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
  explicit SharedTensors(const Inquiry& inquiry) {
    for (const std::string& name : inquiry.outputs)
      outputs_.push_back(
          *std::ranges::find(inquiry.candidate.subject().model().graph().outputs(), name, &Value::name));
    for (const Node* node : inquiry.original.subject().model().graph().nodes()) {
      for (const Value* value : node->outputs()) {
        if (value != nullptr && value->constant() == nullptr) original_producers_[value->name()] = node;
      }
    }
    WalkBack(outputs_, [&](const Value& value) {
      if (Has(value)) values_.push_back(&value);
      return true;
    });
    std::ranges::stable_sort(values_, {}, [](const Value* value) { return value->producer()->position(); });
  }

  const std::vector<const Value*>& outputs() const { return outputs_; }
  const std::vector<const Value*>& values() const { return values_; }  // The candidate's, in graph order.
  bool Has(const Value& value) const { return original_producers_.contains(value.name()); }

  Execution Exposed(const Execution& execution) const {
    std::vector<std::string> names(values_.size());
    std::ranges::transform(values_, names.begin(), &Value::name);
    return execution.With(ExposeValues(std::move(names)));
  }

  CheckResult::Divergence Blame(const Value& value, std::string fault) const {
    return {value.producer()->name(), analysis::OpLabel(*value.producer()),
            original_producers_.at(value.name())->name(), value.name(), std::move(fault)};
  }

 private:
  std::vector<const Value*> outputs_;
  absl::flat_hash_map<std::string_view, const Node*> original_producers_;
  std::vector<const Value*> values_;
};

// About the bytes of the shared tensors.
double SizeOf(const SharedTensors& shared, const Model& model, const inputs::Feed& feed) {
  std::map<std::string, int64_t, std::less<>> sizes;
  for (const Value* input : model.graph().inputs()) {
    const auto tensor = feed.find(input->name());
    for (int axis = 0; tensor != feed.end() && axis < input->rank() && axis < tensor->second.dims().size();
         ++axis)
      sizes[(*input->shape())[axis].ToString()] = tensor->second.dims()[axis];
  }
  const auto size_of = [&](std::string_view name) {
    return sizes.contains(name) ? sizes.find(name)->second : 1;
  };
  double bytes = 0;
  for (const Value* value : shared.values()) {
    if (value->shape())
      bytes += Product(*value->shape()).Evaluate(size_of) * BitWidth(value->element_type()) / 8;
  }
  return bytes;
}

// The original's values of the tensors that mean the same in both models. The outputs are known to agree, so
// a tensor that differs grossly only bears the name of the original's.
absl::StatusOr<inputs::Feed> FindCuts(const Inquiry& inquiry, const SharedTensors& shared, double rounding) {
  constexpr double kMostBytes = 0x1p31;
  const double gross = std::max(1e-3, 30 * rounding);
  const inputs::Feed& feed = inquiry.feeds.front();
  if (SizeOf(shared, inquiry.candidate.subject().model(), feed) > kMostBytes)
    return absl::ResourceExhaustedError("its tensors are too large to compare one by one");
  ABSL_ASSIGN_OR_RETURN(const Outputs expected, shared.Exposed(inquiry.original).Run(feed));
  ABSL_ASSIGN_OR_RETURN(const Outputs actual, shared.Exposed(inquiry.candidate).Run(feed));
  inputs::Feed cuts;
  for (const Value* value : shared.values()) {
    const std::vector<Tensor>& tensors = expected.at(value->name());
    if (value->type().container || tensors.size() != 1 || actual.at(value->name()).size() != 1 ||
        tensors[0].type() != actual.at(value->name())[0].type())
      continue;
    if (std::ranges::count(shared.outputs(), value) > 0 ||
        Compare(tensors, actual.at(value->name()), {}).errors.rms() <= gross)
      cuts.emplace(value->name(), tensors[0]);
  }
  return cuts;
}

// The outputs of fused nodes that these also read themselves.
absl::flat_hash_set<std::string> ReadWithinTheirNode(const Model& model) {
  absl::flat_hash_set<std::string> names;
  for (const Node* node : model.graph().nodes()) {
    const onnx::FunctionProto* body = model.FindFunction(node->domain(), node->op_type());
    for (int i = 0; body != nullptr && i < body->output_size(); ++i) {
      const auto reads = [&](const onnx::NodeProto& step) {
        return std::ranges::count(step.input(), body->output(i)) > 0;
      };
      if (node->output(i) != nullptr && std::ranges::any_of(body->node(), reads))
        names.insert(node->output(i)->name());
    }
  }
  return names;
}

// No cut reaches into a fused node, and a stage of the original must round no less often than the
// candidate's.
Execution CutOriginal(const Inquiry& inquiry, inputs::Feed cuts) {
  std::vector<std::string> uncut;
  for (const std::string& name : ReadWithinTheirNode(inquiry.candidate.subject().model())) {
    if (cuts.erase(name) > 0) uncut.push_back(name);
  }
  std::ranges::sort(uncut);
  const auto names = std::views::keys(cuts);
  return inquiry.original.With(CutAt(cuts), {names.begin(), names.end()})
      .With(ExposeAsComputed(std::move(uncut)));
}

// Compares the stages between these tensors. Adds those that are wrong to `wrong`.
absl::StatusOr<Stages> CompareCutAt(const Inquiry& inquiry, const SharedTensors& shared,
                                    const inputs::Feed& cuts, Referee::Rigor rigor,
                                    std::vector<std::string>& wrong) {
  inputs::Feed feed = inquiry.feeds.front();
  std::vector<std::string> names;
  Runs expected(1);
  for (const auto& [name, tensor] : cuts) {
    feed.insert_or_assign(name, tensor);
    names.push_back(name);
    expected[0][ComputedName(name)] = {tensor};
  }
  const Execution candidate = inquiry.candidate.With(CutAt(cuts), names);
  ABSL_ASSIGN_OR_RETURN(const Runs actual, candidate.RunAll({feed}));
  Referee referee(CutOriginal(inquiry, cuts), candidate, {feed}, expected, inquiry.options);

  Stages stages{.count = static_cast<int>(cuts.size())};
  for (const Value* value : shared.values()) {
    const std::string computed = ComputedName(value->name());
    if (!cuts.contains(value->name()) || actual[0].at(computed) == expected[0].at(computed)) continue;
    Verdict verdict = referee.Judge(computed, actual, rigor);
    if (!verdict.unstable.empty()) {
      if (stages.unstable.empty() || stages.unstable.back().node != value->producer()->name())
        stages.unstable.push_back(shared.Blame(*value, ""));
      continue;
    }
    if (!verdict.wrong.empty()) wrong.push_back(value->name());
    if (stages.first_wrong) continue;
    if (!verdict.wrong.empty()) stages.first_wrong = shared.Blame(*value, verdict.fault);
    stages.KeepIfNearer(std::move(verdict));
  }
  return stages;
}

}  // namespace

absl::StatusOr<CheckResult::Divergence> FindDivergence(const Inquiry& inquiry) {
  const SharedTensors shared(inquiry);
  if (shared.values().empty()) return absl::NotFoundError("the output is a constant or an input");
  ABSL_ASSIGN_OR_RETURN(const Runs expected, shared.Exposed(inquiry.original).RunAll(inquiry.feeds));
  ABSL_ASSIGN_OR_RETURN(const Runs actual, shared.Exposed(inquiry.candidate).RunAll(inquiry.feeds));
  Referee referee(shared.Exposed(inquiry.original), inquiry.candidate, inquiry.feeds, expected,
                  inquiry.options);

  // An optimizer may reuse a name for another value, so only differences that last until the output count.
  const Value* first = nullptr;
  std::string fault;
  WalkBack(shared.outputs(), [&](const Value& value) {
    if (!shared.Has(value)) return true;
    const Verdict verdict = referee.Judge(value.name(), actual, Referee::Rigor::kHasty);
    const Comparison& found = verdict.found.front();
    const bool may_hide_fault =
        !verdict.unstable.empty() || (found.elements < kFewValues && found.errors.peak > 0);
    if (verdict.wrong.empty()) return value.is_output() || may_hide_fault;
    if (first == nullptr || value.producer()->position() < first->producer()->position()) {
      first = &value;
      fault = verdict.fault;
    }
    return true;
  });
  if (first == nullptr) return absl::NotFoundError("no single tensor differs by more than rounding");
  return shared.Blame(*first, fault);
}

std::optional<InnerFault> CompareLastLayers(const Inquiry& inquiry) {
  constexpr size_t kLayers = 3;
  constexpr int64_t kWide = 32;
  const SharedTensors shared(inquiry);
  const auto is_wide = [&](const Value& value) {
    const auto is_long = [](const Dim& dim) { return dim.is_constant() && dim.value() >= kWide; };
    return shared.Has(value) && IsFloat(value.element_type()) && value.shape() &&
           std::ranges::any_of(*value.shape(), is_long) &&
           inquiry.candidate.subject().traits().Of(value.name()).inexact;
  };
  std::vector<std::string> names;
  const Value* earliest = shared.outputs().front();
  while (names.size() < kLayers) {
    const Value* next = nullptr;
    WalkBack({earliest}, [&](const Value& value) {
      if (&value == earliest || !is_wide(value)) return true;
      if (next == nullptr || value.producer()->position() > next->producer()->position()) next = &value;
      return false;
    });
    if (next == nullptr) break;
    earliest = next;
    names.push_back(next->name());
  }
  if (names.size() < 2) return std::nullopt;

  const Execution original = inquiry.original.With(ExposeValues(names));
  const Execution candidate = inquiry.candidate.With(ExposeValues(names));
  const absl::StatusOr<Runs> expected = original.RunAll(inquiry.feeds);
  const absl::StatusOr<Runs> actual = candidate.RunAll(inquiry.feeds);
  if (!expected.ok() || !actual.ok()) return std::nullopt;
  Referee referee(original, candidate, inquiry.feeds, *expected, inquiry.options);
  Verdict verdict;
  for (const std::string& name : names) {
    verdict = referee.Judge(name, *actual, Referee::Rigor::kStrict);
    if (verdict.wrong.empty()) return std::nullopt;
  }
  return InnerFault{earliest->name(), verdict};
}

void Stages::KeepIfNearer(Verdict verdict) {
  if (!verdict.wrong.empty() ||
      verdict.rms.error * nearest.rms.limit >= nearest.rms.error * verdict.rms.limit)
    nearest = std::move(verdict);
}

absl::StatusOr<Stages> CompareStages(const Inquiry& inquiry, double rounding, Referee::Rigor rigor) {
  const SharedTensors shared(inquiry);
  const auto is_computed = [&](const Value* output) {
    return shared.Has(*output) && !output->type().container;
  };
  if (std::isinf(rounding) ? !std::ranges::all_of(shared.outputs(), is_computed) : shared.values().empty())
    return absl::UnimplementedError("the output is not a computed tensor");
  ABSL_ASSIGN_OR_RETURN(inputs::Feed cuts, FindCuts(inquiry, shared, rounding));
  std::vector<std::string> wrong;
  ABSL_ASSIGN_OR_RETURN(Stages first, CompareCutAt(inquiry, shared, cuts, rigor, wrong));

  // A name that an optimizer has reused makes two stages wrong that are right together. A fault stays.
  constexpr int kMerges = 2;
  for (int merge = 0; merge < kMerges; ++merge) {
    std::erase_if(wrong,
                  [&](const std::string& name) { return std::ranges::count(inquiry.outputs, name) > 0; });
    if (wrong.empty()) break;
    for (const std::string& name : std::exchange(wrong, {})) cuts.erase(name);
    absl::StatusOr<Stages> merged = CompareCutAt(inquiry, shared, cuts, rigor, wrong);
    if (!merged.ok()) break;
    if (!merged->first_wrong) return merged;
  }
  return first;
}

}  // namespace onnx_fuse::check
