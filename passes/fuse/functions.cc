#include "passes/fuse/functions.h"

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "passes/fuse/packing.h"
#include "passes/simplify/match.h"
#include "src/ir/proto.h"
#include "src/program/integer_names.h"

namespace onnx_fuse::fuse {
namespace {

// Writes a body with canonical names, so that equal regions give equal bytes.
class BodyWriter {
 public:
  onnx::FunctionProto Write(const Region& region, const Lowered& lowered) && {
    function_.set_domain(program::kDomain);
    function_.add_attribute(program::kProgramAttribute);
    opset_ = region[0]->graph().model().opset();
    for (size_t i = 0; i < lowered.inputs.size(); ++i) {
      const Source& source = lowered.inputs[i];
      const std::string name = absl::StrCat("x", i);
      function_.add_input(name);
      if (names_.contains(source.value)) continue;
      names_[source.value] = source.is_packed() ? Unpack(name, source) : name;
    }
    for (const Value* output : lowered.outputs) {
      names_[output] = absl::StrCat("y", function_.output_size());
      function_.add_output(names_[output]);
    }
    const Model& model = region[0]->graph().model();
    Import(model, "");
    for (const Node* node : region) {
      Import(model, node->domain());
      IsPlainBlockedLookup(*node) ? SpellBlockedLookup(*node) : Copy(*node);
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

  std::string Cast(const std::string& name, ElementType to) {
    onnx::NodeProto& cast = Add("Cast", {name});
    AddAttribute(cast, "to", onnx::AttributeProto::INT).set_i(static_cast<int>(to));
    return cast.output(0);
  }

  // Constant gives only floats before opset 9.
  std::string Ints(const std::vector<int64_t>& values) {
    if (opset_ >= 9) return Constant(Tensor::Ints(values));
    return Cast(Constant(Tensor::From(ElementType::kFloat64, {std::ssize(values)},
                                      std::vector<double>(values.begin(), values.end()))),
                ElementType::kInt64);
  }

  static void SetInts(onnx::NodeProto& node, const char* name, const std::vector<int64_t>& values) {
    AddAttribute(node, name, onnx::AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  }

  std::string Reshape(const std::string& name, const std::vector<int64_t>& dims) {
    return Add("Reshape", {name, Ints(dims)}).output(0);
  }

  std::string Transpose(const std::string& name, const std::vector<int64_t>& order) {
    onnx::NodeProto& transpose = Add("Transpose", {name});
    SetInts(transpose, "perm", order);
    return transpose.output(0);
  }

  // Keeps the first positions of the first axes.
  std::string Trim(const std::string& name, const std::vector<int64_t>& ends) {
    const std::vector<int64_t> starts(ends.size());
    if (opset_ >= 10) return Add("Slice", {name, Ints(starts), Ints(ends)}).output(0);
    onnx::NodeProto& slice = Add("Slice", {name});
    SetInts(slice, "starts", starts);
    SetInts(slice, "ends", ends);
    return slice.output(0);
  }

  // ONNX Runtime folds these nodes when it loads the model, and gets the weight back.
  std::string Unpack(std::string name, const Source& weight) {
    if (weight.form == Source::Form::kInPanels) return FromPanels(name, weight);
    const WeightMatrix matrix(weight);
    const program::Panels& tap = matrix.tap;
    std::vector<int64_t> dims = weight.value->constant()->dims();
    if (weight.packed_type == ElementType::kBfloat16) name = Cast(name, ElementType::kFloat32);
    // The axes are the panel, the step, the column within the panel, the place within the step, and the tap.
    std::vector<int64_t> order =
        matrix.columns_first ? std::vector<int64_t>{0, 2, 1, 3} : std::vector<int64_t>{1, 3, 0, 2};
    if (matrix.taps > 1) {
      name = Reshape(name, {tap.Count(), matrix.taps, tap.Steps(), program::kPanelWidth, tap.Group()});
      for (int64_t& axis : order) axis += axis > 0 ? 1 : 0;
      order.push_back(1);
    } else if (tap.Group() == 1) {
      std::erase(order, 3);
    }
    std::vector<int64_t> kept = {matrix.channels, matrix.columns};
    std::vector<int64_t> padded = {tap.Steps() * tap.Group(), tap.Count() * program::kPanelWidth};
    if (matrix.columns_first) {
      std::ranges::reverse(kept);
      std::ranges::reverse(padded);
    }
    const bool is_padded = padded != kept;
    const bool is_stack = weight.form == Source::Form::kPackedStack;
    if (!is_stack) padded.insert(padded.end(), dims.begin() + 2, dims.end());
    name = Reshape(Transpose(name, order), padded);
    if (is_padded) name = Trim(name, kept);
    if (is_stack) name = Reshape(name, dims);
    if (weight.groups > 1)
      name = Reshape(Transpose(Reshape(name, {matrix.channels, weight.groups, -1}), {1, 0, 2}), dims);
    if (weight.value->element_type() != ElementType::kUint8) return name;
    const std::string shift = Constant(Tensor::From(ElementType::kInt32, {}, std::vector<int32_t>{128}));
    return Cast(Add("Add", {Cast(name, ElementType::kInt32), shift}).output(0), ElementType::kUint8);
  }

  std::string FromPanels(std::string name, const Source& source) {
    const Tensor& tensor = *source.rows->constant();
    if (source.packed_type != tensor.type()) name = Cast(name, tensor.type());
    name = Transpose(name, {0, 2, 1, 3});
    if (source.columns % program::kPanelWidth != 0)
      name = Trim(Reshape(name, {-1, tensor.size() / source.columns}), {source.columns});
    return Reshape(name, *StaticDims(*source.value->shape()));
  }

  std::string NameOf(const Value* value) {
    if (value == nullptr) return "";
    if (!names_.contains(value))
      names_[value] = value->constant() != nullptr ? Constant(*value->constant()) : FreshName();
    return names_[value];
  }

  bool IsPlainBlockedLookup(const Node& node) const {
    return node.Is("GatherBlockQuantized", kMicrosoftDomain) && node.Int("bits", 4) == 4 &&
           node.input(3) == nullptr && node.input(1)->rank() >= 0 &&
           node.output()->element_type() == ElementType::kFloat32 && opset_ >= 13;
  }

  // In standard ops, since --precision int4 brings this op to models that older runtimes could load.
  void SpellBlockedLookup(const Node& node) {
    const auto op = [&](const char* op_type, const std::vector<std::string>& inputs) {
      return Add(op_type, inputs).output(0);
    };
    const auto floats = [&](const std::vector<float>& values) {
      return Constant(Tensor::From(ElementType::kFloat32, {std::ssize(values)}, values));
    };
    const auto shaped = [&](const std::string& name, std::vector<int64_t> last) {
      last.insert(last.begin(), node.input(1)->rank(), 0);
      return Reshape(name, last);
    };
    const auto rows = [&](int input) {
      return op("Gather", {NameOf(node.input(input)), NameOf(node.input(1))});
    };
    const int64_t bytes = node.input(0)->shape()->back().value();
    const int64_t block = node.Int("block_size", 128);
    // Each byte, and its high half. Taking away the next sixteens leaves both codes.
    const std::string shifted =
        op("Floor", {op("Div", {shaped(Cast(rows(0), ElementType::kFloat32), {bytes, 1}), floats({1, 16})})});
    const std::string sixteens = op("Mul", {op("Floor", {op("Div", {shifted, floats({16})})}), floats({16})});
    const std::string centred =
        shaped(op("Sub", {op("Sub", {shifted, sixteens}), floats({8})}), {2 * bytes / block, block});
    shaped(op("Mul", {centred, shaped(rows(2), {2 * bytes / block, 1})}), {2 * bytes});
    function_.mutable_node()->rbegin()->set_output(0, NameOf(node.output()));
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
  int opset_ = 0;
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
  const auto is_taken = [&](const std::string& name) {
    return model_.FindFunction(program::kDomain, name) != nullptr;
  };
  while (is_taken(program::OpName(next_name_))) ++next_name_;
  while (is_taken(program::IntegerOpName(next_integer_name_))) ++next_integer_name_;
  const bool is_integer =
      HasIntegerProducts(lowered.program) && next_integer_name_ < program::kIntegerOpNames;
  if (!is_integer && next_name_ >= program::kRegisteredOpNames) return std::nullopt;
  const std::string name =
      is_integer ? program::IntegerOpName(next_integer_name_) : program::OpName(next_name_);
  function.set_name(name);
  model_.AddFunction(std::move(function));
  return name_of_body_[std::move(body)] = name;
}

}  // namespace onnx_fuse::fuse
