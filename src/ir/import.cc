#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "src/ir/editor.h"
#include "src/ir/infer.h"
#include "src/ir/proto.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

std::optional<Tensor> ConstantNodeValue(const Node& node) {
  if (!node.Is("Constant") || node.output() == nullptr) return std::nullopt;
  if (const auto* tensor = node.Find<Tensor>("value")) return *tensor;
  if (const auto* v = node.Find<int64_t>("value_int")) return Tensor::Ints({*v}).Reshaped({});
  if (const auto* v = node.Find<std::vector<int64_t>>("value_ints")) return Tensor::Ints(*v);
  if (const auto* v = node.Find<float>("value_float"))
    return Tensor::From<float>(ElementType::kFloat32, {}, {*v});
  if (const auto* v = node.Find<std::vector<float>>("value_floats")) {
    return Tensor::From(ElementType::kFloat32, {std::ssize(*v)}, *v);
  }
  if (const auto* v = node.Find<std::string>("value_string")) return Tensor::FromStrings({}, {*v});
  return std::nullopt;
}

std::shared_ptr<const onnx::NodeProto> NodeExtras(const onnx::NodeProto& proto) {
  if (proto.doc_string().empty() && proto.overload().empty() && proto.metadata_props().empty() &&
      proto.device_configurations().empty()) {
    return nullptr;
  }
  auto extras = std::make_shared<onnx::NodeProto>();
  if (!proto.doc_string().empty()) extras->set_doc_string(proto.doc_string());
  if (!proto.overload().empty()) extras->set_overload(proto.overload());
  *extras->mutable_metadata_props() = proto.metadata_props();
  *extras->mutable_device_configurations() = proto.device_configurations();
  return extras;
}

std::shared_ptr<const onnx::GraphProto> GraphExtras(const onnx::GraphProto& proto) {
  auto extras = std::make_shared<onnx::GraphProto>();
  extras->set_name(proto.name().empty() ? "graph" : proto.name());
  if (proto.has_doc_string()) extras->set_doc_string(proto.doc_string());
  *extras->mutable_metadata_props() = proto.metadata_props();
  *extras->mutable_quantization_annotation() = proto.quantization_annotation();
  return extras;
}

// Of the graph's newest input. A declared shape may be stale, but runtimes make a Loop's counter and
// condition to suit it.
Type SubgraphInputType(const Graph& graph, const onnx::TypeProto& declared) {
  Type type = InputType(declared);
  const bool is_vector =
      graph.parent()->Is("Loop") && graph.inputs().size() <= 2 && type.shape && !type.shape->empty();
  type.shape = is_vector ? std::optional(UnknownShape(1)) : std::nullopt;
  return type;
}

class Importer {
 public:
  Importer(Model& model, const TensorTable& table, const Node* call = nullptr)
      : model_(model), table_(table), call_(call) {}

  absl::Status Run(const onnx::GraphProto& proto, Graph& graph) {
    if (call_ == nullptr) ReserveNames(proto);
    return ReadGraph(proto, graph);
  }

 private:
  using Scope = absl::flat_hash_map<std::string_view, Value*>;

  // So that a name made for a duplicate never takes one that comes later in the file.
  void ReserveNames(const onnx::GraphProto& graph) {
    for (const auto& input : graph.input()) Editor::ReserveValueName(model_, input.name());
    for (const auto& tensor : graph.initializer()) Editor::ReserveValueName(model_, tensor.name());
    for (const onnx::NodeProto& node : graph.node()) {
      if (!node.name().empty()) Editor::ReserveNodeName(model_, node.name());
      for (const std::string& output : node.output()) Editor::ReserveValueName(model_, output);
      for (const onnx::AttributeProto& attribute : node.attribute()) {
        if (attribute.has_g()) ReserveNames(attribute.g());
      }
    }
  }

  std::string ValueName(const std::string& name) const {
    return call_ ? Editor::FreshValueName(model_, absl::StrCat(call_->name(), "/", name))
                 : Editor::ClaimValueName(model_, name);
  }

