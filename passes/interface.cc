#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "onnx/onnx_pb.h"
#include "onnx_fuse/rewriter.h"
#include "passes/prepare.h"
#include "src/ir/editor.h"
#include "src/ir/infer.h"
#include "src/ir/resize.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

using Pins = absl::flat_hash_map<Dim, std::set<int64_t>>;

Value* Named(const std::vector<Value*>& values, const std::string& name) {
  const auto it =
      std::ranges::find_if(values, [&](const Value* value) { return value && value->name() == name; });
  return it == values.end() ? nullptr : *it;
}

absl::Status NoSuch(std::string_view kind, const std::string& name, const std::vector<Value*>& values) {
  const auto quote = [](std::string* out, const Value* value) {
    absl::StrAppend(out, "'", value->name(), "'");
  };
  return absl::InvalidArgumentError(absl::StrCat("there is no ", kind, " named '", name, "'; the ", kind,
                                                 "s are ", absl::StrJoin(values, ", ", quote)));
}

void DeclareConstantSizes(Value& value) {
  if (!value.shape() || !Editor::Declared(value)) return;
  auto info = std::make_shared<onnx::ValueInfoProto>(*Editor::Declared(value));
  onnx::TensorShapeProto& shape = *info->mutable_type()->mutable_tensor_type()->mutable_shape();
  if (shape.dim_size() != value.rank()) shape.clear_dim();
  for (int i = 0; i < value.rank(); ++i) {
    auto& dim = i < shape.dim_size() ? *shape.mutable_dim(i) : *shape.add_dim();
    if ((*value.shape())[i].is_constant()) dim.set_dim_value((*value.shape())[i].value());
  }
  Editor::Declared(value) = std::move(info);
}

// Adds the sizes that it pins to `pinned`.
absl::Status Pin(Value& input, const std::vector<int64_t>& sizes, Pins& pinned) {
  if (input.element_type() == ElementType::kUnknown) {
    return absl::InvalidArgumentError(absl::StrCat("the input '", input.name(), "' is not a tensor"));
  }
  Shape shape = input.shape().value_or(UnknownShape(sizes.size()));
  absl::Status mismatch = absl::InvalidArgumentError(
      absl::StrCat("the input '", input.name(), "' has the shape ", ToString(shape), ", which cannot be [",
                   absl::StrJoin(sizes, ","), "]"));
  if (shape.size() != sizes.size()) return mismatch;
  for (size_t i = 0; i < sizes.size(); ++i) {
    if (sizes[i] < 0) continue;
    if (shape[i].is_constant() && shape[i] != sizes[i]) return mismatch;
    if (!shape[i].is_constant()) pinned[shape[i]].insert(sizes[i]);
    shape[i] = sizes[i];
  }
  Editor::MutableType(input).shape = std::move(shape);
  return absl::OkStatus();
}

std::set<std::string> DisputedResizes(const Model& model) {
  std::set<std::string> names;
  model.ForEachNode([&](const Node& node) {
    if (HasDisputedSize(node)) names.insert(node.name());
  });
  return names;
}

}  // namespace

void FreezeInitializers(onnx::GraphProto& graph) {
  std::set<std::string_view> names;
  for (const onnx::TensorProto& tensor : graph.initializer()) names.insert(tensor.name());
  google::protobuf::erase_if(*graph.mutable_input(),
                             [&](const onnx::ValueInfoProto& input) { return names.contains(input.name()); });
}

absl::Status PinInputShapes(Model& model, const std::map<std::string, std::vector<int64_t>>& shapes) {
  const std::vector<Value*>& inputs = model.graph().inputs();
  const std::set<std::string> disputed_before = DisputedResizes(model);
  Pins pinned;
  for (const auto& [name, sizes] : shapes) {
    Value* input = Named(inputs, name);
    if (input == nullptr) return NoSuch("input", name, inputs);
    ABSL_RETURN_IF_ERROR(Pin(*input, sizes, pinned));
  }
  for (Value* input : inputs) {
    if (!input->shape()) continue;
    for (Dim& size : *Editor::MutableType(*input).shape) {
      const auto it = pinned.find(size);
      if (it != pinned.end() && it->second.size() == 1) size = *it->second.begin();
    }
    DeclareConstantSizes(*input);
  }
  InferGraph(model.graph());
  for (const std::string& name : DisputedResizes(model)) {
    if (disputed_before.contains(name)) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        "at these sizes ONNX Runtime infers one shape for node '", name,
        "' and computes another, which can break the model; leave the sizes that it scales at -1"));
  }
  return absl::OkStatus();
}

void PinOutputShapes(Model& model) {
  for (Value* output : model.graph().outputs()) DeclareConstantSizes(*output);
}

absl::Status SelectOutputs(Model& model, const std::vector<std::string>& names) {
  Graph& graph = model.graph();
  std::vector<Value*> candidates = graph.outputs();
  for (const Node* node : graph.nodes()) std::ranges::copy(node->outputs(), std::back_inserter(candidates));
  std::vector<Value*> outputs;
  for (const std::string& name : names) {
    Value* value = Named(candidates, name);
    if (value == nullptr) return NoSuch("output", name, graph.outputs());
    if (!value->is_output()) {
      if (!value->shape() && !value->type().container) {
        return absl::InvalidArgumentError(
            absl::StrCat("'", name, "' cannot be an output, since its rank is unknown"));
      }
      Editor::Declared(*value) = nullptr;
    }
    if (std::ranges::count(outputs, value) == 0) outputs.push_back(value);
  }
  Editor::SetOutputs(graph, std::move(outputs));
  model.ForEachNode(Rewriter::RemoveIfUnused);
  return absl::OkStatus();
}

}  // namespace onnx_fuse
