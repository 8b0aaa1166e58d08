#include "passes/simplify/lazy_results.h"

#include <algorithm>
#include <map>
#include <stdexcept>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/duplicates.h"
#include "passes/simplify/evaluate.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

std::string Ends(const Tensor& tensor) {
  const std::string_view bytes = tensor.bytes();
  const size_t width = std::min<size_t>(BitWidth(tensor.type()) / 8, bytes.size());
  std::string ends = absl::StrCat(bytes.substr(0, width), bytes.substr(bytes.size() - width));
  tensor.Evict();
  return ends;
}

// Runs the node now and drops the result, since a failure while saving would be too late. A Transpose, which
// most large folds are, cannot fail and keeps its ends in place.
absl::StatusOr<std::string> TryForEnds(const Node& node, const Evaluation& evaluation, const Value& output) {
  if (node.Is("Transpose") && Permutation(node)) {
    ABSL_RETURN_IF_ERROR(evaluation.Check());
    return Ends(*node.input(0)->constant());
  }
  ABSL_ASSIGN_OR_RETURN(const std::vector<Tensor> results, evaluation.Run());
  if (results[0].type() != output.element_type() || results[0].dims() != StaticDims(*output.shape()))
    return absl::InternalError("its result does not have the inferred type");
  return Ends(results[0]);
}

}  // namespace

absl::Status LazyResults::Fold(Node& node) {
  std::vector<std::pair<Value*, Tensor>> results;
  for (Value* output : node.outputs()) {
    if (output == nullptr || !output->is_used()) continue;
    const Evaluation evaluation({{&node}}, {{output}});
    ABSL_ASSIGN_OR_RETURN(std::string ends, TryForEnds(node, evaluation, *output));
    ends_[output->name()] = std::move(ends);
    const auto produce = [evaluation](const Tensor::Sink& sink) {
      const absl::StatusOr<std::vector<Tensor>> result = evaluation.Run();
      if (!result.ok()) throw std::runtime_error(std::string(result.status().message()));
      result->front().Stream(sink);
    };
    results.emplace_back(output, Tensor::Lazy(output->element_type(), *StaticDims(*output->shape()),
                                              evaluation.inputs(), produce));
  }
  for (auto& [output, tensor] : results) Rewriter::ReplaceWithConstant(output, std::move(tensor));
  return absl::OkStatus();
}

void LazyResults::MergeEqual(const Model& model) {
  if (ends_.empty()) return;
  const auto is_new = [&](const Value* value) { return ends_.contains(value->name()); };
  for (const Graph* graph : model.graphs()) {
    std::map<std::pair<ElementType, std::vector<int64_t>>, std::vector<Value*>> groups;
    for (Value* value : graph->initializers()) {
      if (value->constant() && !value->is_output())
        groups[{value->element_type(), value->constant()->dims()}].push_back(value);
    }
    for (const auto& [type, group] : groups) {
      if (group.size() < 2 || std::ranges::none_of(group, is_new)) continue;
      absl::flat_hash_map<std::string, std::vector<Value*>> by_ends;
      for (Value* value : group)
        by_ends[is_new(value) ? ends_[value->name()] : Ends(*value->constant())].push_back(value);
      for (const auto& [ends, alike] : by_ends) {
        if (alike.size() > 1) MergeEqualWeights(alike);
      }
    }
  }
}

}  // namespace onnx_fuse