  std::string NodeName(const onnx::NodeProto& proto) const {
    if (call_ != nullptr)
      return Editor::FreshNodeName(model_, absl::StrCat(call_->name(), "/", proto.op_type()));
    return proto.name().empty()
               ? Editor::FreshNodeName(model_, absl::StrCat(proto.op_type(), "_", loaded_count_))
               : Editor::ClaimNodeName(model_, proto.name());
  }

  absl::StatusOr<Value*> Define(Graph& graph, const std::string& name) {
    Value*& value = scopes_.back()[name];
    if (value != nullptr) return Invalid("the value '", name, "' is defined twice");
    return value = &Editor::NewValue(graph, ValueName(name));
  }

  Value* Lookup(std::string_view name) const {
    for (const Scope& scope : std::views::reverse(scopes_)) {
      if (const auto it = scope.find(name); it != scope.end()) return it->second;
    }
    return nullptr;
  }

  absl::Status ReadGraph(const onnx::GraphProto& proto, Graph& graph) {
    int depth = 0;
    for (const Graph* outer = &graph; outer->parent() != nullptr; outer = &outer->parent()->graph()) ++depth;
    if (depth > kMaxGraphDepth) return Invalid("subgraphs are nested more than ", kMaxGraphDepth, " deep");
    scopes_.emplace_back().reserve(proto.node_size());
    Editor::Extras(graph) = GraphExtras(proto);
    ABSL_RETURN_IF_ERROR(ReadInputsAndInitializers(proto, graph));
    // All outputs are defined before any input is looked up, since the nodes may be in any order.
    std::vector<Node*> nodes;
    for (const onnx::NodeProto& node : proto.node()) {
      ABSL_ASSIGN_OR_RETURN(nodes.emplace_back(), DeclareNode(node, graph));
    }
    for (const onnx::ValueInfoProto& info : proto.value_info()) {
      const auto it = scopes_.back().find(info.name());
      if (it == scopes_.back().end() || it->second->producer() == nullptr) continue;
      Editor::Declared(*it->second) = std::make_shared<onnx::ValueInfoProto>(info);
    }
    for (size_t i = 0; i < nodes.size(); ++i) ABSL_RETURN_IF_ERROR(ReadNode(proto.node(i), *nodes[i]));
    ABSL_RETURN_IF_ERROR(ReadOutputs(proto, graph));
    if (const Node* node = Editor::Sort(graph)) {
      return Invalid("the graph has a cycle through node '", node->name(), "'");
    }
    scopes_.pop_back();
    return absl::OkStatus();
  }

