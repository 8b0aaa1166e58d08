#include "tests/differential/encode.h"

#include <onnx/onnx_pb.h>

#include <cstring>

namespace onnx_fuse::differential {
namespace {

template <typename Visit>
auto WithElement(Type type, Visit visit) {
  switch (type) {
    case Type::kF32:
      return visit(float{});
    case Type::kF16:
      return visit(_Float16{});
    case Type::kF64:
      return visit(double{});
    case Type::kI8:
      return visit(int8_t{});
    case Type::kI32:
      return visit(int32_t{});
    case Type::kI64:
      return visit(int64_t{});
    default:
      return visit(uint8_t{});
  }
}

void Declare(const Port& port, onnx::ValueInfoProto& info) {
  info.set_name(port.value->name);
  onnx::TypeProto::Tensor& tensor = *info.mutable_type()->mutable_tensor_type();
  tensor.set_elem_type(static_cast<int>(port.value->type));
  onnx::TensorShapeProto& shape = *tensor.mutable_shape();
  for (size_t axis = 0; axis < port.symbols.size(); ++axis) {
    onnx::TensorShapeProto::Dimension& dim = *shape.add_dim();
    if (port.symbols[axis].empty()) {
      dim.set_dim_value(port.value->dims[axis]);
    } else if (port.symbols[axis] != "?") {
      dim.set_dim_param(port.symbols[axis]);
    }
  }
}

void Encode(const Expected& value, onnx::TensorProto& tensor) {
  tensor.set_name(value.name);
  tensor.set_data_type(static_cast<int>(value.type));
  tensor.mutable_dims()->Add(value.dims.begin(), value.dims.end());
  tensor.set_raw_data(EncodeTensor(value).bytes);
}

void Append(const Graph& graph, onnx::GraphProto& proto);

void Encode(const Attribute& attribute, onnx::AttributeProto& proto) {
  proto.set_name(attribute.name);
  if (const auto* integer = std::get_if<int64_t>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::INT);
    proto.set_i(*integer);
  } else if (const auto* number = std::get_if<float>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::FLOAT);
    proto.set_f(*number);
  } else if (const auto* list = std::get_if<Dims>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::INTS);
    proto.mutable_ints()->Add(list->begin(), list->end());
  } else if (const auto* numbers = std::get_if<std::vector<float>>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::FLOATS);
    proto.mutable_floats()->Add(numbers->begin(), numbers->end());
  } else if (const auto* text = std::get_if<std::string>(&attribute.value)) {
    proto.set_type(onnx::AttributeProto::STRING);
    proto.set_s(*text);
  } else {
    proto.set_type(onnx::AttributeProto::GRAPH);
    Append(*std::get<std::shared_ptr<const Graph>>(attribute.value), *proto.mutable_g());
  }
}

void Append(const Graph& graph, onnx::GraphProto& proto) {
  proto.set_name("random");
  for (const Port& input : graph.inputs) Declare(input, *proto.add_input());
  for (const Value& output : graph.outputs)
    Declare({output, std::vector<std::string>(output->rank(), "?")}, *proto.add_output());
  for (const Value& constant : graph.constants) Encode(*constant, *proto.add_initializer());
  for (const Node& node : graph.nodes) {
    onnx::NodeProto& encoded = *proto.add_node();
    const size_t dot = node.op.rfind('.');
    encoded.set_op_type(node.op.substr(dot + 1));
    if (dot != std::string::npos) encoded.set_domain(node.op.substr(0, dot));
    for (const Value& input : node.inputs) encoded.add_input(input != nullptr ? input->name : "");
    for (const Value& output : node.outputs) encoded.add_output(output->name);
    for (const Attribute& attribute : node.attributes) Encode(attribute, *encoded.add_attribute());
  }
}

}  // namespace

std::string EncodeModel(std::span<const Graph> graphs, int opset) {
  onnx::ModelProto model;
  model.set_ir_version(opset < 15 ? 7 : 10);
  model.add_opset_import()->set_version(opset);
  onnx::OperatorSetIdProto& microsoft = *model.add_opset_import();
  microsoft.set_domain("com.microsoft");
  microsoft.set_version(1);
  for (const Graph& graph : graphs) Append(graph, *model.mutable_graph());
  return model.SerializeAsString();
}

std::string EncodeCase(const Graph& graph, const std::string& flags) {
  onnx::GraphProto proto;
  proto.set_doc_string(flags);
  for (const Port& input : graph.inputs) Encode(*input.value, *proto.add_initializer());
  for (const Value& output : graph.outputs) {
    onnx::TensorProto& tensor = *proto.add_initializer();
    tensor.set_name(output->name + " range");
    tensor.set_data_type(onnx::TensorProto::DOUBLE);
    tensor.mutable_dims()->Add(output->dims.begin(), output->dims.end());
    tensor.add_dims(3);
    for (const Range& range : output->elements) {
      for (const double number : {range.low, range.high, range.nan ? 1.0 : 0.0})
        tensor.add_double_data(number);
    }
  }
  return proto.SerializeAsString();
}

runner::Tensor EncodeTensor(const Expected& value) {
  runner::Tensor tensor{static_cast<int32_t>(value.type), value.dims};
  WithElement(value.type, [&]<typename T>(T element) {
    for (const Range& range : value.elements) {
      // A double rounds the largest int64 up, out of range.
      const bool saturates = std::is_same_v<T, int64_t> && range.low >= 0x1p63;
      element = saturates ? static_cast<T>(INT64_MAX) : static_cast<T>(range.nan ? kNaN : range.low);
      tensor.bytes.append(reinterpret_cast<const char*>(&element), sizeof(T));
    }
  });
  return tensor;
}

double ElementOf(const runner::Tensor& tensor, size_t index) {
  return WithElement(static_cast<Type>(tensor.type), [&](auto element) {
    std::memcpy(&element, tensor.bytes.data() + index * sizeof(element), sizeof(element));
    return static_cast<double>(element);
  });
}

}  // namespace onnx_fuse::differential
