#include "tests/differential/shapes.h"

#include <fmt/ranges.h>

#include "absl/container/flat_hash_map.h"

namespace onnx_fuse::differential {
namespace {

using Values = absl::flat_hash_map<std::string_view, const Expected*>;

void Collect(const Graph& graph, Values& values) {
  for (const Port& input : graph.inputs) values[input.value->name] = input.value.get();
  for (const Node& node : graph.nodes) {
    for (const Value& output : node.outputs) values[output->name] = output.get();
    for (const Attribute& attribute : node.attributes) {
      if (const auto* body = std::get_if<std::shared_ptr<const Graph>>(&attribute.value))
        Collect(**body, values);
    }
  }
}

}  // namespace

std::string WrongInference(std::span<const Graph> graphs, const Model& model) {
  Values real;
  for (const Graph& graph : graphs) Collect(graph, real);
  absl::flat_hash_map<Dim, int64_t> sizes;
  const auto holds = [&](const Dim& dim, int64_t size) {
    // A name ends in its size. Evaluate takes a broadcast for the larger size, which 0 is not.
    const auto named = [](std::string_view name) {
      return std::stoll(std::string(name.substr(name.rfind('n') + 1)));
    };
    const bool computable = !dim.HasUnknown() && dim.ToString().find("broadcast") == std::string::npos;
    return computable ? dim.Evaluate(named) == static_cast<double>(size)
                      : sizes.try_emplace(dim, size).first->second == size;
  };
  std::string fault;
  const auto check = [&](const onnx_fuse::Value* value) {
    const auto found = value != nullptr && fault.empty() ? real.find(value->name()) : real.end();
    if (found == real.end()) return;
    const Expected& expected = *found->second;
    const auto type = static_cast<int>(value->element_type());
    if ((type == 0 || type == static_cast<int>(expected.type)) &&
        (!value->shape() || std::ranges::equal(*value->shape(), expected.dims, holds))) {
      return;
    }
    fault = fmt::format("{} is inferred as {}{}, and is {}", expected.name, TypeName(value->element_type()),
                        ToString(value->shape().value_or(Shape())), expected.dims);
  };
  std::ranges::for_each(model.graph().inputs(), check);
  model.ForEachNode([&](const onnx_fuse::Node& node) { std::ranges::for_each(node.outputs(), check); });
  return fault;
}

}  // namespace onnx_fuse::differential
