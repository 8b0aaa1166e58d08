#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "src/ir/proto.h"

namespace onnx_fuse {
namespace {

// ONNX's checker takes a location that starts with '#' for data in memory.
constexpr std::string_view kParked = "#onnx_fuse";

absl::Status TensorError(const onnx::TensorProto& proto, std::string_view problem) {
  return absl::InvalidArgumentError(absl::StrCat("tensor '", proto.name(), "' (",
                                                 TypeName(static_cast<ElementType>(proto.data_type())), "[",
                                                 absl::StrJoin(proto.dims(), ","), "]) ", problem));
}

// The low `width` bytes of each entry.
template <typename T>
std::string Pack(const google::protobuf::RepeatedField<T>& field, size_t width = sizeof(T)) {
  std::string bytes;
  bytes.reserve(field.size() * width);
  for (const T& entry : field)
    bytes.append(reinterpret_cast<const char*>(&entry), std::min(width, sizeof(T)));
  return bytes;
}

std::string DataOf(const onnx::TensorProto& proto) {
  if (!proto.raw_data().empty()) return proto.raw_data();
  const size_t width = std::max(1, BitWidth(static_cast<ElementType>(proto.data_type())) / 8);
  return Pack(proto.float_data()) + Pack(proto.double_data()) + Pack(proto.int64_data()) +
         Pack(proto.int32_data(), width) + Pack(proto.uint64_data(), width);
}

void SetHeader(const Tensor& tensor, onnx::TensorProto& proto) {
  proto.set_data_type(static_cast<int32_t>(tensor.type()));
  proto.mutable_dims()->Assign(tensor.dims().begin(), tensor.dims().end());
  proto.clear_external_data();
  proto.clear_data_location();
}

}  // namespace

absl::StatusOr<int64_t> RawSize(const onnx::TensorProto& proto) {
  int64_t bits = BitWidth(static_cast<ElementType>(proto.data_type()));
  if (bits == 0) return TensorError(proto, absl::StrCat("has the unsupported data type ", proto.data_type()));
  for (const int64_t dim : proto.dims()) {
    if (dim < 0 || __builtin_mul_overflow(bits, dim, &bits))
      return TensorError(proto, "has an impossible shape");
  }
  return bits / 8 + (bits % 8 != 0 ? 1 : 0);
}

absl::Status CheckRawSize(const onnx::TensorProto& proto, int64_t actual) {
  ABSL_ASSIGN_OR_RETURN(const int64_t size, RawSize(proto));
  if (size == actual) return absl::OkStatus();
  return TensorError(proto, absl::StrCat("holds ", actual, " bytes, but its shape needs ", size));
}

void SetExternalData(onnx::TensorProto& proto, std::string_view location, int64_t offset, int64_t length) {
  proto.set_data_location(onnx::TensorProto::EXTERNAL);
  proto.clear_external_data();
  for (const auto& [key, value] :
       {std::pair("location", std::string(location)), std::pair("offset", absl::StrCat(offset)),
        std::pair("length", absl::StrCat(length))}) {
    onnx::StringStringEntryProto& entry = *proto.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  }
}

void EmbedTensor(const Tensor& tensor, onnx::TensorProto& proto) {
  SetHeader(tensor, proto);
  if (tensor.type() == ElementType::kString) {
    proto.mutable_string_data()->Assign(tensor.strings().begin(), tensor.strings().end());
    return;
  }
  std::string& bytes = *proto.mutable_raw_data();
  tensor.Stream([&](std::string_view piece) { bytes += piece; });
}

void TensorTable::Park(Tensor tensor, onnx::TensorProto& proto) {
  SetHeader(tensor, proto);
  SetExternalData(proto, kParked, std::ssize(tensors_), tensor.byte_size());
  tensors_.push_back(std::move(tensor));
}

const Tensor* TensorTable::Find(const onnx::TensorProto& proto) const {
  size_t index = 0;
  const bool parked = proto.external_data_size() == 3 && proto.external_data(0).value() == kParked &&
                      absl::SimpleAtoi(proto.external_data(1).value(), &index) && index < tensors_.size();
  return parked ? &tensors_[index] : nullptr;
}

absl::StatusOr<Tensor> TensorTable::Read(const onnx::TensorProto& proto) const {
  if (const Tensor* tensor = Find(proto)) return *tensor;
  if (proto.data_location() == onnx::TensorProto::EXTERNAL) return TensorError(proto, "has no data loaded");
  std::vector<int64_t> dims(proto.dims().begin(), proto.dims().end());
  if (proto.data_type() == onnx::TensorProto::STRING) {
    double count = 1;
    for (const int64_t dim : dims) count *= dim < 0 ? NAN : static_cast<double>(dim);
    if (count != proto.string_data_size()) {
      return TensorError(proto, absl::StrCat("holds ", proto.string_data_size(), " strings"));
    }
    return Tensor::FromStrings(std::move(dims), {proto.string_data().begin(), proto.string_data().end()});
  }
  std::string bytes = DataOf(proto);
  ABSL_RETURN_IF_ERROR(CheckRawSize(proto, std::ssize(bytes)));
  return Tensor::FromBytes(static_cast<ElementType>(proto.data_type()), std::move(dims), std::move(bytes));
}

void TensorTable::Write(const Tensor& tensor, onnx::TensorProto& proto) {
  if (tensor.byte_size() < kLargeTensorBytes || tensor.type() == ElementType::kString) {
    EmbedTensor(tensor, proto);
  } else {
    Park(tensor, proto);
  }
}

void TensorTable::Embed(onnx::TensorProto& proto) const {
  if (const Tensor* tensor = Find(proto)) EmbedTensor(*tensor, proto);
}

void ForEachTensor(google::protobuf::Message& message, const std::function<void(onnx::TensorProto&)>& visit) {
  const auto each = [&](auto* messages) {
    for (auto& inner : *messages) ForEachTensor(inner, visit);
  };
  using google::protobuf::DynamicCastMessage;
  if (auto* node = DynamicCastMessage<onnx::NodeProto>(&message)) {
    each(node->mutable_attribute());
  } else if (auto* attribute = DynamicCastMessage<onnx::AttributeProto>(&message)) {
    if (attribute->has_t()) visit(*attribute->mutable_t());
    if (attribute->has_g()) ForEachTensor(*attribute->mutable_g(), visit);
    if (attribute->has_sparse_tensor()) ForEachTensor(*attribute->mutable_sparse_tensor(), visit);
    each(attribute->mutable_tensors());
    each(attribute->mutable_graphs());
    each(attribute->mutable_sparse_tensors());
  } else if (auto* tensor = DynamicCastMessage<onnx::TensorProto>(&message)) {
    visit(*tensor);
  } else if (auto* sparse = DynamicCastMessage<onnx::SparseTensorProto>(&message)) {
    if (sparse->has_values()) visit(*sparse->mutable_values());
    if (sparse->has_indices()) visit(*sparse->mutable_indices());
  } else if (auto* graph = DynamicCastMessage<onnx::GraphProto>(&message)) {
    each(graph->mutable_node());
    each(graph->mutable_initializer());
    each(graph->mutable_sparse_initializer());
  } else if (auto* function = DynamicCastMessage<onnx::FunctionProto>(&message)) {
    each(function->mutable_node());
    each(function->mutable_attribute_proto());
  } else if (auto* model = DynamicCastMessage<onnx::ModelProto>(&message)) {
    if (model->has_graph()) ForEachTensor(*model->mutable_graph(), visit);
    each(model->mutable_functions());
  }
}

}  // namespace onnx_fuse
