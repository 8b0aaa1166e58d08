#include "onnx_fuse/rewriter.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

#include "absl/strings/str_cat.h"
#include "src/ir/editor.h"
#include "src/ir/infer.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

// Names come from a loaded node, so that they do not grow with each rewrite of a rewrite.
std::string_view BaseName(const Node& node) {
  const bool derived = Editor::LoadedIndex(node) < 0 && !Editor::Absorbed(node).empty();
  const std::string_view name = node.name();
  return derived ? name.substr(0, name.rfind('/')) : name;
}

// Removes `node` if it is unused, and so on upwards. `heir` stands for the removed nodes.
void Sweep(Node* node, Node* heir) {
  for (std::vector<Node*> pending = {node}; !pending.empty();) {
    Node* next = pending.back();
    pending.pop_back();
    if (next == nullptr || next->removed() || next->outputs().empty()) continue;
    if (std::ranges::any_of(next->outputs(), [](const Value* value) { return value && value->is_used(); })) {
      continue;
    }
    for (const Value* input : Editor::Remove(*next)) pending.push_back(input->producer());
    if (heir != nullptr) Editor::Absorbed(*heir).push_back(next);
    Editor::CountChange(next->graph().model());
  }
}

// Both types describe one value. Its readers' shapes are written in the symbols of `known`, so those win.
void Refine(Type& type, const Type& known) {
  if (type.element == ElementType::kUnknown) type.element = known.element;
  if (!type.container) type.container = known.container;
  if (!type.contents) type.contents = known.contents;
  if (!type.shape) type.shape = known.shape;
  if (!known.shape || known.shape->size() != type.shape->size()) return;
  for (size_t i = 0; i < known.shape->size(); ++i) {
    if (!(*type.shape)[i].is_constant()) (*type.shape)[i] = (*known.shape)[i];
  }
}

void MoveOrigins(Value& from, Value& to) {
  std::vector<Origin> moved = std::exchange(Editor::Origins(from), {});
  std::vector<Origin>& origins = Editor::Origins(to);
  if (origins.size() < moved.size()) origins.swap(moved);
  std::ranges::move(moved, std::back_inserter(origins));
}

// Whether `to` may become an output of `graph`, under that output's name.
bool CanBeOutput(const Value& to, const Graph& graph) {
  if (&to.graph() != &graph || to.is_output()) return false;
  return to.producer() != nullptr || (to.constant() != nullptr && graph.parent() == nullptr);
}

}  // namespace

Rewriter::Rewriter(std::span<Node* const> sources)
    : sources_(sources.begin(), sources.end()),
      last_(*std::ranges::max_element(sources, {}, &Node::position)) {}

Rewriter::Rewriter(Node& source) : sources_{&source}, last_(&source) {}

Node& Rewriter::Add(NodeSpec spec) {
  Graph& graph = last_->graph();
  Model& model = graph.model();
  if (spec.name.empty()) spec.name = absl::StrCat(BaseName(*last_), "/", spec.op_type);
  Node& node = Editor::NewNode(graph, Editor::FreshNodeName(model, spec.name), std::move(spec.op_type),
                               std::move(spec.domain), last_->position());
  Editor::Attributes(node) = std::move(spec.attributes);
  Editor::Absorbed(node).assign(sources_.begin(), sources_.end());
  for (size_t i = 0; i < spec.inputs.size(); ++i) Editor::SetInput(node, i, spec.inputs[i]);
  for (int i = 0; i < spec.outputs; ++i) {
    std::string name = Editor::FreshValueName(model, absl::StrCat(node.name(), "_output_", i));
    Editor::AppendOutput(node, &Editor::NewValue(graph, std::move(name)));
  }
  InferNode(node);
  Editor::CountChange(model);
  return node;
}

Value* Rewriter::Op(std::string op_type, std::vector<Value*> inputs, std::vector<Attribute> attributes) {
  return Add({std::move(op_type), "", std::move(inputs), std::move(attributes)}).output();
}

Value* Rewriter::Constant(Tensor tensor, std::string_view name_hint) {
  Graph& graph = last_->graph();
  const std::string hint =
      name_hint.empty() ? absl::StrCat(BaseName(*last_), "/constant") : std::string(name_hint);
  Value& value = Editor::NewValue(graph, Editor::FreshValueName(graph.model(), hint));
  Editor::SetData(value, std::move(tensor));
  Editor::AddInitializer(value);
  return &value;
}

