#include "src/check/traits.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "passes/simplify/match.h"
#include "src/analysis/nodes.h"

namespace onnx_fuse::check {
namespace {

bool MayBeTraining(const Node& node) {
  if (!node.Is("Dropout") || node.input(2) == nullptr) return false;
  return node.input(2)->constant() == nullptr || node.input(2)->constant()->ToScalar() != 0;
}

// Whether a small change of a float operand can move a result by a whole step.
bool HasSteps(const Node& node) {
  const std::string& op = node.op_type();
  if (IsAnyOf(node, {"IsInf", "IsNaN", "Dropout", "MaxPool"}) || !node.subgraphs().empty()) return false;
  const auto is_discrete = [](const Value* output) {
    return output != nullptr && output->is_used() && output->element_type() != ElementType::kUnknown &&
           !IsFloat(output->element_type());
  };
  const bool quantizes_within =
      op == "QAttention" || absl::StrContains(op, "DynamicQuantize") || node.Int("accuracy_level", 0) > 1;
  return quantizes_within || IsAnyOf(node, {"Ceil", "Floor", "Hardmax", "Mod", "Round", "Sign"}) ||
         std::ranges::any_of(node.outputs(), is_discrete);
}

const Tensor* StoredData(const Value& value) {
  return value.constant() != nullptr ? value.constant() : value.default_value();
}

}  // namespace

const GradeInfo& Info(Grade grade) {
  static constexpr GradeInfo kGrades[] = {{"exact", 0, 0},
                                          {"float64", 0x1p-52, 1e-10},
                                          {"float32", 0x1p-23, 2e-5},
                                          {"float16", 0x1p-10, 1e-2},
                                          {"bfloat16", 0x1p-7, 5e-2}};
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

Grade Traits::grade() const { return bfloat16_products ? Grade::kBfloat16 : std::max(values, weights); }

Traits& Traits::operator|=(const Traits& other) {
  values = std::max(values, other.values);
  weights = std::max(weights, other.weights);
  for (const auto flag :
       {&Traits::bfloat16_products, &Traits::varies, &Traits::inexact, &Traits::stepwise, &Traits::random}) {
    this->*flag |= other.*flag;
  }
  return *this;
}

bool IsRandomOp(std::string_view op_type) {
  return op_type.starts_with("Random") || op_type == "Bernoulli" || op_type == "Multinomial";
}

ModelTraits::ModelTraits(const Model& expanded, const Model& stored) {
  stored.ForEachNode([&](const Node& node) {
    const auto code = analysis::ProgramOf(node);
    if (!code) return;
    for (const int index : analysis::BlockScaleInputs(*code)) {
      const Value* scales = node.input(index);
      if (scales != nullptr && scales->element_type() == ElementType::kBfloat16)
        unrounded_weights_.insert(scales->name());
    }
    if (!program::UsesBFloat16Products(*code)) return;
    for (const Value* output : node.outputs()) {
      if (output != nullptr) bfloat16_results_.insert(output->name());
    }
  });
  expanded.ForEachNode([&](const Node& node) {
    Traits traits = OfOperands(node);
    const bool is_computed = traits.inexact;
    if ((node.domain().empty() && IsRandomOp(node.op_type())) || MayBeTraining(node)) {
      if (node.output() != nullptr) random_values_.insert(node.output()->name());
      traits |= {.varies = true, .inexact = true, .random = true};
    }
    for (const Value* input : node.inputs()) {
      const Tensor* data = input != nullptr ? StoredData(*input) : nullptr;
      if (data == nullptr || data->size() < kMinWeightSize || data->type() == ElementType::kBool) continue;
      const bool is_quantized = BitWidth(data->type()) > 0 && BitWidth(data->type()) <= 8;
      if (is_quantized) quantized_weights_ += data->size();
      traits.inexact |= traits.varies && (is_quantized || IsFloat(data->type()));
    }
    for (const Value* output : node.outputs()) {
      if (output == nullptr) continue;
      Traits& own = values_[output->name()] = traits;
      own.bfloat16_products |= bfloat16_results_.contains(output->name());
      AddType(*output, is_computed, own);
    }
  });
}

Traits ModelTraits::OfOperands(const Node& node) const {
  Traits traits;
  // A shape owes nothing to its tensor's values.
  if (IsAnyOf(node, {"Shape", "Size"})) return traits;
  for (const Value* input : node.inputs()) {
    const Traits operand = Of(input);
    traits |= operand;
    traits.stepwise |= operand.inexact && IsFloat(input->element_type()) && HasSteps(node);
  }
  for (const Graph* graph : node.subgraphs()) {
    for (const Value* output : graph->outputs()) traits |= Of(output);
  }
  return traits;
}

void ModelTraits::AddType(const Value& value, bool is_computed, Traits& traits) const {
  const Grade grade =
      unrounded_weights_.contains(value.name()) ? Grade::kFloat32 : GradeOf(value.element_type());
  // Where kernels multiply in bfloat16, that type only carries their operands.
  if (grade == Grade::kBfloat16 && !bfloat16_results_.empty()) {
    traits.bfloat16_products = true;
  } else {
    traits |= is_computed ? Traits{.values = grade} : Traits{.weights = grade};
  }
}

Traits ModelTraits::Of(std::string_view value_name) const {
  const auto it = values_.find(value_name);
  return it == values_.end() ? Traits() : it->second;
}

Traits ModelTraits::Of(const Value* value) const {
  if (value == nullptr) return {};
  if (value->producer() != nullptr) return Of(value->name());
  const bool is_fed = StoredData(*value) == nullptr;
  Traits traits{.varies = is_fed,
                .inexact = is_fed && (IsFloat(value->element_type()) || value->type().container)};
  AddType(*value, is_fed, traits);
  return traits;
}

}  // namespace onnx_fuse::check
