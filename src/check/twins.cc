#include "src/check/twins.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "src/check/edits.h"
#include "src/inputs/roles.h"
#include "src/ir/editor.h"

namespace onnx_fuse::check {
namespace {

using Sites = Recipe::Sites;

// Whether ONNX Runtime has a float64 kernel for the node, from 1.18 on.
bool CanWiden(const Node& node) {
  const bool has_kernel =
      node.Is("SkipLayerNormalization", kMicrosoftDomain) || IsAnyOf(node, {"Add",
                                                                            "BatchNormalization",
                                                                            "CumSum",
                                                                            "Div",
                                                                            "Einsum",
                                                                            "Exp",
                                                                            "Gemm",
                                                                            "LayerNormalization",
                                                                            "Log",
                                                                            "LogSoftmax",
                                                                            "MatMul",
                                                                            "Mul",
                                                                            "Pow",
                                                                            "Reciprocal",
                                                                            "ReduceLogSumExp",
                                                                            "ReduceMean",
                                                                            "ReduceSum",
                                                                            "ReduceSumSquare",
                                                                            "Sigmoid",
                                                                            "Sin",
                                                                            "Softmax",
                                                                            "Sqrt",
                                                                            "Sub",
                                                                            "Sum",
                                                                            "Tanh"});
  const auto is_typed = [](const Value* input) {
    return input == nullptr || input->element_type() != ElementType::kUnknown;
  };
  return has_kernel && HasOperands(node) && node.outputs().size() == 1 &&
         std::ranges::all_of(node.inputs(), is_typed) &&
         GradeOf(node.output()->element_type()) > Grade::kFloat64;
}

// ONNX Runtime's own is a difference from 1, even in float64.
Value* ExactSigmoid(Rewriter& rewriter, Value* x) {
  Value* one = rewriter.Constant(Tensor::From(ElementType::kFloat64, {}, std::vector{1.0}));
  return rewriter.Op("Reciprocal",
                     {rewriter.Op("Add", {rewriter.Op("Exp", {rewriter.Op("Neg", {x})}), one})});
}

void WidenNodes(Model& model) {
  const ModelTraits traits(model, model);
  absl::flat_hash_map<const Value*, Value*> wide;
  std::vector<Node*> nodes;
  model.ForEachNode([&](Node& node) {
    // Sizes that are computed in floats depend on how those round.
    const bool may_be_size =
        node.output() != nullptr && !traits.Of(node.output()).inexact && node.output()->rank() <= 1;
    if (CanWiden(node) && !may_be_size) nodes.push_back(&node);
  });
  for (Node* node : nodes) {
    if (node->removed()) continue;
    Rewriter rewriter(*node);
    const auto cast = [&](Value* value, ElementType to) {
      return rewriter.Op("Cast", {value}, {{"to", static_cast<int64_t>(to)}});
    };
    std::vector<Value*> operands = node->inputs();
    for (Value*& operand : operands) {
      if (operand == nullptr || !IsFloat(operand->element_type())) continue;
      operand = wide.contains(operand) ? wide[operand] : cast(operand, ElementType::kFloat64);
    }
    Value* result =
        node->Is("Sigmoid")
            ? ExactSigmoid(rewriter, operands[0])
            : rewriter.Add({node->op_type(), node->domain(), operands, node->attributes()}).output();
    Value* narrow = cast(result, node->output()->element_type());
    wide[narrow] = result;
    Rewriter::Replace(node->output(), narrow);
  }
}

bool IsWhole(double value) { return value == std::trunc(value); }

// Scales each float by a random factor near 1. Whole numbers stay, since they may be masks or sizes.
class Nudger {
 public:
  Nudger(double relative, int seed) : random_(seed), factor_(1 - relative, 1 + relative) {}

  Tensor operator()(const Tensor& tensor) {
    if (!IsFloat(tensor.type())) return tensor;
    std::vector<double> values = *tensor.ToDoubles();
    for (double& value : values) value *= IsWhole(value) ? 1 : factor_(random_);
    return inputs::FromDoubles(tensor.type(), tensor.dims(), values);
  }

