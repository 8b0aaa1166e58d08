#include "tests/support/models.h"

#include <algorithm>
#include <cmath>
#include <random>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "onnx/checker.h"
#include "src/io/load.h"
#include "src/ir/print.h"
#include "src/runner/runtime.h"

namespace onnx_fuse::testing {
namespace {

// While this lives, the trial loads of all tests share one worker.
const absl::StatusOr<runner::Runtime> kWarmRuntime = runner::Runtime::Start({.library = "bundled"});

template <typename T>
T OrThrow(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

// `number` gives multiples of 1/256 below 4, which float16 holds exactly.
Tensor MakeTensor(ElementType type, const std::vector<int64_t>& dims, const std::function<float()>& number) {
  std::string bytes;
  const auto append = [&](auto value) {
    bytes.append(reinterpret_cast<const char*>(&value), BitWidth(type) / 8);
  };
  for (int64_t i = Product(Shape(dims.begin(), dims.end())).value(); i > 0; --i) {
    const float value = number();
    switch (type) {
      case ElementType::kFloat32:
        append(value);
        break;
      case ElementType::kFloat64:
        append(static_cast<double>(value));
        break;
      case ElementType::kFloat16:
        append(static_cast<_Float16>(value));
        break;
      case ElementType::kBfloat16:
        append(std::bit_cast<uint32_t>(value) >> 16);
        break;
      case ElementType::kBool:
        append(value > 0);
        break;
      default:
        append(static_cast<int64_t>(std::abs(value) * 256) % 4);
    }
  }
  return Tensor::FromBytes(type, dims, std::move(bytes));
}

std::map<std::string, Tensor> MakeInputs(const Model& model, const Trial& trial,
                                         std::map<std::string, int64_t> sizes) {
  std::mt19937 random(1);
  int64_t next_size = 2;
  const auto size_of = [&](std::string_view name) {
    return sizes.contains(std::string(name)) ? sizes[std::string(name)]
                                             : sizes[std::string(name)] = next_size++;
  };
  std::map<std::string, Tensor> inputs = trial.inputs;
  for (const Value* input : model.graph().inputs()) {
    if (inputs.contains(input->name()) || input->default_value()) continue;
    std::vector<int64_t> dims;
    for (const Dim& dim : input->shape().value()) dims.push_back(std::llround(dim.Evaluate(size_of)));
    inputs.emplace(input->name(), MakeTensor(input->element_type(), dims,
                                             [&] { return static_cast<float>(random() % 1025) / 256 - 2; }));
  }
  return inputs;
}

std::map<std::string, Tensor> RunModel(std::string_view bytes, const std::map<std::string, Tensor>& inputs,
                                       const runner::SessionOptions& options) {
  runner::Session session = OrThrow(runner::Session::FromBytes(bytes, options));
  std::vector<runner::Input> feeds;
  feeds.reserve(inputs.size());
  for (const auto& [name, tensor] : inputs) {
    feeds.push_back(
        {name, {static_cast<int32_t>(tensor.type()), tensor.dims(), tensor.bytes(), tensor.strings()}});
  }
  std::map<std::string, Tensor> outputs;
  for (runner::Tensor& output : OrThrow(session.Run(feeds))) {
    const auto type = static_cast<ElementType>(output.type);
    outputs.emplace(session.output_names()[outputs.size()],
                    type == ElementType::kString ? Tensor::FromStrings(output.shape, output.strings)
                                                 : Tensor::FromBytes(type, output.shape, output.bytes));
  }
  return outputs;
}

void ExpectClose(const Tensor& expected, const Tensor& actual, double tolerance) {
  ASSERT_EQ(TypeName(actual.type()), TypeName(expected.type()));
  ASSERT_EQ(actual.dims(), expected.dims());
  if (!IsFloat(expected.type())) {
    EXPECT_TRUE(actual == expected);
    return;
  }
  const std::vector<double> want = *expected.ToDoubles();
  const std::vector<double> got = *actual.ToDoubles();
  double scale = 0;
  for (const double value : want) scale = std::max(scale, std::isfinite(value) ? std::abs(value) : 0);
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    ASSERT_NEAR(got[i], want[i], tolerance * scale) << "at element " << i;
  }
}

}  // namespace

std::string ModelBytes(std::string_view text, int opset) {
  const std::string header =
      absl::StripLeadingAsciiWhitespace(text).starts_with('<')
          ? ""
          : absl::StrCat(R"(<ir_version: 10, opset_import: ["": )", opset, R"(, "com.microsoft": 1]>)");
  onnx::ModelProto proto = OrThrow(ReadModelText(absl::StrCat(header, text))).proto;
  std::mt19937 random(2);
  ForEachTensor(proto, [&](onnx::TensorProto& tensor) {
    if (TensorTable().Read(tensor).ok()) return;
    const auto number = [&] {
      return static_cast<float>(128 + random() % 257) / (random() % 2 == 0 ? 256.F : -256.F);
    };
    EmbedTensor(MakeTensor(static_cast<ElementType>(tensor.data_type()),
                           {tensor.dims().begin(), tensor.dims().end()}, number),
                tensor);
  });
  return proto.SerializeAsString();
}

std::unique_ptr<Model> Parse(std::string_view text, int opset) {
  return OrThrow(FuseBytes(ModelBytes(text, opset), {}, {})).model;
}

void ExpectSameOutputs(std::string_view original_bytes, const Model& candidate, const Trial& trial) {
  SCOPED_TRACE(ToText(candidate));
  const std::string bytes = OrThrow(Serialize(candidate));
  onnx::ModelProto proto;
  ASSERT_TRUE(proto.ParseFromString(bytes));
  EXPECT_NO_THROW(onnx::checker::check_model(proto, /*full_check=*/true));
  std::vector<runner::SessionOptions> ways = {{}};
  if (!trial.ops_library.empty()) ways.push_back({.ops_library = trial.ops_library});
  for (const auto& sizes : trial.sizes) {
    const std::map<std::string, Tensor> inputs = MakeInputs(candidate, trial, sizes);
    const std::map<std::string, Tensor> expected = RunModel(original_bytes, inputs, {});
    for (const runner::SessionOptions& way : ways) {
      const std::map<std::string, Tensor> actual = RunModel(bytes, inputs, way);
      EXPECT_EQ(actual.size(),
                trial.options.outputs.empty() ? expected.size() : trial.options.outputs.size());
      for (const auto& [name, tensor] : actual) {
        SCOPED_TRACE(absl::StrCat("output ", name, way.ops_library.empty() ? "" : ", with the library"));
        ExpectClose(expected.at(name), tensor, trial.tolerance);
      }
    }
  }
}

FuseResult Optimize(std::string_view text, const Trial& trial, const Pipeline& pipeline) {
  const std::string bytes = ModelBytes(text, trial.opset);
  Options options = trial.options;
  options.verify = true;
  FuseResult result = OrThrow(FuseBytes(bytes, options, pipeline));
  ExpectSameOutputs(bytes, *result.model, trial);
  return result;
}

std::string Ops(const Graph& graph) {
  return absl::StrJoin(graph.nodes(), " ", [](std::string* out, const Node* node) {
    *out += node->op_type();
    for (const Graph* subgraph : node->subgraphs()) absl::StrAppend(out, "[", Ops(*subgraph), "]");
  });
}

Value& FindValue(const Model& model, std::string_view name) {
  for (const Graph* graph : model.graphs()) {
    std::vector<Value*> values = graph->inputs();
    std::ranges::copy(graph->initializers(), std::back_inserter(values));
    for (const Node* node : graph->nodes()) std::ranges::copy(node->outputs(), std::back_inserter(values));
    for (Value* value : values) {
      if (value != nullptr && value->name() == name) return *value;
    }
  }
  throw std::runtime_error(absl::StrCat("no value is named ", name));
}

FuseResult OptimizeRepeatably(std::string_view text, const Trial& trial) {
  FuseResult result = Optimize(text, trial);
  const std::string bytes = Serialize(*result.model).value();
  for (const std::string& input : {ModelBytes(text, trial.opset), bytes}) {
    const FuseResult again = FuseBytes(input, trial.options).value();
    EXPECT_TRUE(Serialize(*again.model).value() == bytes) << "another run gives " << Ops(again);
  }
  return result;
}

}  // namespace onnx_fuse::testing
