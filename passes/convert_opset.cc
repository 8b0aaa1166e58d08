#include <algorithm>
#include <exception>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx/version_converter/convert.h"
#include "onnx_fuse/rewriter.h"
#include "passes/opset_changes.h"
#include "passes/prepare.h"
#include "passes/simplify/functions.h"
#include "src/ir/editor.h"
#include "src/ir/infer.h"
#include "src/ir/proto.h"

namespace onnx_fuse {
namespace {

// The converted model is imported anew, so provenance is carried over by name.
void CopyProvenance(const Model& from, Model& to) {
  absl::flat_hash_map<std::string_view, const Value*> values;
  from.ForEachNode([&](const Node& node) {
    for (const Value* output : node.outputs()) {
      if (output != nullptr) values[output->name()] = output;
    }
  });
  to.ForEachNode([&](Node& node) {
    const Node* source = nullptr;
    for (Value* output : node.outputs()) {
      if (output == nullptr) continue;
      const auto it = values.find(output->name());
      Editor::Origins(*output) = it == values.end() ? std::vector<Origin>() : it->second->origins();
      if (it != values.end()) source = it->second->producer();
    }
    if (source && source->origins() == std::vector{node.name()}) return;
    const int index = std::exchange(Editor::LoadedIndex(node), -1);
    for (std::string& name : source ? source->origins() : std::vector<std::string>()) {
      Node& original = Editor::NewNode(node.graph(), std::move(name), "", "", 0);
      Editor::LoadedIndex(original) = index;
      Editor::Remove(original);
      Editor::Absorbed(node).push_back(&original);
    }
  });
}

absl::Status ForEachNode(const Model& model, const std::function<absl::Status(Node&)>& visit) {
  absl::Status status;
  model.ForEachNode([&](Node& node) { status.Update(visit(node)); });
  return status;
}

// The converter passes the nodes of other domains through.
constexpr std::string_view kHiddenDomain = "onnx_fuse.hidden";

void ForEachNode(onnx::GraphProto& graph, const std::function<void(onnx::NodeProto&)>& visit) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    visit(node);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) ForEachNode(*attribute.mutable_g(), visit);
    }
  }
}

absl::StatusOr<std::unique_ptr<Model>> RunConverter(const Model& model, OpsetChange change) {
  absl::flat_hash_set<std::string_view> hidden;
  model.ForEachNode([&](const Node& node) {
    if (IsConvertedHere(node, change)) hidden.insert(node.name());
  });
  TensorTable table;
  onnx::ModelProto proto = Export(model, table);
  ForEachNode(*proto.mutable_graph(), [&](onnx::NodeProto& node) {
    if (hidden.contains(node.name())) node.set_domain(kHiddenDomain);
  });
  onnx::OperatorSetIdProto& import = *proto.add_opset_import();
  import.set_domain(kHiddenDomain);
  import.set_version(1);
  onnx::ModelProto converted = onnx::version_conversion::ConvertVersion(proto, change.to);
  // Only its nodes and weights are taken: it drops metadata, and rewrites declarations.
  proto.mutable_graph()->mutable_node()->Swap(converted.mutable_graph()->mutable_node());
  proto.mutable_graph()->mutable_initializer()->Swap(converted.mutable_graph()->mutable_initializer());
  proto.mutable_opset_import()->RemoveLast();
  for (onnx::OperatorSetIdProto& opset : *proto.mutable_opset_import()) {
    if (opset.domain().empty() || opset.domain() == "ai.onnx") opset.set_version(change.to);
  }
  ForEachNode(*proto.mutable_graph(), [](onnx::NodeProto& node) {
    if (node.domain() == kHiddenDomain) node.clear_domain();
  });
  return Import(proto, table);
}

absl::StatusOr<std::unique_ptr<Model>> Convert(Model& model, int opset) try {
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  if (opset < kOldestOpset || opset > newest) {
    return absl::InvalidArgumentError(absl::StrCat("the opset must be from ", kOldestOpset, " to ", newest));
  }
  // The converter drops functions.
  ABSL_RETURN_IF_ERROR(InlineLocalFunctions(model, /*keep_kernels=*/false));
  const OpsetChange change{model.opset(), opset};
  ABSL_RETURN_IF_ERROR(ForEachNode(model, [&](const Node& node) { return CheckConvertible(node, change); }));
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Model> result, RunConverter(model, change));
  if (result->graph().inputs().size() != model.graph().inputs().size())
    return absl::InvalidArgumentError("the model's inputs would change");
  CopyProvenance(model, *result);
  ABSL_RETURN_IF_ERROR(ForEachNode(*result, [&](Node& node) { return RestoreMeaning(node, change); }));
  ABSL_RETURN_IF_ERROR(ForEachNode(*result, CheckSchema));
  return result;
} catch (const std::exception& error) {
  // The converter's messages start with the place in its source.
  const std::string_view message = error.what();
  const size_t cause = message.find("failed: ");
  return absl::InvalidArgumentError(cause == std::string_view::npos ? message : message.substr(cause + 8));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> ConvertOpset(Model& model, int opset) {
  absl::StatusOr<std::unique_ptr<Model>> result = Convert(model, opset);
  if (result.ok()) return result;
  return absl::InvalidArgumentError(absl::StrCat("cannot convert from opset ", model.opset(), " to ", opset,
                                                 ": ", result.status().message()));
}

}  // namespace onnx_fuse
