// Reads and writes ModelProto's wire format around the weights, so that protobuf never holds a copy of them.
#ifndef ONNX_FUSE_SRC_IO_WIRE_H_
#define ONNX_FUSE_SRC_IO_WIRE_H_

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/status.h"
#include "src/ir/proto.h"

namespace onnx_fuse {

// Parses a model, but for the data of large tensors: `take` gets each such tensor and its bytes in `wire`.
// Returns OutOfRange if the bytes end too soon, ResourceExhausted if they nest too deep, or else DataLoss.
absl::Status ParseModel(std::string_view wire, onnx::ModelProto& model,
                        const std::function<void(onnx::TensorProto&, std::string_view)>& take);

// A serialized message whose weights are still tensors.
class Encoding {
 public:
  // Gives the parked tensors of `model` their data. Takes the message apart.
  Encoding(onnx::ModelProto& model, const TensorTable& table);

  int64_t size() const { return size_; }
  void Stream(const Tensor::Sink& sink) const;

 private:
  Encoding() = default;
  void Append(std::string_view bytes);
  void AppendHeader(int field, int64_t length);
  void AppendMessage(google::protobuf::Message& message, const TensorTable& table);

  std::vector<std::variant<std::string, Tensor>> pieces_;
  int64_t size_ = 0;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IO_WIRE_H_
