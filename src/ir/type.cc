#include "src/ir/type.h"

#include <algorithm>
#include <array>

#include "absl/strings/ascii.h"
#include "onnx/onnx_pb.h"

namespace onnx_fuse {
namespace {

// Some exporters give every dynamic dimension one name that only means "any size".
bool IsPlaceholder(const std::string& name) {
  static constexpr std::array<std::string_view, 10> kPlaceholders = {
      "", "?", "*", "_", "-1", "none", "unk", "unknown", "dynamic", "any"};
  return std::ranges::count(kPlaceholders, absl::AsciiStrToLower(name)) > 0;
}

void ClearShapes(onnx::TypeProto& type) {
  if (type.has_tensor_type()) type.mutable_tensor_type()->clear_shape();
  if (type.has_sequence_type()) ClearShapes(*type.mutable_sequence_type()->mutable_elem_type());
  if (type.has_optional_type()) ClearShapes(*type.mutable_optional_type()->mutable_elem_type());
}

}  // namespace

Type TypeOf(const Tensor& tensor) {
  Type type{tensor.type(), Shape(tensor.dims().begin(), tensor.dims().end())};
  if (HasContents(tensor.type()) && tensor.size() <= kMaxContents) {
    const std::vector<int64_t> values = *tensor.ToInts();
    type.contents.emplace(values.begin(), values.end());
  }
  return type;
}

Shape UnknownShape(size_t rank) {
  Shape shape(rank);
  std::ranges::generate(shape, Dim::Unknown);
  return shape;
}

Type TypeFromProto(const onnx::TypeProto& proto, const std::function<Dim(const std::string&)>& symbol) {
  if (proto.value_case() == onnx::TypeProto::VALUE_NOT_SET) return {};
  if (!proto.has_tensor_type()) {
    auto container = std::make_shared<onnx::TypeProto>(proto);
    ClearShapes(*container);
    return {.container = std::move(container)};
  }
  Type type{static_cast<ElementType>(proto.tensor_type().elem_type())};
  if (!proto.tensor_type().has_shape()) return type;
  type.shape.emplace();
  for (const auto& dim : proto.tensor_type().shape().dim()) {
    type.shape->push_back(dim.has_dim_value() && dim.dim_value() >= 0 ? dim.dim_value()
                                                                      : symbol(dim.dim_param()));
  }
  return type;
}

void TypeToProto(const Type& type, const std::function<std::string(const Dim&)>& symbol,
                 onnx::TypeProto& proto) {
  if (type.container) proto = *type.container;
  if (type.element == ElementType::kUnknown) return;
  proto.mutable_tensor_type()->set_elem_type(static_cast<int32_t>(type.element));
  if (!type.shape) return;
  onnx::TensorShapeProto& shape = *proto.mutable_tensor_type()->mutable_shape();
  for (const Dim& dim : *type.shape) {
    auto& written = *shape.add_dim();
    if (dim.is_constant()) {
      written.set_dim_value(dim.value());
    } else if (const std::string name = symbol(dim); !name.empty()) {
      written.set_dim_param(name);
    }
  }
}

Type InputType(const onnx::TypeProto& proto, std::map<std::string, int>* name_counts) {
  return TypeFromProto(proto, [&](const std::string& name) {
    return IsPlaceholder(name) ? Dim::Unknown() : Dim::Named(name, name_counts ? (*name_counts)[name]++ : 0);
  });
}

}  // namespace onnx_fuse
