#include "src/ir/editor.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "src/ir/model_state.h"
#include "src/ir/type.h"

namespace onnx_fuse {

void Editor::Initialize(Model& model) { model.state_->graphs.emplace_back().model_ = &model; }
onnx::ModelProto& Editor::Header(Model& model) { return model.state_->header; }
void Editor::CountChange(Model& model) { ++model.state_->change_count; }

std::string Editor::FreshValueName(Model& model, std::string_view hint) {
  return model.state_->value_names.Fresh(hint);
}
std::string Editor::FreshNodeName(Model& model, std::string_view hint) {
  return model.state_->node_names.Fresh(hint);
}
void Editor::ReserveValueName(Model& model, const std::string& name) {
  model.state_->value_names.Reserve(name);
}
void Editor::ReserveNodeName(Model& model, const std::string& name) {
  model.state_->node_names.Reserve(name);
}
std::string Editor::ClaimValueName(Model& model, const std::string& name) {
  return model.state_->value_names.Claim(name);
}
std::string Editor::ClaimNodeName(Model& model, const std::string& name) {
  return model.state_->node_names.Claim(name);
}

void Editor::SwapNames(Value& a, Value& b) {
  std::swap(a.name_, b.name_);
  std::swap(a.declared_, b.declared_);
}

// A change within a subgraph can change what its parent captures, and so the order of the outer graphs.
void Editor::Touch(const Graph& graph) {
  for (const Graph* g = &graph; g != nullptr; g = g->parent_ ? g->parent_->graph_ : nullptr)
    g->sorted_ = false;
}

Graph& Editor::NewSubgraph(Node& parent) {
  Graph& graph = parent.graph_->model_->state_->graphs.emplace_back();
  graph.model_ = parent.graph_->model_;
  graph.parent_ = &parent;
  return graph;
}

Value& Editor::NewValue(Graph& graph, std::string name) {
  Value& value = graph.model_->state_->values.emplace_back();
  value.name_ = std::move(name);
  value.graph_ = &graph;
  return value;
}

Node& Editor::NewNode(Graph& graph, std::string name, std::string op_type, std::string domain, int position) {
  Node& node = graph.model_->state_->nodes.emplace_back();
  node.name_ = std::move(name);
  node.op_type_ = std::move(op_type);
  node.domain_ = std::move(domain);
  node.graph_ = &graph;
  node.position_ = position;
  graph.nodes_.push_back(&node);
  ++graph.model_->state_->node_count;
  Touch(graph);
  return node;
}

void Editor::AddInput(Value& value) {
  value.is_input_ = true;
  value.graph_->inputs_.push_back(&value);
}

void Editor::AddInitializer(Value& value) { value.graph_->initializers_.push_back(&value); }

void Editor::AppendOutput(Node& node, Value* value) {
  if (value != nullptr) {
    value->producer_ = &node;
    value->index_ = static_cast<int>(node.outputs_.size());
  }
  node.outputs_.push_back(value);
}

void Editor::SetInput(Node& node, size_t index, Value* value) {
  if (index >= node.inputs_.size()) {
    node.inputs_.resize(index + 1);
    node.use_slots_.resize(index + 1);
  }
  if (Value* old = node.inputs_[index]) {
    const Use moved = old->uses_.back();
    old->uses_[node.use_slots_[index]] = moved;
    moved.node->use_slots_[moved.index] = node.use_slots_[index];
    old->uses_.pop_back();
    if (old->graph_ != node.graph_) --old->captured_count_;
  }
  node.inputs_[index] = value;
  if (value != nullptr) {
    node.use_slots_[index] = static_cast<int>(value->uses_.size());
    value->uses_.push_back({&node, static_cast<int>(index)});
    if (value->graph_ != node.graph_) ++value->captured_count_;
  }
  Touch(*node.graph_);
}

void Editor::SetOutputs(Graph& graph, std::vector<Value*> outputs) {
  for (Value* value : graph.outputs_) --value->output_count_;
  graph.outputs_ = std::move(outputs);
  for (Value* value : graph.outputs_) ++value->output_count_;
}

void Editor::ReplaceOutput(Value& from, Value& to) {
  std::ranges::replace(from.graph_->outputs_, &from, &to);
  to.output_count_ += std::exchange(from.output_count_, 0);
}

void Editor::SetData(Value& value, Tensor tensor) {
  if (!value.is_input_) value.type_ = TypeOf(tensor);
  value.data_ = std::move(tensor);
}

void Editor::DropUnusedInitializers(Graph& graph) {
  std::erase_if(graph.initializers_, [](Value* value) {
    if (value->is_used() || value->is_input_) return false;
    value->data_.reset();
    return true;
  });
}

std::vector<Value*> Editor::Remove(Node& node) {
  std::vector<Value*> read;
  for (std::vector<Node*> pending = {&node}; !pending.empty();) {
    Node& next = *pending.back();
    pending.pop_back();
    if (std::exchange(next.removed_, true)) continue;
    --next.graph_->model_->state_->node_count;
    Touch(*next.graph_);
    for (size_t i = 0; i < next.inputs_.size(); ++i) {
      if (next.inputs_[i] != nullptr) read.push_back(next.inputs_[i]);
      SetInput(next, i, nullptr);
    }
    for (Graph* subgraph : next.subgraphs()) {
      pending.insert(pending.end(), subgraph->nodes_.begin(), subgraph->nodes_.end());
    }
  }
  return read;
}

void Editor::MoveContents(Graph& from, Graph& to, int position) {
  const std::vector<Node*> nodes = from.nodes();
  // Whether a use is a capture depends on the graphs of both ends, so uses are unlinked for the move.
  std::vector<std::vector<Value*>> inputs;
  for (Node* node : nodes) {
    inputs.push_back(node->inputs_);
    for (size_t i = 0; i < node->inputs_.size(); ++i) SetInput(*node, i, nullptr);
  }
  for (Value* value : std::exchange(from.initializers_, {})) {
    value->graph_ = &to;
    to.initializers_.push_back(value);
  }
  for (size_t n = 0; n < nodes.size(); ++n) {
    Node& node = *nodes[n];
    node.graph_ = &to;
    node.position_ = position;
    to.nodes_.push_back(&node);
    for (Value* output : node.outputs_) {
      if (output != nullptr) output->graph_ = &to;
    }
    for (size_t i = 0; i < inputs[n].size(); ++i) SetInput(node, i, inputs[n][i]);
  }
  from.nodes_.clear();
  Touch(to);
}

// Depth first from each node in its present order, so that a sorted graph stays as it is.
Node* Editor::Sort(const Graph& graph) {
  if (graph.sorted_) return nullptr;
  std::vector<Node*>& nodes = graph.nodes_;
  std::erase_if(nodes, [](const Node* node) { return node->removed_; });
  std::ranges::stable_sort(nodes, {}, &Node::position_);
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i]->position_ = static_cast<int>(i);

  enum State : char { kNew, kOpen, kDone };
  std::vector<State> states(nodes.size(), kNew);
  std::vector<Node*> sorted;
  sorted.reserve(nodes.size());
  for (std::vector<Node*> stack(nodes.rbegin(), nodes.rend()); !stack.empty();) {
    Node* node = stack.back();
    State& state = states[node->position_];
    if (state != kNew) {
      if (std::exchange(state, kDone) == kOpen) sorted.push_back(node);
      stack.pop_back();
      continue;
    }
    state = kOpen;
    const std::vector<Value*> captures = node->captures();
    for (const std::vector<Value*>* values : {&captures, &std::as_const(node->inputs_)}) {
      for (const Value* value : std::views::reverse(*values)) {
        Node* producer = value != nullptr && value->graph_ == &graph ? value->producer_ : nullptr;
        if (producer == nullptr || producer->removed_) continue;
        if (states[producer->position_] == kOpen) return producer;
        if (states[producer->position_] == kNew) stack.push_back(producer);
      }
    }
  }
  nodes = std::move(sorted);
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i]->position_ = static_cast<int>(i);
  graph.sorted_ = true;
  return nullptr;
}

}  // namespace onnx_fuse
