#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/overload.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "src/ir/editor.h"
#include "src/ir/fused_names.h"
#include "src/ir/infer.h"
#include "src/ir/proto.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

constexpr int64_t kFirstIrWithPlainInitializers = 4;
constexpr int64_t kFirstIrWithFunctions = 8;

void WriteProvenance(const Node& node, onnx::NodeProto& proto) {
  if (Editor::Absorbed(node).empty()) return;
  auto& entries = *proto.mutable_metadata_props();
  const auto it = std::ranges::find(entries, kFusedNamesKey, &onnx::StringStringEntryProto::key);
  onnx::StringStringEntryProto& entry = it == entries.end() ? *entries.Add() : *it;
  entry.set_key(kFusedNamesKey);
  entry.set_value(absl::StrJoin(node.origins(), ",", [](std::string* out, const std::string& name) {
    *out += absl::StrReplaceAll(name, {{"\\", "\\\\"}, {",", "\\,"}});
  }));
}

bool IsDeclaredRight(const Value& value) {
  const Type declared = InputType(Editor::Declared(value)->type());
  const auto agree = [](const Dim& a, const Dim& b) {
    return a == b || (!a.is_constant() && !b.is_constant());
  };
  return declared.element == value.element_type() && declared.shape && value.shape() &&
         std::ranges::equal(*declared.shape, *value.shape(), agree);
}

bool IsFused(const Value& value) { return value.producer() && value.producer()->domain() == kFusedDomain; }

// ONNX Runtime overrules a stale declaration by what it infers, but can infer nothing for a fused node. And
// an If allocates its results as its branches declare them.
void Correct(const Value& value, onnx::TypeProto::Tensor& declared) {
  const Node* parent = value.graph().parent();
  const bool needs_proof = IsFused(value) && parent != nullptr && !parent->Is("Loop");
  if (!value.shape()) {
    if (needs_proof && parent->Is("If")) declared.clear_shape();
    return;
  }
  if (!declared.has_shape() && !(IsFused(value) && parent != nullptr)) return;
  if (declared.shape().dim_size() != value.rank() || !declared.has_shape()) {
    if (parent == nullptr && value.uses().empty()) return;
    declared.mutable_shape()->clear_dim();
    for (int i = 0; i < value.rank(); ++i) declared.mutable_shape()->add_dim();
  }
  for (int i = 0; i < value.rank(); ++i) {
    onnx::TensorShapeProto::Dimension& dim = *declared.mutable_shape()->mutable_dim(i);
    const Dim& size = (*value.shape())[i];
    const bool contradicted = size.is_constant() && dim.has_dim_value() && size != dim.dim_value();
    if (contradicted || needs_proof) dim.clear_value();
    if (size.is_constant() && parent != nullptr && (contradicted || IsFused(value)))
      dim.set_dim_value(size.value());
  }
}

// ONNX's inference reads these operands, and cannot if they are external. All others that it reads are short.
bool IsReadByInference(const Use& use) {
  return use.index == 1 ? use.node->Is("Split") || use.node->Is("SplitToSequence")
                        : use.index == 0 && use.node->Is("OneHot");
}

class Exporter {
 public:
  explicit Exporter(TensorTable& table) : table_(table) {}

  void WriteGraph(const Graph& graph, onnx::GraphProto& proto) {
    if (Editor::Extras(graph)) proto = *Editor::Extras(graph);
    for (const Value* input : graph.inputs()) {
      WriteInterface(*input, *proto.add_input());
      if (graph.parent() == nullptr) NoteInputSymbols(*input, *proto.input().rbegin());
    }
    for (const Value* value : graph.initializers()) WriteInitializer(*value, proto);
    for (const Node* node : graph.nodes()) {
      onnx::NodeProto& written = *proto.add_node();
      WriteNode(*node, written);
      WriteProvenance(*node, written);
      for (const Value* output : node->outputs()) {
        if (output != nullptr && !output->is_output()) WriteValueInfo(*output, proto);
      }
    }
    for (const Value* output : graph.outputs()) WriteInterface(*output, *proto.add_output());
  }

  void WriteNode(const Node& node, onnx::NodeProto& proto) {
    if (Editor::Extras(node)) proto = *Editor::Extras(node);
    proto.set_name(node.name());
    proto.set_op_type(node.op_type());
    if (!node.domain().empty()) proto.set_domain(node.domain());
    for (const Value* input : node.inputs()) proto.add_input(input ? input->name() : "");
    for (const Value* output : node.outputs()) proto.add_output(output ? output->name() : "");
    for (const Attribute& attribute : node.attributes()) WriteAttribute(attribute, *proto.add_attribute());
  }

 private:
  void WriteAttribute(const Attribute& attribute, onnx::AttributeProto& proto) {
    using Proto = onnx::AttributeProto;
    proto.set_name(attribute.name);
    const auto write = absl::Overload(
        [&](int64_t value) { return proto.set_i(value), Proto::INT; },
        [&](float value) { return proto.set_f(value), Proto::FLOAT; },
        [&](const std::string& value) { return proto.set_s(value), Proto::STRING; },
        [&](const std::vector<int64_t>& v) {
          return proto.mutable_ints()->Add(v.begin(), v.end()), Proto::INTS;
        },
        [&](const std::vector<float>& v) {
          return proto.mutable_floats()->Add(v.begin(), v.end()), Proto::FLOATS;
        },
        [&](const Tensor& value) { return table_.Write(value, *proto.mutable_t()), Proto::TENSOR; },
        [&](Graph* value) { return WriteGraph(*value, *proto.mutable_g()), Proto::GRAPH; },
        [&](const Attribute::Opaque& value) { return (proto = *value).type(); });
    proto.set_type(std::visit(write, attribute.value));
  }

