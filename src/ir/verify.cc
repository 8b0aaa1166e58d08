#include "src/ir/verify.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"

#include "src/ir/editor.h"

namespace onnx_fuse {
namespace {

absl::Status Broken(const Value& value, std::string_view problem) {
  return absl::InternalError(absl::StrCat("the value '", value.name(), "' ", problem));
}

absl::Status VerifyDefinition(const Value& value, const Graph& reader) {
  const Graph* graph = &reader;
  while (graph != &value.graph() && graph->parent() != nullptr) graph = &graph->parent()->graph();
  if (graph != &value.graph()) return Broken(value, "is read outside its graph");
  const bool defined = value.producer() ? !value.producer()->removed()
                                        : value.is_input() || value.constant() || Editor::Sparse(value);
  return defined ? absl::OkStatus() : Broken(value, "is read but no longer defined");
}

absl::Status VerifyGraph(const Graph& graph, absl::flat_hash_set<std::string_view>& names) {
  if (const Node* node = Editor::Sort(graph))
    return absl::InternalError("a cycle runs through " + node->name());
  for (const Node* node : graph.nodes()) {
    for (const Value* input : node->inputs()) {
      if (input != nullptr) {
        ABSL_RETURN_IF_ERROR(VerifyDefinition(*input, graph));
      }
    }
    for (const Value* output : node->outputs()) {
      if (output == nullptr) continue;
      if (!names.insert(output->name()).second) return Broken(*output, "is defined twice");
      const auto is_current = [&](const Use& use) { return use.node->input(use.index) == output; };
      if (!std::ranges::all_of(output->uses(), is_current)) return Broken(*output, "lists a stale use");
    }
    for (const Graph* subgraph : node->subgraphs()) ABSL_RETURN_IF_ERROR(VerifyGraph(*subgraph, names));
  }
  for (const Value* output : graph.outputs()) {
    if (&output->graph() != &graph) return Broken(*output, "is an output of a graph that does not define it");
    ABSL_RETURN_IF_ERROR(VerifyDefinition(*output, graph));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Verify(const Model& model) {
  absl::flat_hash_set<std::string_view> names;
  return VerifyGraph(model.graph(), names);
}

}  // namespace onnx_fuse
