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

absl::Status ForEachNode(const Model& model, const std::function<absl::Status(Node&)>& visit) {
  absl::Status status;
  model.ForEachNode([&](Node& node) { status.Update(visit(node)); });
  return status;
}

absl::Status Changes(const Node& node, std::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat("node '", node.name(), "' (", node.op_type(), ") would ", what));
}

// ONNX's converter passes these through, although their meaning changes.
absl::Status CheckConvertible(const Node& node, int from, int to) {
  const auto crosses = [&](int version) { return (from < version) != (to < version); };
  if (node.Is("Scan") && crosses(9)) return Changes(node, "change its batch axis");
  if (node.Is("Resize") && from == 10 && to > from && node.String("mode", "nearest") == "nearest" &&
      node.input(1) && !node.input(1)->constant()) {
    return Changes(node, "round its positions differently, if its computed scales are below 1");
  }
  const bool is_softmax = node.Is("Softmax") || node.Is("LogSoftmax");
  if (crosses(13) && (node.Is("Hardmax") || (is_softmax && to < from)) && node.input(0) != nullptr) {
    const int64_t axis = node.Int("axis", from < 13 ? 1 : -1);
    if (axis != -1 && axis != node.input(0)->rank() - 1) return Changes(node, "work on other axes");
  }
  return absl::OkStatus();
}

// Before opset 11, Resize and Upsample sampled in a way that is no longer the default. They took the pixel
// before a position when enlarging, and the one after it when shrinking.
absl::Status KeepSampling(Node& node) {
  if (!node.Is("Resize")) return absl::OkStatus();
  Rewriter::SetAttribute(node, {"coordinate_transformation_mode", "asymmetric"});
  if (node.String("mode", "nearest") != "nearest") return absl::OkStatus();
  const Tensor* operand = node.input(2) ? node.input(2)->constant() : nullptr;
  const std::vector<double> scales =
      operand ? operand->ToDoubles().value_or(std::vector<double>()) : std::vector<double>();
  const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
  const bool enlarges = std::ranges::any_of(scales, [](double scale) { return scale > 1; });
  if (shrinks && enlarges) return Changes(node, "round its positions differently");
  Rewriter::SetAttribute(node, {"nearest_mode", shrinks ? "ceil" : "floor"});
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Model>> Convert(Model& model, int opset) try {
  const int newest = onnx::OpSchemaRegistry::DomainToVersionRange::Instance().Map().at("").second;
  if (opset < kOldestOpset || opset > newest) {
    return absl::InvalidArgumentError(absl::StrCat("the opset must be from ", kOldestOpset, " to ", newest));
  }
  // The converter drops functions.
  ABSL_RETURN_IF_ERROR(InlineLocalFunctions(model, /*keep_kernels=*/false));
  const int from = model.opset();
  ABSL_RETURN_IF_ERROR(
      ForEachNode(model, [&](const Node& node) { return CheckConvertible(node, from, opset); }));
  TensorTable table;
  onnx::ModelProto proto = Export(model, table);
  onnx::ModelProto converted = onnx::version_conversion::ConvertVersion(proto, opset);
  // Only its nodes and weights are taken: it drops metadata, and rewrites declarations.
  proto.mutable_graph()->mutable_node()->Swap(converted.mutable_graph()->mutable_node());
  proto.mutable_graph()->mutable_initializer()->Swap(converted.mutable_graph()->mutable_initializer());
  proto.mutable_opset_import()->Swap(converted.mutable_opset_import());
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Model> result, Import(proto, table));
  if (from < 11 && opset >= 11) {
    ABSL_RETURN_IF_ERROR(ForEachNode(*result, KeepSampling));
  }
  ABSL_RETURN_IF_ERROR(ForEachNode(*result, CheckSchema));
  CopyProvenance(model, *result);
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
