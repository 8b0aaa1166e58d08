#include "src/check/edits.h"

#include <algorithm>
#include <exception>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "onnx_fuse/rewriter.h"

namespace onnx_fuse::check {
namespace {

constexpr std::string_view kComputed = "#computed";

void Pin(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, bool by_name) {
  for (onnx::NodeProto& node : nodes) {
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) Pin(*attribute.mutable_g()->mutable_node(), by_name);
    }
    const bool is_dropout = node.op_type() == "Dropout" && node.input_size() > 2;
    const bool draws =
        node.domain().empty() && (is_dropout || IsRandomOp(node.op_type())) && !node.output().empty();
    if (!draws || std::ranges::count(node.attribute(), "seed", &onnx::AttributeProto::name) > 0) continue;
    // Small enough for a float to hold.
    const int64_t seed = 1 + (by_name ? std::hash<std::string>()(node.output(0)) % (1 << 23) : 12345);
    onnx::AttributeProto& attribute = *node.add_attribute();
    attribute.set_name("seed");
    attribute.set_type(is_dropout ? onnx::AttributeProto::INT : onnx::AttributeProto::FLOAT);
    is_dropout ? attribute.set_i(seed) : attribute.set_f(seed);
  }
}

// A Gather from one element fails for the index pad / size, unless the pad is less than the size.
void GuardPad(Node& pad) {
  Rewriter rewriter(pad);
  const std::vector<int64_t>* fixed = pad.Find<std::vector<int64_t>>("pads");
  Value* pads = fixed != nullptr ? rewriter.Ints(*fixed) : pad.input(1);
  if (pads == nullptr) return;
  Value* sizes = rewriter.Op("Shape", {pad.input(0)});
  if (pad.input(3) != nullptr) sizes = rewriter.Op("Gather", {sizes, pad.input(3)});
  sizes = rewriter.Op("Concat", {sizes, sizes}, {{"axis", int64_t{0}}});
  Value* index = rewriter.Op("Div", {pads, sizes});
  rewriter.Add({.op_type = "Gather", .inputs = {rewriter.Ints({0}), index}, .name = kPadGuard});
}

bool DrawsInFunctions(const Subject& subject) {
  size_t direct = 0;
  subject.model().ForEachNode([&](const Node& node) {
    const bool draws = IsRandomOp(node.op_type()) || node.Is("Dropout");
    direct +=
        draws && node.output() != nullptr && subject.traits().random_values().contains(node.output()->name());
  });
  return direct < subject.traits().random_values().size();
}

}  // namespace

Edit Rewriting(std::function<void(Model&)> rewrite) {
  return [rewrite = std::move(rewrite)](ModelFile& file) -> absl::Status {
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, ImportExpanded(file));
    try {
      rewrite(*model);
    } catch (const std::exception& error) {
      return absl::InternalError(error.what());
    }
    file.tensors = {};
    file.proto = Export(*model, file.tensors);
    return absl::OkStatus();
  };
}

Edit PinSeeds(const Subject& model, const Subject& original, const Subject& candidate) {
  if (model.traits().random_values().empty()) return nullptr;
  // Each seed is made from its output's name if the models agree on those. Otherwise all are the same.
  const bool by_name =
      std::ranges::includes(original.traits().random_values(), candidate.traits().random_values()) &&
      !DrawsInFunctions(original) && !DrawsInFunctions(candidate);
  return [by_name](ModelFile& file) {
    Pin(*file.proto.mutable_graph()->mutable_node(), by_name);
    for (onnx::FunctionProto& function : *file.proto.mutable_functions())
      Pin(*function.mutable_node(), false);
    return absl::OkStatus();
  };
}

Edit ExposeValues(std::vector<std::string> names) {
  return [names = std::move(names)](ModelFile& file) {
    onnx::GraphProto& graph = *file.proto.mutable_graph();
    absl::flat_hash_set<std::string> exposed;
    for (const onnx::ValueInfoProto& output : graph.output()) exposed.insert(output.name());
    for (const std::string& name : names) {
      if (exposed.insert(name).second) graph.add_output()->set_name(name);
    }
    return absl::OkStatus();
  };
}

Edit CutAt(const inputs::Feed& values) {
  return [values](ModelFile& file) {
    onnx::GraphProto& graph = *file.proto.mutable_graph();
    const auto rename = [&](std::string& name) { name = values.contains(name) ? ComputedName(name) : name; };
    for (onnx::NodeProto& node : *graph.mutable_node()) std::ranges::for_each(*node.mutable_output(), rename);
    for (onnx::ValueInfoProto& info : *graph.mutable_value_info()) rename(*info.mutable_name());
    for (onnx::ValueInfoProto& info : *graph.mutable_output()) rename(*info.mutable_name());
    std::vector<std::string> computed;
    for (const auto& [name, tensor] : values) {
      onnx::ValueInfoProto& input = *graph.add_input();
      input.set_name(name);
      input.mutable_type()->mutable_tensor_type()->set_elem_type(static_cast<int32_t>(tensor.type()));
      computed.push_back(ComputedName(name));
    }
    return ExposeValues(std::move(computed))(file);
  };
}

Edit ExposeAsComputed(std::vector<std::string> names) {
  return [names = std::move(names)](ModelFile& file) {
    for (const std::string& name : names) {
      onnx::NodeProto& copy = *file.proto.mutable_graph()->add_node();
      copy.set_op_type("Identity");
      copy.add_input(name);
      copy.add_output(ComputedName(name));
      file.proto.mutable_graph()->add_output()->set_name(copy.output(0));
    }
    return absl::OkStatus();
  };
}

std::string ComputedName(const std::string& name) { return absl::StrCat(name, kComputed); }

std::string_view UncutName(std::string_view name) { return absl::StripSuffix(name, kComputed); }

bool IsReflectPad(const Node& node) {
  return node.Is("Pad") && node.String("mode") == "reflect" && node.input(0) != nullptr;
}

Edit GuardReflectPads() {
  return Rewriting([](Model& model) {
    model.ForEachNode([](Node& node) {
      if (IsReflectPad(node)) GuardPad(node);
    });
  });
}

}  // namespace onnx_fuse::check
