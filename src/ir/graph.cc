#include "onnx_fuse/graph.h"

#include <algorithm>
#include <stdexcept>

#include "absl/container/flat_hash_set.h"
#include "src/ir/editor.h"
#include "src/ir/model_state.h"

namespace onnx_fuse {
namespace {

void Walk(const Graph& graph, const std::function<void(Node&)>& visit) {
  for (Node* node : graph.nodes()) {
    for (Graph* subgraph : node->subgraphs()) {
      if (!node->removed()) Walk(*subgraph, visit);
    }
    if (!node->removed()) visit(*node);
  }
}

}  // namespace

int64_t Node::Int(std::string_view name, int64_t fallback) const {
  const auto* value = Find<int64_t>(name);
  return value ? *value : fallback;
}

float Node::Float(std::string_view name, float fallback) const {
  const auto* value = Find<float>(name);
  return value ? *value : fallback;
}

std::string Node::String(std::string_view name, std::string_view fallback) const {
  const auto* value = Find<std::string>(name);
  return value ? *value : std::string(fallback);
}

std::optional<std::vector<int64_t>> Node::Ints(std::string_view name, size_t index) const {
  if (const auto* values = Find<std::vector<int64_t>>(name)) return *values;
  const Value* value = input(index);
  if (value == nullptr) return std::vector<int64_t>();
  if (value->type().contents) return StaticDims(*value->type().contents);
  return value->constant() ? value->constant()->ToInts() : std::nullopt;
}

std::vector<Graph*> Node::subgraphs() const {
  std::vector<Graph*> graphs;
  for (const Attribute& attribute : attributes_) {
    if (Graph* const* graph = std::get_if<Graph*>(&attribute.value)) graphs.push_back(*graph);
  }
  return graphs;
}

std::vector<Value*> Node::captures() const {
  std::vector<Value*> captures;
  std::vector<Graph*> graphs = subgraphs();
  if (graphs.empty()) return captures;
  absl::flat_hash_set<const void*> seen;  // The inner graphs so far, and the values already listed.
  for (size_t i = 0; i < graphs.size(); ++i) {
    seen.insert(graphs[i]);
    for (const Node* node : Editor::Nodes(*graphs[i])) {
      if (node->removed_) continue;
      for (Value* input : node->inputs_) {
        if (input && !seen.contains(&input->graph()) && seen.insert(input).second) captures.push_back(input);
      }
      std::ranges::copy(node->subgraphs(), std::back_inserter(graphs));
    }
  }
  return captures;
}

std::vector<std::string> Node::origins() const {
  if (absorbed_.empty() && loaded_index_ >= 0) return {name_};
  std::vector<const Node*> nodes = {this};
  absl::flat_hash_set<const Node*> seen = {this};
  for (size_t i = 0; i < nodes.size(); ++i) {
    for (const Node* node : nodes[i]->absorbed_) {
      if (seen.insert(node).second) nodes.push_back(node);
    }
  }
  std::ranges::stable_sort(nodes, {}, &Node::loaded_index_);
  std::vector<std::string> names;
  for (const Node* node : nodes) {
    if (node->loaded_index_ >= 0) names.push_back(node->name_);
  }
  return names;
}

std::vector<Value*> Graph::initializers() const {
  std::vector<Value*> values;
  std::ranges::copy_if(initializers_, std::back_inserter(values),
                       [](const Value* value) { return value->is_used() || value->is_input(); });
  return values;
}

std::vector<Node*> Graph::nodes() const {
  if (const Node* node = Editor::Sort(*this))
    throw std::logic_error("a rewrite made a cycle at " + node->name());
  return nodes_;
}

Model::Model() : state_(std::make_unique<State>()) { Editor::Initialize(*this); }
Model::~Model() = default;

Graph& Model::graph() const { return state_->graphs.front(); }

std::vector<Graph*> Model::graphs() const {
  std::vector<Graph*> graphs = {&graph()};
  for (size_t i = 0; i < graphs.size() && state_->graphs.size() > 1; ++i) {
    for (const Node* node : graphs[i]->nodes())
      std::ranges::copy(node->subgraphs(), std::back_inserter(graphs));
  }
  return graphs;
}

void Model::ForEachNode(const std::function<void(Node&)>& visit) const { Walk(graph(), visit); }
int64_t Model::CountNodes() const { return state_->node_count; }
int64_t Model::change_count() const { return state_->change_count; }
const onnx::ModelProto& Model::header() const { return state_->header; }

int Model::opset(std::string_view domain) const {
  for (const onnx::OperatorSetIdProto& opset : state_->header.opset_import()) {
    if (opset.domain() == domain || (domain.empty() && opset.domain() == "ai.onnx")) {
      return static_cast<int>(opset.version());
    }
  }
  return 0;
}

void Model::ImportOpset(std::string_view domain, int version) {
  if (opset(domain) != 0) return;
  onnx::OperatorSetIdProto& opset = *state_->header.add_opset_import();
  opset.set_domain(domain);
  opset.set_version(version);
}

const onnx::FunctionProto* Model::FindFunction(std::string_view domain, std::string_view name) const {
  for (const onnx::FunctionProto& function : state_->header.functions()) {
    if (function.name() == name && function.domain() == domain) return &function;
  }
  return nullptr;
}

void Model::AddFunction(onnx::FunctionProto function) {
  ImportOpset(function.domain(), 1);
  *state_->header.add_functions() = std::move(function);
}

}  // namespace onnx_fuse
