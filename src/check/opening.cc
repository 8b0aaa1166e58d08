#include "src/check/opening.h"

#include <algorithm>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "onnx/defs/attr_proto_util.h"
#include "src/check/edits.h"
#include "src/ir/type.h"

namespace onnx_fuse::check {
namespace {

using onnx::GraphProto;
using onnx::NodeProto;

constexpr int kCountersOfLoop = 2;  // Its inputs and its body's start with a count and a condition.

enum class Mention { kDefinition, kUse };

void ForEachName(GraphProto& graph, const std::function<void(std::string&, Mention)>& visit) {
  for (auto& input : *graph.mutable_input()) visit(*input.mutable_name(), Mention::kDefinition);
  for (auto& weight : *graph.mutable_initializer()) visit(*weight.mutable_name(), Mention::kDefinition);
  for (auto& info : *graph.mutable_value_info()) visit(*info.mutable_name(), Mention::kUse);
  for (auto& output : *graph.mutable_output()) visit(*output.mutable_name(), Mention::kUse);
  for (NodeProto& node : *graph.mutable_node()) {
    visit(*node.mutable_name(), Mention::kDefinition);
    for (std::string& name : *node.mutable_input()) visit(name, Mention::kUse);
    for (std::string& name : *node.mutable_output()) visit(name, Mention::kDefinition);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) ForEachName(*attribute.mutable_g(), visit);
    }
  }
}

// Gives all that the graph defines other names.
void SetApart(GraphProto& graph) {
  absl::flat_hash_set<std::string> own;
  ForEachName(graph, [&](std::string& name, Mention mention) {
    if (mention == Mention::kDefinition && !name.empty()) own.insert(name);
  });
  ForEachName(graph, [&](std::string& name, Mention) { name += own.contains(name) ? "#earlier" : ""; });
}

const onnx::AttributeProto& AttributeOf(const NodeProto& node, std::string_view name) {
  const auto found = std::ranges::find(node.attribute(), name, &onnx::AttributeProto::name);
  return found == node.attribute().end() ? onnx::AttributeProto::default_instance() : *found;
}

void Declare(onnx::ValueInfoProto& scalar, const std::string& name, ElementType type) {
  scalar.set_name(name);
  TypeToProto({type, Shape()}, &Dim::ToString, *scalar.mutable_type());
}

// Appends nodes to a graph.
class Writer {
 public:
  Writer(GraphProto& graph, std::string prefix) : graph_(graph), prefix_(std::move(prefix)) {}

  std::string Op(const char* op_type, const std::vector<std::string>& inputs,
                 const std::vector<onnx::AttributeProto>& attributes = {}, const std::string& output = "") {
    NodeProto& node = *graph_.add_node();
    node.set_op_type(op_type);
    node.set_name(absl::StrCat(prefix_, "#", graph_.node_size()));
    node.mutable_input()->Add(inputs.begin(), inputs.end());
    node.mutable_attribute()->Add(attributes.begin(), attributes.end());
    node.add_output(output.empty() ? node.name() : output);
    return node.output(0);
  }

  std::string Cast(const std::string& value, ElementType to) {
    return Op("Cast", {value}, {onnx::MakeAttribute("to", static_cast<int64_t>(to))});
  }

  std::string Scalar(float value, ElementType type) {
    onnx::TensorProto tensor;
    EmbedTensor(Tensor::From<float>(ElementType::kFloat32, {}, {value}), tensor);
    return Cast(Op("Constant", {}, {onnx::MakeAttribute("value", tensor)}), type);
  }

 private:
  GraphProto& graph_;
  std::string prefix_;
};

// Removes the node, and all after it.
NodeProto CutBefore(GraphProto& graph, const std::string& name) {
  auto& nodes = *graph.mutable_node();
  const auto place = std::ranges::find(nodes, name, &NodeProto::name);
  NodeProto node = *place;
  nodes.erase(place, nodes.end());
  graph.mutable_value_info()->MergeFrom(graph.output());
  graph.clear_output();
  google::protobuf::erase_if(*graph.mutable_value_info(), [&](const onnx::ValueInfoProto& info) {
    return std::ranges::count(node.output(), info.name()) > 0;
  });
  return node;
}

