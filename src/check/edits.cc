#include "src/check/edits.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/container/flat_hash_set.h"
#include "src/check/traits.h"

namespace onnx_fuse::check {
namespace {

constexpr int64_t kMinWeightSize = 16;
constexpr int64_t kMaxWeightSize = 1 << 20;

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

class Jiggler {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a check must give the same verdict each time.
  explicit Jiggler(double relative) : factor_(1 - relative, 1 + relative) {}

  Tensor operator()(const Tensor& tensor) {
    if (!IsFloat(tensor.type())) return tensor;
    std::vector<double> values = *tensor.ToDoubles();
    for (double& value : values) value *= value == std::trunc(value) ? 1 : factor_(random_);
    return inputs::FromDoubles(tensor.type(), tensor.dims(), values);
  }

 private:
  std::mt19937_64 random_;
  std::uniform_real_distribution<double> factor_;
};

}  // namespace

Edit PinSeeds(bool by_name) {
  return [by_name](ModelFile& file) {
    Pin(*file.proto.mutable_graph()->mutable_node(), by_name);
    for (onnx::FunctionProto& function : *file.proto.mutable_functions())
      Pin(*function.mutable_node(), false);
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
    ExposeValues(std::move(computed))(file);
  };
}

inputs::Feed Jiggle(inputs::Feed feed, double relative) {
  Jiggler jiggle(relative);
  for (auto& [name, tensor] : feed) tensor = jiggle(tensor);
  return feed;
}

Edit JiggleWeights(double relative) {
  return [relative](ModelFile& file) {
    Jiggler jiggle(relative);
    ForEachTensor(file.proto, [&](onnx::TensorProto& proto) {
      const absl::StatusOr<Tensor> tensor = file.tensors.Read(proto);
      if (!tensor.ok() || !IsFloat(tensor->type())) return;
      if (tensor->size() < kMinWeightSize || tensor->size() > kMaxWeightSize) return;
      const std::string name = proto.name();
      proto.Clear();
      proto.set_name(name);
      file.tensors.Write(jiggle(*tensor), proto);
    });
  };
}

}  // namespace onnx_fuse::check
