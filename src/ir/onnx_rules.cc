// Runs ONNX's own inference on one node.
#include <algorithm>
#include <exception>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "onnx/defs/schema.h"
#include "src/ir/infer.h"
#include "src/ir/proto.h"
#include "src/ir/rules.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

class Context : public onnx::InferenceContext {
 public:
  explicit Context(const Node& node)
      : inputs_(node.inputs().size()),
        data_(node.inputs().size()),
        outputs_(node.outputs().size()),
        node_(node) {
    TensorTable table;
    proto_ = ExportNode(node, table);
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Value* input = node.input(i);
      if (input == nullptr) continue;
      TypeToProto(input->type(), [&](const Dim& dim) { return SymbolName(dim); }, inputs_[i]);
      if (input->constant() && input->constant()->byte_size() < kLargeTensorBytes) {
        EmbedTensor(*input->constant(), data_[i]);
      } else if (input->element_type() == ElementType::kInt64 && input->type().contents) {
        if (const auto values = StaticDims(*input->type().contents)) {
          EmbedTensor(Tensor::Ints(*values).Reshaped(*StaticDims(*input->shape())), data_[i]);
        }
      }
    }
  }

  const onnx::NodeProto& proto() const { return proto_; }

  Types Results() const {
    Types types;
    for (const onnx::TypeProto& output : outputs_) {
      types.push_back(TypeFromProto(output, [&](const std::string& name) {
        size_t index = 0;
        return absl::SimpleAtoi(name, &index) && index < symbols_.size() ? symbols_[index] : Dim::Unknown();
      }));
    }
    return types;
  }

  const onnx::AttributeProto* getAttribute(const std::string& name) const override {
    const auto it = std::ranges::find(proto_.attribute(), name, &onnx::AttributeProto::name);
    return it == proto_.attribute().end() ? nullptr : &*it;
  }
  size_t getNumInputs() const override { return inputs_.size(); }
  const onnx::TypeProto* getInputType(size_t index) const override {
    const onnx::TypeProto& type = inputs_.at(index);
    return node_.input(index) ? &type : nullptr;
  }
  const onnx::TensorProto* getInputData(size_t index) const override {
    return data_.at(index).has_data_type() ? &data_[index] : nullptr;
  }
  size_t getNumOutputs() const override { return outputs_.size(); }
  onnx::TypeProto* getOutputType(size_t index) override { return &outputs_.at(index); }
  onnx::GraphInferencer* getGraphAttributeInferencer(const std::string&) override { return nullptr; }
  const onnx::SparseTensorProto* getInputSparseData(size_t) const override { return nullptr; }
  const onnx::TensorShapeProto* getSymbolicInput(size_t) const override { return nullptr; }

 private:
  std::string SymbolName(const Dim& dim) {
    const size_t index = std::ranges::find(symbols_, dim) - symbols_.begin();
    if (index == symbols_.size()) symbols_.push_back(dim);
    return absl::StrCat(index);
  }

  onnx::NodeProto proto_;
  std::vector<onnx::TypeProto> inputs_;
  std::vector<onnx::TensorProto> data_;
  std::vector<onnx::TypeProto> outputs_;
  std::vector<Dim> symbols_;
  const Node& node_;
};

const onnx::OpSchema* SchemaOf(const Node& node) {
  return onnx::OpSchemaRegistry::Schema(node.op_type(), node.graph().model().opset(node.domain()),
                                        node.domain());
}

}  // namespace

int SinceVersion(const Node& node) {
  const onnx::OpSchema* schema = SchemaOf(node);
  return schema ? schema->since_version() : 0;
}

absl::Status CheckSchema(const Node& node) try {
  TensorTable table;
  if (const onnx::OpSchema* schema = SchemaOf(node)) schema->Verify(ExportNode(node, table));
  return absl::OkStatus();
} catch (const std::exception& error) {
  return absl::InvalidArgumentError(error.what());
}

Types InferWithOnnx(const Node& node) {
  const onnx::OpSchema* schema = SchemaOf(node);
  if (schema == nullptr || !schema->has_type_and_shape_inference_function()) return {};
  for (const Value* input : node.inputs()) {
    if (input && input->element_type() == ElementType::kUnknown && !input->type().container) return {};
  }
  try {
    Context context(node);
    schema->Verify(context.proto());
    schema->GetTypeAndShapeInferenceFunction()(context);
    return context.Results();
  } catch (const std::exception&) {
    return {};  // The node is invalid, or ONNX cannot tell. Either way it passes through.
  }
}

}  // namespace onnx_fuse