bool Rewriter::Replace(Value* from, Value* to) {
  if (from == to) return false;
  Graph& graph = from->graph();
  Node* producer = from->producer();
  bool changed = false;
  // Backwards, since unlinking a use moves the last one into its place.
  for (size_t i = from->uses().size(); i-- > 0;) {
    const Use use = from->uses()[i];
    if (use.node == to->producer()) continue;
    Editor::SetInput(*use.node, use.index, to);
    changed = true;
  }
  if (from->is_output() && !CanBeOutput(*to, graph)) {
    if (producer == nullptr || (producer->Is("Identity") && producer->input(0) == to) ||
        !HasIdentity(*from)) {
      if (changed) Editor::CountChange(graph.model());
      return changed;
    }
    to = Rewriter(*producer).Op("Identity", {to});
  }
  const bool is_new = to->origins().empty() && !to->is_input() && !to->is_output() &&
                      &to->graph() == &graph && to->producer() != nullptr;
  if (is_new) Refine(Editor::MutableType(*to), from->type());
  if (producer != nullptr && (is_new || from->is_output())) Editor::SwapNames(*from, *to);
  if (producer != nullptr && from->is_output()) {
    Editor::ReplaceOutput(*from, *to);
    changed = true;
  }
  MoveOrigins(*from, *to);
  if (changed) Editor::CountChange(graph.model());
  Sweep(producer, to->producer());
  return changed;
}

void Rewriter::Replace(Node& from, Node& to) {
  for (Value* output : from.outputs()) {
    if (output != nullptr && to.output(output->index()) != nullptr)
      Replace(output, to.output(output->index()));
  }
}

void Rewriter::ReplaceWithConstant(Value* from, Tensor tensor) {
  Value* constant = Rewriter(*from->producer()).Constant(std::move(tensor), from->name());
  if (!from->is_output()) Editor::SwapNames(*from, *constant);
  Replace(from, constant);
}

void Rewriter::DropUnusedInitializers(Graph& graph) { Editor::DropUnusedInitializers(graph); }

void Rewriter::SetInput(Node& node, size_t index, Value* value) {
  Value* old = node.input(index);
  if (old == value) return;
  Editor::SetInput(node, index, value);
  Editor::CountChange(node.graph().model());
  if (old != nullptr) Sweep(old->producer(), &node);
}

void Rewriter::SetAttribute(Node& node, Attribute attribute) {
  std::vector<Attribute>& attributes = Editor::Attributes(node);
  std::erase_if(attributes, [&](const Attribute& other) { return other.name == attribute.name; });
  attributes.push_back(std::move(attribute));
  Editor::CountChange(node.graph().model());
}

void Rewriter::SetType(Value& value, Type type) { Editor::MutableType(value) = std::move(type); }

void Rewriter::RemoveIfUnused(Node& node) { Sweep(&node, nullptr); }

void Rewriter::Inline(Node& node, Graph& subgraph, const std::vector<Value*>& arguments) {
  std::vector<Value*> results = subgraph.outputs();
  Editor::MoveContents(subgraph, node.graph(), node.position());
  Editor::SetOutputs(subgraph, {});
  for (size_t i = 0; i < arguments.size(); ++i) {
    Value* input = subgraph.inputs()[i];
    for (const Use& use : std::vector(input->uses())) Editor::SetInput(*use.node, use.index, arguments[i]);
    std::ranges::replace(results, input, arguments[i]);
  }
  std::vector<Node*> producers = {&node};
  for (size_t i = 0; i < results.size(); ++i) {
    // An index that wraps around is past the end, and gives null.
    Value* output = node.output(i + node.outputs().size() - results.size());
    if (results[i] == nullptr)
      throw std::invalid_argument("node '" + node.name() + "' returns an omitted input");
    if (output != nullptr) Replace(output, results[i]);
    producers.push_back(results[i]->producer());
  }
  for (Node* producer : producers) Sweep(producer, nullptr);
}

}  // namespace onnx_fuse