 private:
  std::mt19937_64 random_;
  std::uniform_real_distribution<double> factor_;
};

bool IsArithmetic(const Node& node) {
  return IsAnyOf(node, {"Add", "BatchNormalization", "Conv", "Div", "Gemm", "MatMul", "Mul", "Sub"});
}

void NudgeWeights(Model& model, const ModelTraits& traits, Nudger nudge, bool settings_too) {
  // The smaller weights upset the same roundings.
  constexpr int64_t kMaxSize = 1 << 18;
  std::set<const Value*> seen;
  model.ForEachNode([&](Node& node) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      Value* input = node.input(i);
      const Tensor* data = input != nullptr ? input->constant() : nullptr;
      if (data == nullptr || !IsFloat(data->type()) || data->size() > kMaxSize) continue;
      const bool is_setting = data->size() < kMinWeightSize;
      if (is_setting && !(settings_too && IsArithmetic(node) && traits.Of(node.output()).inexact)) continue;
      if (is_setting || input->producer() != nullptr) {
        Rewriter::SetInput(node, i, Rewriter(node).Constant(nudge(*data)));
      } else if (seen.insert(input).second) {
        Editor::SetData(*input, nudge(*data));
      }
    }
  });
}

// An accuracy level lets a runtime round a product's operand to 8 bits, but does not oblige it to.
void DropAccuracyLevels(Model& model) {
  model.ForEachNode([](Node& node) {
    if (node.Int("accuracy_level", 0) > 1) Rewriter::SetAttribute(node, {"accuracy_level", int64_t{0}});
  });
}

// Rounds float32 operands to a narrower type, where they are read.
class Narrower {
 public:
  Narrower(const ModelTraits& traits, const Model& candidate, const Recipe& recipe, int draw)
      : traits_(traits), recipe_(recipe), scale_(std::exp2(-0.137 * draw)) {
    candidate.ForEachNode([&](const Node& node) {
      for (const Value* input : node.inputs()) {
        if (input != nullptr && input->constant() != nullptr) kept_[input->name()] = input->constant();
      }
    });
  }

  void Run(Model& model) {
    std::vector<Use> uses;
    model.ForEachNode([&](Node& node) {
      for (int i = 0; i < node.inputs().size(); ++i) {
        if (Rounds({&node, i})) uses.push_back({&node, i});
      }
    });
    absl::flat_hash_map<std::pair<const Graph*, const Value*>, Value*> rounded;
    for (const auto& [node, index] : uses) {
      Value*& operand = rounded[{&node->graph(), node->input(index)}];
      if (operand == nullptr) operand = Round(Rewriter(*node), node->input(index));
      Rewriter::SetInput(*node, index, operand);
    }
  }

 private:
  // The constant that a value is, or is picked from.
  static const Value* WeightBehind(const Value* value) {
    while (value->constant() == nullptr) {
      Node* mover = value->producer();
      if (mover == nullptr || !HasOperands(*mover) || !inputs::MovesElements({mover, 0})) return nullptr;
      value = mover->input(0);
    }
    return IsFloat(value->element_type()) ? value : nullptr;
  }

  bool IsKept(const Value* weight) const {
    const Tensor& data = *weight->constant();
    if (data.size() < kMinWeightSize && std::ranges::all_of(*data.ToDoubles(), IsWhole)) return true;
    const auto found = kept_.find(weight->name());
    return found != kept_.end() && *found->second == data;
  }

  static int RoundedOperandsOfProduct(const Node& node) {
    const std::string& op = node.op_type();
    if (IsAnyOf(node, {"Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"}) || op == "FusedMatMul") return 2;
    return op.ends_with("Attention") ? 3 : 0;
  }

