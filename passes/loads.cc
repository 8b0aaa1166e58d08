#include "passes/loads.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "src/ir/proto.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

std::string AddInput(onnx::GraphProto& main, std::string name, const Tensor& weight) {
  onnx::ValueInfoProto& input = *main.add_input();
  input.set_name(name);
  TypeToProto({weight.type(), Shape(weight.dims().begin(), weight.dims().end())}, &Dim::ToString,
              *input.mutable_type());
  return name;
}

// Turns the large constants of a graph and its subgraphs into inputs of the main graph.
void DropWeights(onnx::GraphProto& graph, const TensorTable& table, onnx::GraphProto& main) {
  const auto read_input = [&](onnx::NodeProto& node, const Tensor& weight) {
    node.set_op_type("Identity");
    node.add_input(AddInput(main, absl::StrCat("onnx_fuse weight ", main.input_size()), weight));
  };
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) DropWeights(*attribute.mutable_g(), table, main);
    }
    const bool is_constant = node.op_type() == "Constant" && node.attribute_size() == 1;
    if (const Tensor* weight = is_constant ? table.Find(node.attribute(0).t()) : nullptr) {
      node.clear_attribute();
      read_input(node, *weight);
    }
  }
  const int readers = graph.node_size();
  absl::flat_hash_set<std::string> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) inputs.insert(input.name());
  google::protobuf::erase_if(*graph.mutable_initializer(), [&](const onnx::TensorProto& tensor) {
    const Tensor* weight = table.Find(tensor);
    if (weight == nullptr || inputs.contains(tensor.name())) return weight != nullptr && &graph == &main;
    if (&graph == &main) {
      AddInput(main, tensor.name(), *weight);
    } else {
      graph.add_node()->add_output(tensor.name());
      read_input(*graph.mutable_node()->rbegin(), *weight);
    }
    return true;
  });
  auto& nodes = *graph.mutable_node();
  std::rotate(nodes.pointer_begin(), nodes.pointer_begin() + readers, nodes.pointer_end());
}

std::string WithoutWeights(onnx::ModelProto proto, const TensorTable& table) {
  DropWeights(*proto.mutable_graph(), table, *proto.mutable_graph());
  ForEachTensor(proto, [&](onnx::TensorProto& tensor) { table.Embed(tensor); });
  return proto.SerializeAsString();
}

absl::Status Load(const runner::Runtime& runtime, const std::string& model, bool optimize) {
  return runtime.OpenBytes(model, {.optimize = optimize, .reuses_memory = false}).status();
}

// A model may be converted for a newer runtime than ours.
bool KnowsOpset(const runner::Runtime& runtime, int opset) {
  onnx::ModelProto proto;
  proto.set_ir_version(onnx::IR_VERSION_2024_3_25);
  proto.add_opset_import()->set_version(opset);
  onnx::ValueInfoProto& value = *proto.mutable_graph()->add_input();
  value.set_name("x");
  value.mutable_type()->mutable_tensor_type()->set_elem_type(onnx::TensorProto::FLOAT);
  *proto.mutable_graph()->add_output() = value;
  return Load(runtime, proto.SerializeAsString(), false).ok();
}

}  // namespace

absl::Status CheckStillLoads(const runner::Runtime& runtime, const ModelFile& original, const Model& result,
                             bool also_optimized) {
  TensorTable table;
  onnx::ModelProto proto = Export(result, table);
  const std::string bytes = WithoutWeights(std::move(proto), table);
  for (const bool optimize : {false, true}) {
    absl::Status status = optimize && !also_optimized ? absl::OkStatus() : Load(runtime, bytes, optimize);
    if (status.ok()) continue;
    const bool is_ours = Load(runtime, WithoutWeights(original.proto, original.tensors), optimize).ok() &&
                         (result.opset() == 0 || KnowsOpset(runtime, result.opset()));
    return is_ours ? status : absl::OkStatus();
  }
  return absl::OkStatus();
}

}  // namespace onnx_fuse
