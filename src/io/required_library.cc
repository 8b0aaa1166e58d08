#include "src/io/required_library.h"

#include <algorithm>
#include <vector>

#include "src/ir/metadata.h"
#include "src/program/bodiless_name.h"

namespace onnx_fuse {
namespace {

constexpr char kMetadataKey[] = "onnx_fuse.requires_library";
constexpr char kBodyAttribute[] = "body";

void FindFusedNodes(onnx::GraphProto& graph, std::vector<onnx::NodeProto*>& found) {
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    if (node.domain() == kFusedDomain) found.push_back(&node);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) FindFusedNodes(*attribute.mutable_g(), found);
    }
  }
}

std::vector<onnx::NodeProto*> FusedNodes(onnx::ModelProto& proto) {
  std::vector<onnx::NodeProto*> found;
  FindFusedNodes(*proto.mutable_graph(), found);
  return found;
}

}  // namespace

void SetRequiresLibrary(Model& model, bool required) {
  if (required) {
    MetadataEntry(model, kMetadataKey) = "1";
  } else {
    EraseMetadata(model, kMetadataKey);
  }
}

onnx::ModelProto ExportForFile(const Model& model, TensorTable& table) {
  onnx::ModelProto proto = Export(model, table);
  if (FindMetadata(model, kMetadataKey) == nullptr) return proto;
  const std::vector<onnx::NodeProto*> nodes = FusedNodes(proto);
  if (nodes.empty()) return proto;
  // On some CPUs the library leaves integer products to their bodies.
  onnx::NodeProto& node = *std::ranges::min(
      nodes, {}, [](const onnx::NodeProto* fused) { return fused->op_type().starts_with("FusedInteger"); });
  onnx::AttributeProto& body = *node.add_attribute();
  body.set_name(kBodyAttribute);
  body.set_type(onnx::AttributeProto::STRING);
  body.set_s(node.op_type());
  node.set_op_type(program::kBodilessOpName);
  return proto;
}

bool RestoreBody(onnx::ModelProto& proto) {
  bool restored = false;
  for (onnx::NodeProto* node : FusedNodes(proto)) {
    auto& attributes = *node->mutable_attribute();
    const auto body = std::ranges::find(attributes, kBodyAttribute, &onnx::AttributeProto::name);
    if (node->op_type() != program::kBodilessOpName || body == attributes.end()) continue;
    node->set_op_type(body->s());
    attributes.erase(body);
    restored = true;
  }
  return restored;
}

}  // namespace onnx_fuse