  bool Rounds(const Use& use) const {
    const Node& node = *use.node;
    const Value* operand = node.input(use.index);
    if (operand == nullptr || operand->element_type() != ElementType::kFloat32) return false;
    // What is only moved is rounded where it arrives.
    if (inputs::MovesElements(use) || !traits_.Of(node.output()).inexact) return false;
    if (recipe_.sites == Sites::kProducts) {
      const Value* factor = node.input(1);
      return use.index < RoundedOperandsOfProduct(node) &&
             !(factor != nullptr && factor->constant() != nullptr && IsKept(factor));
    }
    if (const Value* weight = WeightBehind(operand)) {
      const bool is_setting = weight->constant()->size() < kMinWeightSize;
      const bool takes_settings = recipe_.sites == Sites::kEverywhere && IsArithmetic(node);
      return !IsKept(weight) && (!is_setting || takes_settings);
    }
    return recipe_.sites == Sites::kEverywhere && traits_.Of(operand).inexact;
  }

  // Veltkamp's splitting keeps the leading bits, in any opset. Scaling first moves the grid of this draw.
  Value* Round(Rewriter rewriter, Value* value) const {
    constexpr float kHuge = 1e30;  // Masks hold larger numbers, on which the splitting would overflow.
    const auto with = [&](const char* op, Value* operand, float number) {
      return rewriter.Op(op, {operand, FloatScalar(rewriter, number)});
    };
    if (recipe_.sites != Sites::kProducts) value = with("Max", value, -kHuge);
    if (scale_ != 1) value = with("Mul", value, scale_);
    Value* spread = with("Mul", value, Info(recipe_.narrow).ulp / Info(Grade::kFloat32).ulp + 1);
    value = rewriter.Op("Sub", {spread, rewriter.Op("Sub", {spread, value})});
    return scale_ == 1 ? value : with("Div", value, scale_);
  }

  const ModelTraits& traits_;
  const Recipe& recipe_;
  float scale_;
  absl::flat_hash_map<std::string_view, const Tensor*> kept_;
};

}  // namespace

Edit Widen() { return Rewriting(WidenNodes); }

Recipe Recipe::For(const Traits& original, const Traits& candidate) {
  Traits both = original;
  both |= candidate;
  Recipe recipe{std::max(original.values, std::min(both.grade(), Grade::kFloat32))};
  recipe.stepwise = both.stepwise && recipe.nudge <= Grade::kFloat32;
  if (candidate.values > Grade::kFloat32) {
    std::tie(recipe.sites, recipe.narrow) = std::pair(Sites::kEverywhere, candidate.values);
  } else if (both.bfloat16_products) {
    std::tie(recipe.sites, recipe.narrow) = std::pair(Sites::kProducts, Grade::kBfloat16);
  } else if (candidate.weights > std::max(original.weights, Grade::kFloat32)) {
    std::tie(recipe.sites, recipe.narrow) = std::pair(Sites::kWeights, candidate.weights);
  }
  return recipe;
}

Twin::Twin(const Execution& original, const Subject& candidate, const Recipe& recipe, int draw)
    : nudge_(Info(recipe.nudge).ulp * (recipe.stepwise ? 2 << draw : 1)),
      draw_(draw),
      execution_(original.With(Rewriting([&candidate, recipe, draw, nudge = nudge_](Model& model) {
        const ModelTraits traits(model, model);
        DropAccuracyLevels(model);
        if (recipe.sites != Sites::kNone) Narrower(traits, candidate.expanded(), recipe, draw).Run(model);
        // Beside the narrow roundings, a last place of float32 would not show.
        if (recipe.sites == Sites::kNone || recipe.nudge > Grade::kFloat32)
          NudgeWeights(model, traits, Nudger(nudge, draw), recipe.nudge <= Grade::kFloat32);
      }))) {}

absl::StatusOr<Outputs> Twin::Run(inputs::Feed feed) {
  Nudger nudge(nudge_, ~draw_);
  for (auto& [name, tensor] : feed) tensor = nudge(tensor);
  return execution_.Run(feed);
}

}  // namespace onnx_fuse::check