  void WriteInitializer(const Value& value, onnx::GraphProto& graph) {
    if (Editor::Sparse(value)) {
      (*graph.add_sparse_initializer() = *Editor::Sparse(value)).mutable_values()->set_name(value.name());
      return;
    }
    onnx::TensorProto& tensor = *graph.add_initializer();
    tensor.set_name(value.name());
    table_.Write(value.is_input() ? *value.default_value() : *value.constant(), tensor);
    if (std::ranges::any_of(value.uses(), IsReadByInference)) table_.Embed(tensor);
  }

  // Inputs and outputs stay as they were declared, but for what Correct changes.
  void WriteInterface(const Value& value, onnx::ValueInfoProto& proto) {
    if (Editor::Declared(value)) proto = *Editor::Declared(value);
    if (!Editor::Declared(value) || (IsFused(value) && proto.type().tensor_type().elem_type() == 0)) {
      proto.clear_type();
      TypeToProto(value.type(), [&](const Dim& dim) { return SymbolName(dim); }, *proto.mutable_type());
    } else if (proto.type().has_tensor_type() && (IsFused(value) || value.graph().parent() != nullptr)) {
      Correct(value, *proto.mutable_type()->mutable_tensor_type());
    }
    proto.set_name(value.name());
  }

  void WriteValueInfo(const Value& value, onnx::GraphProto& graph) {
    // A run that changes nothing also keeps the names of sizes, which it may no longer be able to prove
    // equal.
    const bool is_unchanged = value.graph().model().change_count() == 0;
    if (Editor::Declared(value) &&
        (!IsUnderstood(*value.producer()) || (is_unchanged && IsDeclaredRight(value)))) {
      return WriteInterface(value, *graph.add_value_info());
    }
    if (value.element_type() == ElementType::kUnknown && !value.type().container) return;
    onnx::ValueInfoProto& info = *graph.add_value_info();
    info.set_name(value.name());
    // Sizes of one name let ONNX Runtime run fused nodes in place. But where both inputs of a residual Add
    // have them, it makes a SkipLayerNormalization, which runs slower than its parts. So names are added only
    // for fused nodes, and in a fused model only what may be overwritten shares them with other kinds of
    // node.
    const auto& declared = Editor::Declared(value);
    const bool named = IsFused(value) ||
                       (declared && std::ranges::any_of(declared->type().tensor_type().shape().dim(),
                                                        &onnx::TensorShapeProto::Dimension::has_dim_param));
    const auto overwrites = [](const Use& use) {
      return use.index == 0 && use.node->domain() == kFusedDomain;
    };
    const bool apart =
        value.graph().model().opset(kFusedDomain) != 0 && std::ranges::none_of(value.uses(), overwrites);
    const std::string suffix = apart ? "_" + value.producer()->op_type() : "";
    TypeToProto(
        value.type(), [&](const Dim& dim) { return named ? SymbolName(dim) + suffix : ""; },
        *info.mutable_type());
  }

  void NoteInputSymbols(const Value& input, const onnx::ValueInfoProto& proto) {
    for (const auto& dim : proto.type().tensor_type().shape().dim()) taken_.insert(dim.dim_param());
    for (const Dim& dim : input.shape().value_or(Shape())) {
      if (!dim.HasUnknown() && given_.insert(dim.ToString()).second)
        symbols_.try_emplace(dim, dim.ToString());
    }
  }

  // ONNX Runtime shares buffers between values whose dim_params are equal, so each formula has its own name.
  std::string SymbolName(const Dim& dim) {
    auto [it, is_new] = symbols_.try_emplace(dim);
    if (!is_new) return it->second;
    std::string name = dim.HasUnknown() ? "" : dim.ToString();
    while (name.empty() || !taken_.insert(name).second) name = absl::StrCat("size_", ++unnamed_count_);
    return it->second = name;
  }

  TensorTable& table_;
  absl::flat_hash_map<Dim, std::string> symbols_;
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_set<std::string> given_;  // The inputs' names that have gone to a symbol.
  int unnamed_count_ = 0;
};

int64_t NeededIrVersion(const Model& model) {
  const int64_t version = model.header().ir_version();
  if (!model.header().functions().empty()) return std::max(version, kFirstIrWithFunctions);
  if (version >= kFirstIrWithPlainInitializers) return version;
  const bool inner_initializers = std::ranges::any_of(
      model.graphs(), [](const Graph* graph) { return graph->parent() && !graph->initializers().empty(); });
  return inner_initializers ? kFirstIrWithPlainInitializers : version;
}

}  // namespace

onnx::ModelProto Export(const Model& model, TensorTable& table) {
  onnx::ModelProto proto = model.header();
  proto.set_ir_version(NeededIrVersion(model));
  onnx::GraphProto& graph = *proto.mutable_graph();
  Exporter(table).WriteGraph(model.graph(), graph);
  if (proto.ir_version() < kFirstIrWithPlainInitializers) {
    for (const Value* value : model.graph().initializers()) {
      if (value->is_input()) continue;
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(value->name());
      TypeToProto(value->type(), &Dim::ToString, *input.mutable_type());
    }
  }
  return proto;
}

onnx::NodeProto ExportNode(const Node& node, TensorTable& table) {
  onnx::NodeProto proto;
  Exporter(table).WriteNode(node, proto);
  return proto;
}

}  // namespace onnx_fuse
