// Between the IR and ONNX's protobuf messages.
#ifndef ONNX_FUSE_SRC_IR_PROTO_H_
#define ONNX_FUSE_SRC_IR_PROTO_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

inline constexpr int kMaxGraphDepth = 30;
// Smaller tensors are copied freely, and are never external.
inline constexpr int64_t kLargeTensorBytes = 1024;

// Keeps weights out of protobuf messages: a parked TensorProto only holds an index into this table.
class TensorTable {
 public:
  void Park(Tensor tensor, onnx::TensorProto& proto);
  const Tensor* Find(const onnx::TensorProto& proto) const;  // Null if it is not parked.
  bool empty() const { return tensors_.empty(); }

  absl::StatusOr<Tensor> Read(const onnx::TensorProto& proto) const;
  void Write(const Tensor& tensor, onnx::TensorProto& proto);  // Parks it if it is large.
  void Embed(onnx::TensorProto& proto) const;                  // Undoes Park.

 private:
  std::vector<Tensor> tensors_;
};

void EmbedTensor(const Tensor& tensor, onnx::TensorProto& proto);
// The size of the tensor's raw data, by its type and shape.
absl::StatusOr<int64_t> RawSize(const onnx::TensorProto& proto);
absl::Status CheckRawSize(const onnx::TensorProto& proto, int64_t actual);
void SetExternalData(onnx::TensorProto& proto, std::string_view location, int64_t offset, int64_t length);
// Visits the tensors at any depth in a message.
void ForEachTensor(google::protobuf::Message& message, const std::function<void(onnx::TensorProto&)>& visit);

// Checks the structure, sorts the nodes, makes names unique and infers the types.
absl::StatusOr<std::unique_ptr<Model>> Import(const onnx::ModelProto& proto, const TensorTable& table = {});
// The same for a function's body, with its inputs left untyped.
absl::StatusOr<std::unique_ptr<Model>> ImportBody(const onnx::FunctionProto& function);

// The same as a subgraph of `call`, ready to be inlined: its nodes stand for the call, and have new names.
absl::StatusOr<Graph*> ImportCall(const onnx::FunctionProto& function, const TensorTable& table, Node& call);

onnx::ModelProto Export(const Model& model, TensorTable& table);
// One node, without provenance. `table` takes its large tensors.
onnx::NodeProto ExportNode(const Node& node, TensorTable& table);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_PROTO_H_
