#include <algorithm>
#include <exception>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx/version_converter/convert.h"
#include "onnx_fuse/rewriter.h"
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

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> ConvertOpset(Model& model, int opset) {
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  if (opset < kOldestOpset || opset > newest) {
    return absl::InvalidArgumentError(
        absl::StrCat("the opset must be from ", kOldestOpset, " to ", newest, ", not ", opset));
  }
  // The converter drops functions.
  ABSL_RETURN_IF_ERROR(InlineLocalFunctions(model, /*keep_kernels=*/false));
  TensorTable table;
  onnx::ModelProto proto = Export(model, table);
  try {
    onnx::ModelProto converted = onnx::version_conversion::ConvertVersion(proto, opset);
    // Only its nodes and weights are taken: it drops metadata, and rewrites declarations.
    proto.mutable_graph()->mutable_node()->Swap(converted.mutable_graph()->mutable_node());
    proto.mutable_graph()->mutable_initializer()->Swap(converted.mutable_graph()->mutable_initializer());
    proto.mutable_opset_import()->Swap(converted.mutable_opset_import());
  } catch (const std::exception& error) {
    // The message starts with the place in ONNX's source.
    std::string_view cause = error.what();
    if (const size_t at = cause.find("failed: "); at != std::string_view::npos) cause.remove_prefix(at + 8);
    return absl::InvalidArgumentError(
        absl::StrCat("cannot convert from opset ", model.opset(), " to ", opset, ": ", cause));
  }
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Model> result, Import(proto, table));
  CopyProvenance(model, *result);
  return result;
}

}  // namespace onnx_fuse
