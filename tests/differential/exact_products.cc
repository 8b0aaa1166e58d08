#include "tests/differential/exact_products.h"

#include <vector>

#include "onnx/defs/attr_proto_util.h"
#include "onnx/onnx_pb.h"

namespace onnx_fuse::differential {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

void Respell(Nodes& nodes) {
  Nodes old;
  old.Swap(&nodes);
  for (onnx::NodeProto& node : old) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) Respell(*attribute.mutable_g()->mutable_node());
    }
    const auto add = [&](const char* op_type, const std::vector<std::string>& inputs) {
      onnx::NodeProto& step = *nodes.Add();
      step.set_op_type(op_type);
      step.set_name(node.output(0) + "#" + std::to_string(nodes.size()));
      step.mutable_input()->Add(inputs.begin(), inputs.end());
      step.add_output(step.name());
      if (step.op_type() == "Cast")
        *step.add_attribute() = onnx::MakeAttribute("to", int64_t{onnx::TensorProto::INT32});
      return step.name();
    };
    for (int i = 0; i < 2 && node.op_type() == "MatMulInteger"; ++i) {
      const std::string wide = add("Cast", {node.input(i)});
      const bool has_zero = i + 2 < node.input_size() && !node.input(i + 2).empty();
      node.set_input(i, has_zero ? add("Sub", {wide, add("Cast", {node.input(i + 2)})}) : wide);
    }
    if (node.op_type() == "MatMulInteger") {
      node.set_op_type("MatMul");
      node.mutable_input()->DeleteSubrange(2, node.input_size() - 2);
    }
    nodes.Add(std::move(node));
  }
}

}  // namespace

std::string WithExactProducts(std::string_view model) {
  onnx::ModelProto proto;
  if (!proto.ParseFromString(model)) return std::string(model);
  Respell(*proto.mutable_graph()->mutable_node());
  for (onnx::FunctionProto& function : *proto.mutable_functions()) Respell(*function.mutable_node());
  return proto.SerializeAsString();
}

}  // namespace onnx_fuse::differential
