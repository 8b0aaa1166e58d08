#include "src/io/wire.h"

#include <climits>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"

namespace onnx_fuse {
namespace {

using google::protobuf::DynamicCastMessage;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using Take = std::function<void(onnx::TensorProto&, std::string_view)>;

enum WireType { kVarint = 0, kFixed64 = 1, kLengthDelimited = 2, kFixed32 = 5 };

// Protobuf's own limit. Each subgraph takes three levels.
constexpr int kMaxMessageDepth = 100;

// Whether a field is on the way from a model to its weights.
bool LeadsToWeights(const FieldDescriptor* field) {
  if (field == nullptr || field->message_type() == nullptr) return false;
  const auto* type = field->message_type();
  return type == onnx::TensorProto::descriptor() || type == onnx::GraphProto::descriptor() ||
         type == onnx::NodeProto::descriptor() || type == onnx::AttributeProto::descriptor();
}

std::optional<uint64_t> ReadVarint(std::string_view& wire) {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !wire.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(wire.front());
    wire.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 127) << shift;
    if (byte < 128) return value;
  }
  return std::nullopt;
}

struct Field {
  int number;
  std::string_view payload;  // Empty for a varint.
};

absl::StatusOr<Field> ReadField(std::string_view& wire) {
  const std::optional<uint64_t> tag = ReadVarint(wire);
  std::optional<uint64_t> length;
  if (tag) {
    if (*tag >> 3 == 0 || *tag > INT_MAX) return absl::DataLossError("");
    switch (*tag & 7) {
      case kVarint:
        length = ReadVarint(wire) ? std::optional<uint64_t>(0) : std::nullopt;
        break;
      case kFixed64:
        length = 8;
        break;
      case kLengthDelimited:
        length = ReadVarint(wire);
        break;
      case kFixed32:
        length = 4;
        break;
      default:
        return absl::DataLossError("");
    }
  }
  if (!length || *length > wire.size()) return absl::OutOfRangeError("");
  const Field field{static_cast<int>(*tag >> 3), wire.substr(0, *length)};
  wire.remove_prefix(*length);
  return field;
}

absl::Status Parse(std::string_view wire, Message& message, const Take& take, int depth) {
  if (depth > kMaxMessageDepth) return absl::ResourceExhaustedError("");
  auto* tensor = DynamicCastMessage<onnx::TensorProto>(&message);
  std::optional<std::string_view> data;
  const char* unparsed = wire.data();
  const auto parse_up_to = [&](const char* end) {
    return end - unparsed <= INT_MAX && message.MergeFromString(std::string_view(unparsed, end));
  };
  while (!wire.empty()) {
    const char* start = wire.data();
    ABSL_ASSIGN_OR_RETURN(const Field field, ReadField(wire));
    if (std::ssize(field.payload) < kLargeTensorBytes) continue;
    // Packed floats have the layout of raw data.
    const bool is_data = tensor && !data &&
                         (field.number == onnx::TensorProto::kRawDataFieldNumber ||
                          field.number == onnx::TensorProto::kFloatDataFieldNumber);
    const FieldDescriptor* inner = message.GetDescriptor()->FindFieldByNumber(field.number);
    if (!is_data && !LeadsToWeights(inner)) continue;
    if (!parse_up_to(start)) return absl::DataLossError("");
    unparsed = wire.data();
    if (is_data) {
      data = field.payload;
    } else {
      const auto* reflection = message.GetReflection();
      Message* child = inner->is_repeated() ? reflection->AddMessage(&message, inner)
                                            : reflection->MutableMessage(&message, inner);
      ABSL_RETURN_IF_ERROR(Parse(field.payload, *child, take, depth + 1));
    }
  }
  if (!parse_up_to(wire.data())) return absl::DataLossError("");
  if (data) take(*tensor, *data);
  return absl::OkStatus();
}

void AppendVarint(uint64_t value, std::string& out) {
  for (; value >= 128; value >>= 7) out += static_cast<char>(value | 128);
  out += static_cast<char>(value);
}

}  // namespace

absl::Status ParseModel(std::string_view wire, onnx::ModelProto& model, const Take& take) {
  return Parse(wire, model, take, 0);
}

Encoding::Encoding(onnx::ModelProto& model, const TensorTable& table) { AppendMessage(model, table); }

void Encoding::Append(std::string_view bytes) {
  if (pieces_.empty() || !std::holds_alternative<std::string>(pieces_.back())) pieces_.emplace_back();
  std::get<std::string>(pieces_.back()) += bytes;
  size_ += std::ssize(bytes);
}

void Encoding::AppendHeader(int field, int64_t length) {
  std::string header;
  AppendVarint(field << 3 | kLengthDelimited, header);
  AppendVarint(length, header);
  Append(header);
}

// Fields may come in any order, so those that lead to weights are written after the rest.
void Encoding::AppendMessage(Message& message, const TensorTable& table) {
  bool holds_weights = false;
  ForEachTensor(message,
                [&](const onnx::TensorProto& tensor) { holds_weights |= table.Find(tensor) != nullptr; });
  if (!holds_weights) return Append(message.SerializeAsString());
  if (auto* proto = DynamicCastMessage<onnx::TensorProto>(&message)) {
    const Tensor& tensor = *table.Find(*proto);
    proto->clear_external_data();
    proto->clear_data_location();
    Append(proto->SerializeAsString());
    AppendHeader(onnx::TensorProto::kRawDataFieldNumber, tensor.byte_size());
    pieces_.emplace_back(tensor);
    size_ += tensor.byte_size();
    return;
  }
  const auto* reflection = message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection->ListFields(message, &fields);
  std::erase_if(fields, std::not_fn(LeadsToWeights));
  const std::unique_ptr<Message> later(message.New());
  reflection->SwapFields(&message, later.get(), fields);
  Append(message.SerializeAsString());
  for (const FieldDescriptor* field : fields) {
    for (int i = 0; i < (field->is_repeated() ? reflection->FieldSize(*later, field) : 1); ++i) {
      Encoding child;
      child.AppendMessage(field->is_repeated() ? *reflection->MutableRepeatedMessage(later.get(), field, i)
                                               : *reflection->MutableMessage(later.get(), field),
                          table);
      AppendHeader(field->number(), child.size_);
      if (child.pieces_.size() == 1) {
        Append(std::get<std::string>(child.pieces_[0]));
      } else {
        std::ranges::move(child.pieces_, std::back_inserter(pieces_));
        size_ += child.size_;
      }
    }
  }
}

void Encoding::Stream(const Tensor::Sink& sink) const {
  for (const auto& piece : pieces_) {
    if (const auto* tensor = std::get_if<Tensor>(&piece)) {
      tensor->Stream(sink);
    } else {
      sink(std::get<std::string>(piece));
    }
  }
}

}  // namespace onnx_fuse
