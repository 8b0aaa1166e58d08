#include "src/check/traits.h"

#include <algorithm>

#include "onnx/onnx_pb.h"
#include "src/analysis/nodes.h"

namespace onnx_fuse::check {
namespace {

// Works out, once for each local function, whether it draws random numbers.
class RandomFunctions {
 public:
  explicit RandomFunctions(const Model& model) : model_(model) {}

  bool Draws(const std::string& domain, const std::string& op_type) {
    const onnx::FunctionProto* function = domain.empty() ? nullptr : model_.FindFunction(domain, op_type);
    if (function == nullptr) return domain.empty() && IsRandomOp(op_type);
    if (const auto [it, is_new] = draws_.try_emplace(function, false); !is_new) return it->second;
    const bool draws = AnyDraws(function->node());
    return draws_[function] = draws;
  }

 private:
  bool AnyDraws(const google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes) {
    return std::ranges::any_of(nodes, [&](const onnx::NodeProto& node) {
      return Draws(node.domain(), node.op_type()) ||
             std::ranges::any_of(node.attribute(),
                                 [&](const auto& attribute) { return AnyDraws(attribute.g().node()); });
    });
  }

  const Model& model_;
  absl::flat_hash_map<const onnx::FunctionProto*, bool> draws_;
};

bool MayBeTraining(const Node& node) {
  if (!node.Is("Dropout") || node.input(2) == nullptr) return false;
  return node.input(2)->constant() == nullptr || node.input(2)->constant()->ToScalar() != 0;
}

}  // namespace

const GradeInfo& Info(Grade grade) {
  static constexpr GradeInfo kGrades[] = {{"exact", 0, 0},
                                          {"float64", 1e-10, 0x1p-48},
                                          {"float32", 2e-5, 0x1p-20},
                                          {"float16", 1e-2, 0x1p-10},
                                          {"bfloat16", 5e-2, 0x1p-8}};
  return kGrades[static_cast<int>(grade)];
}

Grade GradeOf(ElementType type) {
  switch (type) {
    case ElementType::kFloat64:
      return Grade::kFloat64;
    case ElementType::kFloat32:
      return Grade::kFloat32;
    case ElementType::kFloat16:
      return Grade::kFloat16;
    case ElementType::kBfloat16:
      return Grade::kBfloat16;
    default:
      return Grade::kExact;
  }
}

Traits& Traits::operator|=(const Traits& other) {
  grade = std::max(grade, other.grade);
  random |= other.random;
  return *this;
}

bool IsRandomOp(std::string_view op_type) {
  return op_type.starts_with("Random") || op_type == "Bernoulli" || op_type == "Multinomial";
}

ModelTraits::ModelTraits(const Model& model) {
  RandomFunctions functions(model);
  model.ForEachNode([&](const Node& node) {
    const bool draws = functions.Draws(node.domain(), node.op_type()) || MayBeTraining(node);
    if (draws && node.output() != nullptr) random_values_.insert(node.output()->name());
    Traits traits{.random = draws};
    // A shape owes nothing to its tensor's precision.
    if (!node.Is("Shape") && !node.Is("Size")) {
      for (const Value* input : node.inputs()) traits |= Of(input);
    }
    for (const Graph* graph : node.subgraphs()) {
      for (const Value* output : graph->outputs()) traits |= Of(output);
    }
    if (const auto code = analysis::ProgramOf(node); code && program::UsesBFloat16Products(*code)) {
      traits.grade = Grade::kBfloat16;
    }
    for (const Value* output : node.outputs()) {
      if (output != nullptr) (values_[output->name()] = traits) |= {GradeOf(output->element_type())};
    }
  });
}

Traits ModelTraits::Of(std::string_view value_name) const {
  const auto it = values_.find(value_name);
  return it == values_.end() ? Traits() : it->second;
}

Traits ModelTraits::Of(const Value* value) const {
  if (value == nullptr) return {};
  return value->producer() ? Of(value->name()) : Traits{GradeOf(value->element_type())};
}

}  // namespace onnx_fuse::check