absl::Status EndWith(const GraphProto& inner, std::vector<std::string> outputs, ModelFile& file) {
  GraphProto& graph = *file.proto.mutable_graph();
  graph.mutable_node()->MergeFrom(inner.node());
  graph.mutable_initializer()->MergeFrom(inner.initializer());
  graph.mutable_value_info()->MergeFrom(inner.value_info());
  graph.mutable_value_info()->MergeFrom(inner.output());
  for (const onnx::ValueInfoProto& output : inner.output()) outputs.push_back(output.name());
  std::erase(outputs, "");
  return ExposeValues(std::move(outputs))(file);
}

// A Loop with the same states, whose body picks its own slices.
NodeProto ScanAsLoop(const NodeProto& scan, GraphProto& graph) {
  const GraphProto& old = AttributeOf(scan, "body").g();
  const int states = scan.input_size() - static_cast<int>(AttributeOf(scan, "num_scan_inputs").i());
  const auto setting = [&](std::string_view name, int input) {
    const auto& values = AttributeOf(scan, name).ints();
    return input - states < values.size() ? values[input - states] : 0;
  };
  GraphProto body;
  Declare(*body.add_input(), scan.name() + "#count", ElementType::kInt64);
  Declare(*body.add_input(), scan.name() + "#goes", ElementType::kBool);
  Writer inner(body, scan.name() + "#slice");
  Declare(*body.add_output(), inner.Op("Identity", {body.input(1).name()}), ElementType::kBool);
  for (int i = states; i < scan.input_size(); ++i) {
    std::string index = body.input(0).name();
    if (setting("scan_input_directions", i) != 0)
      index = inner.Op("Sub", {inner.Scalar(-1, ElementType::kInt64), index});
    inner.Op("Gather", {scan.input(i), index}, {onnx::MakeAttribute("axis", setting("scan_input_axes", i))},
             old.input(i).name());
  }
  body.MergeFrom(old);
  body.mutable_input()->erase(body.input().begin() + kCountersOfLoop + states, body.input().end());

  Writer outer(graph, scan.name());
  NodeProto loop = scan;
  loop.set_op_type("Loop");
  loop.clear_input();
  loop.add_input(outer.Op("Gather", {outer.Op("Shape", {scan.input(states)}),
                                     outer.Scalar(setting("scan_input_axes", states), ElementType::kInt64)}));
  loop.add_input("");
  loop.mutable_input()->Add(scan.input().begin(), scan.input().begin() + states);
  loop.clear_attribute();
  *loop.add_attribute() = onnx::MakeAttribute("body", body);
  return loop;
}

}  // namespace

Edit OpenBranch(std::string node, bool condition) {
  return [node = std::move(node), condition](ModelFile& file) {
    const NodeProto choice = CutBefore(*file.proto.mutable_graph(), node);
    return EndWith(AttributeOf(choice, condition ? "then_branch" : "else_branch").g(), {}, file);
  };
}

Edit OpenIteration(std::string node, std::string counter) {
  return [node = std::move(node), counter = std::move(counter)](ModelFile& file) {
    GraphProto& graph = *file.proto.mutable_graph();
    NodeProto loop = CutBefore(graph, node);
    if (loop.op_type() == "Scan") loop = ScanAsLoop(loop, graph);
    GraphProto body = AttributeOf(loop, "body").g();
    for (onnx::AttributeProto& attribute : *loop.mutable_attribute()) SetApart(*attribute.mutable_g());

    Declare(*graph.add_input(), counter, ElementType::kInt64);
    Writer writer(graph, node);
    // Older opsets take the minimum of floats only.
    const auto real = [&](const std::string& count) { return writer.Cast(count, ElementType::kFloat32); };
    const std::string most = loop.input(0).empty() ? counter : loop.input(0);
    loop.set_input(0, writer.Cast(writer.Op("Min", {real(most), real(counter)}), ElementType::kInt64));

    absl::flat_hash_map<std::string, std::string> arguments = {
        {body.input(0).name(), counter}, {body.input(1).name(), writer.Scalar(1, ElementType::kBool)}};
    for (int i = kCountersOfLoop; i < body.input_size(); ++i) {
      while (loop.output_size() <= i - kCountersOfLoop) loop.add_output("");
      std::string& state = *loop.mutable_output(i - kCountersOfLoop);
      if (state.empty()) state = body.input(i).name();
      arguments[body.input(i).name()] = state;
    }
    ForEachName(body, [&](std::string& name, Mention mention) {
      if (mention == Mention::kUse && arguments.contains(name)) name = arguments[name];
    });
    *graph.add_node() = loop;
    return EndWith(body, {loop.output().begin(), loop.output().end()}, file);
  };
}

}  // namespace onnx_fuse::check