  absl::Status ReadInputsAndInitializers(const onnx::GraphProto& proto, Graph& graph) {
    const auto initializer = [&](const std::string& name) -> Value& {
      Value*& value = scopes_.back()[name];
      if (value == nullptr) {
        value = &Editor::NewValue(graph, ValueName(name));
        Editor::AddInitializer(*value);
      }
      return *value;
    };
    for (const onnx::TensorProto& tensor : proto.initializer()) {
      ABSL_ASSIGN_OR_RETURN(Tensor data, table_.Read(tensor));
      Editor::SetData(initializer(tensor.name()), std::move(data));
    }
    for (const onnx::SparseTensorProto& tensor : proto.sparse_initializer()) {
      Value& value = initializer(tensor.values().name());
      Editor::Sparse(value) = Embedded(tensor);
      if (std::ranges::any_of(tensor.dims(), [](int64_t dim) { return dim < 0; })) continue;
      Editor::MutableType(value) = {static_cast<ElementType>(tensor.values().data_type()),
                                    Shape(tensor.dims().begin(), tensor.dims().end())};
    }
    for (const onnx::ValueInfoProto& info : proto.input()) {
      Value* value = scopes_.back().contains(info.name()) ? Lookup(info.name()) : nullptr;
      // Before IR 4 every initializer had to be listed as an input, and none could be overridden.
      if (value != nullptr && value->constant() && model_.header().ir_version() < 4) continue;
      if (value == nullptr || value->is_input()) {
        ABSL_ASSIGN_OR_RETURN(value, Define(graph, info.name()));
      }
      Editor::AddInput(*value);
      Editor::Declared(*value) = std::make_shared<onnx::ValueInfoProto>(info);
      Editor::MutableType(*value) =
          graph.parent() ? SubgraphInputType(graph, info.type()) : InputType(info.type(), &name_counts_);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Node*> DeclareNode(const onnx::NodeProto& proto, Graph& graph) {
    std::string name = NodeName(proto);
    if (proto.op_type().empty()) return Invalid("node '", name, "' has no operator");
    Node& node = Editor::NewNode(graph, std::move(name), proto.op_type(),
                                 proto.domain() == "ai.onnx" ? "" : proto.domain(), loaded_count_);
    if (call_ != nullptr) Editor::Absorbed(node) = {call_};
    Editor::LoadedIndex(node) = call_ ? -1 : loaded_count_;
    ++loaded_count_;
    Editor::Extras(node) = NodeExtras(proto);
    // ONNX Runtime knows its own domain without an import, except within a function.
    if (node.domain() == kMicrosoftDomain) model_.ImportOpset(kMicrosoftDomain, 1);
    for (const std::string& output : proto.output()) {
      Value* value = nullptr;
      if (!output.empty()) {
        ABSL_ASSIGN_OR_RETURN(value, Define(graph, output));
        if (call_ == nullptr) Editor::Origins(*value) = {{node.name(), output}};
      }
      Editor::AppendOutput(node, value);
    }
    return &node;
  }

  absl::Status ReadNode(const onnx::NodeProto& proto, Node& node) {
    for (int i = 0; i < proto.input_size(); ++i) {
      Value* value = proto.input(i).empty() ? nullptr : Lookup(proto.input(i));
      if (value == nullptr && !proto.input(i).empty()) {
        return Invalid("node '", node.name(), "' reads '", proto.input(i), "', which nothing defines");
      }
      Editor::SetInput(node, i, value);
    }
    for (const onnx::AttributeProto& attribute : proto.attribute()) {
      ABSL_RETURN_IF_ERROR(ReadAttribute(attribute, node));
    }
    if (std::optional<Tensor> tensor = ConstantNodeValue(node))
      Editor::SetData(*node.output(), *std::move(tensor));
    return absl::OkStatus();
  }

  absl::Status ReadAttribute(const onnx::AttributeProto& proto, Node& node) {
    auto& value = Editor::Attributes(node).emplace_back(Attribute{proto.name()}).value;
    switch (proto.type()) {
      case onnx::AttributeProto::INT:
        value = proto.i();
        break;
      case onnx::AttributeProto::FLOAT:
        value = proto.f();
        break;
      case onnx::AttributeProto::STRING:
        value = proto.s();
        break;
      case onnx::AttributeProto::INTS:
        value = std::vector<int64_t>(proto.ints().begin(), proto.ints().end());
        break;
      case onnx::AttributeProto::FLOATS:
        value = std::vector<float>(proto.floats().begin(), proto.floats().end());
        break;
      case onnx::AttributeProto::TENSOR: {
        ABSL_ASSIGN_OR_RETURN(value, table_.Read(proto.t()));
        break;
      }
      case onnx::AttributeProto::GRAPH:
        value = &Editor::NewSubgraph(node);
        return ReadGraph(proto.g(), *std::get<Graph*>(value));
      case onnx::AttributeProto::UNDEFINED:
        return Invalid("attribute '", proto.name(), "' of node '", node.name(), "' has no type");
      case onnx::AttributeProto::GRAPHS:
        return Invalid("attribute '", proto.name(), "' of node '", node.name(),
                       "' is a list of graphs, which is not supported");
      default:
        value = Embedded(proto);
    }
    return absl::OkStatus();
  }

  absl::Status ReadOutputs(const onnx::GraphProto& proto, Graph& graph) {
    std::vector<Value*> outputs;
    for (const onnx::ValueInfoProto& info : proto.output()) {
      Value* value = Lookup(info.name());
      if (value == nullptr) return Invalid("nothing defines the output '", info.name(), "'");
      if (&value->graph() != &graph) {
        Node& copy =
            Editor::NewNode(graph, Editor::FreshNodeName(model_, "Identity"), "Identity", "", loaded_count_);
        Editor::SetInput(copy, 0, value);
        value = &Editor::NewValue(graph, Editor::FreshValueName(model_, info.name()));
        Editor::AppendOutput(copy, value);
      }
      if (!value->is_input()) Editor::Declared(*value) = std::make_shared<onnx::ValueInfoProto>(info);
      outputs.push_back(value);
    }
    Editor::SetOutputs(graph, std::move(outputs));
    return absl::OkStatus();
  }

  template <typename Message>
  std::shared_ptr<const Message> Embedded(const Message& message) const {
    auto copy = std::make_shared<Message>(message);
    ForEachTensor(*copy, [&](onnx::TensorProto& tensor) { table_.Embed(tensor); });
    return copy;
  }

  Model& model_;
  const TensorTable& table_;
  const Node* call_;
  std::vector<Scope> scopes_;
  std::map<std::string, int> name_counts_;
  int loaded_count_ = 0;
};

onnx::GraphProto BodyOf(const onnx::FunctionProto& function) {
  onnx::GraphProto graph;
  *graph.mutable_node() = function.node();
  for (const std::string& name : function.input()) graph.add_input()->set_name(name);
  for (const std::string& name : function.output()) graph.add_output()->set_name(name);
  return graph;
}

// Of several imports of one domain, ONNX Runtime heeds the last.
void CopyImports(const onnx::ModelProto& from, onnx::ModelProto& to) {
  const auto domain = [](const onnx::OperatorSetIdProto& opset) {
    return opset.domain() == "ai.onnx" ? std::string_view() : opset.domain();
  };
  absl::flat_hash_map<std::string_view, onnx::OperatorSetIdProto*> known;
  for (const onnx::OperatorSetIdProto& opset : from.opset_import()) {
    onnx::OperatorSetIdProto*& copy = known[domain(opset)];
    if (copy == nullptr) copy = to.add_opset_import();
    *copy = opset;
  }
}

void CopyHeader(const onnx::ModelProto& from, onnx::ModelProto& to) {
  to.set_ir_version(from.ir_version());
  CopyImports(from, to);
  if (from.has_producer_name()) to.set_producer_name(from.producer_name());
  if (from.has_producer_version()) to.set_producer_version(from.producer_version());
  if (from.has_domain()) to.set_domain(from.domain());
  if (from.has_model_version()) to.set_model_version(from.model_version());
  if (from.has_doc_string()) to.set_doc_string(from.doc_string());
  *to.mutable_metadata_props() = from.metadata_props();
  *to.mutable_functions() = from.functions();
  *to.mutable_configuration() = from.configuration();
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> Import(const onnx::ModelProto& proto, const TensorTable& table) {
  if (!proto.training_info().empty()) return Invalid("it holds training_info; export it for inference");
  auto model = std::make_unique<Model>();
  CopyHeader(proto, Editor::Header(*model));
  ForEachTensor(Editor::Header(*model), [&](onnx::TensorProto& tensor) { table.Embed(tensor); });
  ABSL_RETURN_IF_ERROR(Importer(*model, table).Run(proto.graph(), model->graph()));
  UnifyInputSizes(*model);
  InferGraph(model->graph());
  return model;
}

absl::StatusOr<Graph*> ImportCall(const onnx::FunctionProto& function, const TensorTable& table, Node& call) {
  onnx::GraphProto proto = BodyOf(function);
  proto.mutable_output()->DeleteSubrange(std::ssize(call.outputs()),
                                         proto.output_size() - std::ssize(call.outputs()));
  Graph& graph = Editor::NewSubgraph(call);
  ABSL_RETURN_IF_ERROR(Importer(call.graph().model(), table, &call).Run(proto, graph));
  return &graph;
}

absl::StatusOr<std::unique_ptr<Model>> ImportBody(const onnx::FunctionProto& function) {
  const onnx::GraphProto graph = BodyOf(function);
  for (const onnx::NodeProto& node : graph.node()) {
    if (std::ranges::any_of(node.attribute(), &onnx::AttributeProto::has_ref_attr_name)) {
      return Invalid("the body of '", function.name(), "' depends on its attributes");
    }
  }
  auto model = std::make_unique<Model>();
  Editor::Header(*model).set_ir_version(onnx::IR_VERSION);
  *Editor::Header(*model).mutable_opset_import() = function.opset_import();
  const TensorTable table;
  ABSL_RETURN_IF_ERROR(Importer(*model, table).Run(graph, model->graph()));
  return model;
}

}  // namespace onnx_fuse
