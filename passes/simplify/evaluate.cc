#include "passes/simplify/evaluate.h"

#include <algorithm>
#include <deque>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "src/ir/infer.h"
#include "src/ir/proto.h"
#include "src/ir/type.h"
#include "src/runner/session.h"

namespace onnx_fuse {

Evaluation::Evaluation(std::span<Node* const> nodes, std::span<Value* const> results) {
  onnx::ModelProto model;
  model.set_ir_version(onnx::IR_VERSION_2024_3_25);
  onnx::GraphProto& graph = *model.mutable_graph();
  TensorTable table;
  absl::flat_hash_set<const Value*> fed;
  // The oldest opset with these operators, since the model's may be newer than the linked runtime knows.
  int opset = kOldestOpset;
  for (const Node* node : nodes) {
    *graph.add_node() = ExportNode(*node, table);
    opset = std::max(opset, SinceVersion(*node));
    for (const Value* input : node->inputs()) {
      if (input == nullptr || input->constant() == nullptr || !fed.insert(input).second) continue;
      onnx::ValueInfoProto& info = *graph.add_input();
      info.set_name(input->name());
      TypeToProto(input->type(), &Dim::ToString, *info.mutable_type());
      input_names_.push_back(input->name());
      inputs_.push_back(*input->constant());
    }
  }
  for (const Value* result : results) graph.add_output()->set_name(result->name());
  model.add_opset_import()->set_version(opset);
  ForEachTensor(model, [&](onnx::TensorProto& tensor) { table.Embed(tensor); });
  model_ = model.SerializeAsString();
}

absl::Status Evaluation::Check() const { return runner::Session::FromBytes(model_).status(); }

absl::StatusOr<std::vector<Tensor>> Evaluation::Run() const {
  ABSL_ASSIGN_OR_RETURN(runner::Session session, runner::Session::FromBytes(model_));
  std::vector<runner::Input> feeds;
  std::deque<std::string> aligned;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    std::string_view bytes = inputs_[i].bytes();
    if (reinterpret_cast<uintptr_t>(bytes.data()) % alignof(int64_t) != 0)
      bytes = aligned.emplace_back(bytes);
    feeds.push_back({input_names_[i], {static_cast<int32_t>(inputs_[i].type()), inputs_[i].dims(), bytes}});
  }
  absl::StatusOr<std::vector<runner::Tensor>> outputs = session.Run(feeds);
  for (const Tensor& input : inputs_) input.Evict();
  ABSL_RETURN_IF_ERROR(outputs.status());
  std::vector<Tensor> results;
  for (runner::Tensor& output : *outputs) {
    results.push_back(Tensor::FromBytes(static_cast<ElementType>(output.type), std::move(output.shape),
                                        std::move(output.bytes)));
  }
  return results;
}

}  // namespace onnx_fuse
