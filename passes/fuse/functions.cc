#include "passes/fuse/functions.h"

#include <onnx/onnx_pb.h>

#include "absl/strings/str_cat.h"
#include "passes/fuse/packing.h"
#include "passes/simplify/match.h"
#include "src/ir/proto.h"

namespace onnx_fuse::fuse {
namespace {

// Writes a body with canonical names, so that equal regions give equal bytes.
class BodyWriter {
 public:
  onnx::FunctionProto Write(const Region& region, const Lowered& lowered) && {
    function_.set_domain(program::kDomain);
    function_.add_attribute(program::kProgramAttribute);
    const std::vector<program::Type> types = lowered.program.InputTypes();
    for (size_t i = 0; i < lowered.inputs.size(); ++i) {
      const Source& source = lowered.inputs[i];
      const std::string name = absl::StrCat("x", i);
      function_.add_input(name);
      if (names_.contains(source.value)) continue;
      names_[source.value] =
          source.is_packed() ? Unpack(name, source, types[i] == program::Type::kBF16) : name;
    }
    for (const Value* output : lowered.outputs) {
      names_[output] = absl::StrCat("y", function_.output_size());
      function_.add_output(names_[output]);
    }
    const Model& model = region[0]->graph().model();
    Import(model, "");
    for (const Node* node : region) {
      Import(model, node->domain());
      Copy(*node);
    }
    // ONNX Runtime 1.18 and 1.20 make the same name for the unnamed nodes of different calls.
    for (int i = 0; i < function_.node_size(); ++i) function_.mutable_node(i)->set_name(absl::StrCat("n", i));
    return std::move(function_);
  }

 private:
  void Import(const Model& model, const std::string& domain) {
    for (const onnx::OperatorSetIdProto& known : function_.opset_import()) {
      if (known.domain() == domain) return;
    }
    onnx::OperatorSetIdProto& opset = *function_.add_opset_import();
    opset.set_domain(domain);
    opset.set_version(model.opset(domain));
  }

  std::string FreshName() { return absl::StrCat("t", temporaries_++); }

  onnx::NodeProto& Add(const char* op_type, const std::vector<std::string>& inputs) {
    onnx::NodeProto& node = *function_.add_node();
    node.set_op_type(op_type);
    for (const std::string& input : inputs) node.add_input(input);
    node.add_output(FreshName());
    return node;
  }

  static onnx::AttributeProto& AddAttribute(onnx::NodeProto& node, const char* name,
                                            onnx::AttributeProto::AttributeType type) {
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name(name);
    attribute.set_type(type);
    return attribute;
  }

  std::string Constant(const Tensor& tensor) {
    onnx::NodeProto& node = Add("Constant", {});
    EmbedTensor(tensor, *AddAttribute(node, "value", onnx::AttributeProto::TENSOR).mutable_t());
    return node.output(0);
  }

  // ONNX Runtime folds these nodes when it loads the model, and gets the weight back.
  std::string Unpack(std::string name, const Source& weight, bool bfloat16) {
    if (bfloat16) {
      onnx::NodeProto& cast = Add("Cast", {name});
      AddAttribute(cast, "to", onnx::AttributeProto::INT).set_i(onnx::TensorProto::FLOAT);
      name = cast.output(0);
    }
    const bool transposed = weight.form == Source::Form::kPackedTransposed;
    const std::vector<int64_t> depth_axes = bfloat16 ? std::vector<int64_t>{1, 3} : std::vector<int64_t>{1};
    std::vector<int64_t> order = {0, 2};
    order.insert(transposed ? order.end() : order.begin(), depth_axes.begin(), depth_axes.end());
    onnx::NodeProto& transpose = Add("Transpose", {name});
    AddAttribute(transpose, "perm", onnx::AttributeProto::INTS)
        .mutable_ints()
        ->Add(order.begin(), order.end());

    const auto [depth, columns] = MatrixOf(weight);
    const auto ints = [&](const std::vector<int64_t>& values) { return Constant(Tensor::Ints(values)); };
    name =
        Add("Reshape", {transpose.output(0), transposed ? ints({-1, depth}) : ints({depth, -1})}).output(0);
    if (columns % program::kPanelWidth == 0) return name;
    return Add("Slice", {name, ints({0}), ints({columns}), ints({transposed ? 0 : 1})}).output(0);
  }

  std::string NameOf(const Value* value) {
    if (value == nullptr) return "";
    if (!names_.contains(value))
      names_[value] = value->constant() != nullptr ? Constant(*value->constant()) : FreshName();
    return names_[value];
  }

  void Copy(const Node& node) {
    TensorTable unused;
    onnx::NodeProto copy;
    copy.set_op_type(node.op_type());
    if (!node.domain().empty()) copy.set_domain(node.domain());
    *copy.mutable_attribute() = ExportNode(node, unused).attribute();
    // ONNX Runtime's own norms read this without a check, and within a function it gets no default.
    if (IsAnyOf(node, {"LayerNormalization", "SimplifiedLayerNormalization"}) &&
        node.Find<int64_t>("stash_type") == nullptr) {
      AddAttribute(copy, "stash_type", onnx::AttributeProto::INT).set_i(onnx::TensorProto::FLOAT);
    }
    for (const Value* input : node.inputs()) copy.add_input(NameOf(input));
    for (const Value* output : node.outputs()) copy.add_output(NameOf(output));
    *function_.add_node() = std::move(copy);
  }

  onnx::FunctionProto function_;
  absl::flat_hash_map<const Value*, std::string> names_;
  int temporaries_ = 0;
};

}  // namespace

Functions::Functions(Model& model) : model_(model) {
  for (onnx::FunctionProto function : model.header().functions()) {
    if (function.domain() != program::kDomain) continue;
    std::string name = function.name();
    function.clear_name();
    name_of_body_.try_emplace(function.SerializeAsString(), std::move(name));
  }
}

std::optional<std::string> Functions::NameFor(const Region& region, const Lowered& lowered) {
  onnx::FunctionProto function = BodyWriter().Write(region, lowered);
  std::string body = function.SerializeAsString();
  if (const auto found = name_of_body_.find(body); found != name_of_body_.end()) return found->second;
  while (model_.FindFunction(program::kDomain, program::OpName(next_name_)) != nullptr) ++next_name_;
  if (next_name_ >= program::kRegisteredOpNames) return std::nullopt;
  function.set_name(program::OpName(next_name_));
  model_.AddFunction(std::move(function));
  return name_of_body_[std::move(body)] = program::OpName(next_name_);
}

}  // namespace onnx_fuse::fuse
