#include "passes/fuse/gain.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "passes/simplify/match.h"

namespace onnx_fuse::fuse {
namespace {

// Times are in units of one element read or written.
constexpr double kNodeOverhead = 4000;
constexpr double kSmallestGain = 1.2;

constexpr int64_t kAssumedDimension = 64;
constexpr double kAssumedElements = 64 * 1024;

double Elements(const Value* value) {
  if (value == nullptr) return 0;
  if (!value->shape()) return kAssumedElements;
  double elements = 1;
  for (const Dim& dim : *value->shape())
    elements *= dim.Evaluate([](std::string_view) { return kAssumedDimension; });
  return std::max(elements, 0.0);
}

// Whether the node reduces along its last axis, where ONNX Runtime's kernels are good.
bool ReducesLastAxis(const Node& node) {
  const auto is_last = [&](int64_t axis) { return axis == -1 || axis == node.input(0)->rank() - 1; };
  if (IsAnyOf(node, {"Softmax", "LogSoftmax"}))
    return node.graph().model().opset() < 13 || is_last(node.Int("axis", -1));
  const std::vector<int64_t> axes = node.Ints("axes", 1).value_or(std::vector<int64_t>());
  return axes.empty() || std::ranges::any_of(axes, is_last);
}

bool BroadcastsShortRows(const Node& node) {
  constexpr int64_t kShortRow = 16;
  const Value& result = *node.output();
  if (result.rank() < 2 || !result.shape()->back().is_constant()) return false;
  const int64_t row = result.shape()->back().value();
  return row > 1 && row < kShortRow &&
         std::ranges::any_of(
             node.inputs(),
             [&](const Value* input) {
               return Elements(input) == static_cast<double>(row) ||
                      Elements(input) * static_cast<double>(row) == Elements(&result);
             });
}

// The ops that we run faster even alone. `scripts/bench ops` times them.
bool IsSlowInRuntime(const Node& node) {
  if (FamilyOf(node) == Family::kReduction) {
    return !IsAnyOf(node, {"Softmax", "LogSoftmax", "ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin",
                           "GlobalAveragePool"}) ||
           !ReducesLastAxis(node);
  }
  if (FamilyOf(node) != Family::kElementwise) return false;
  return node.domain() == kMicrosoftDomain || BroadcastsShortRows(node) ||
         IsAnyOf(node, {"Where", "Pow",  "Round", "Sin",      "Cos",   "Tan",       "Asin",
                        "Acos",  "Atan", "Sinh",  "Cosh",     "Asinh", "Acosh",     "Atanh",
                        "Elu",   "Selu", "Celu",  "Softplus", "Mish",  "HardSwish", "Gelu"});
}

// A bias or a scalar factor beside a MatMul that stays with ONNX Runtime costs it nothing.
bool FoldsIntoProduct(const Node& node) {
  if (!IsAnyOf(node, {"Add", "Mul", "Div"})) return false;
  const Value* constant = node.input(1)->constant() != nullptr ? node.input(1) : node.input(0);
  if (constant->constant() == nullptr || (!node.Is("Add") && constant->constant()->size() != 1)) return false;
  const Node* reader = node.output()->sole_consumer();
  return MadeBy(node.input(constant == node.input(0) ? 1 : 0), {"MatMul"}) != nullptr ||
         (!node.Is("Add") && reader != nullptr && reader->Is("MatMul"));
}

double RuntimeCost(const Node& node) {
  if (FamilyOf(node) == Family::kReshape) return kNodeOverhead / 4;
  if (FoldsIntoProduct(node)) return 0;
  double written = 0;
  for (const Value* output : node.outputs()) written += Elements(output);
  double read = 0;
  for (const Value* input : node.inputs()) read += Elements(input);
  // A slice or a lookup reads only what it writes.
  if (FamilyOf(node) == Family::kView || FamilyOf(node) == Family::kLookup) read = std::min(read, written);
  return kNodeOverhead + (read + written) * (IsSlowInRuntime(node) ? 2 : 1);
}

// ONNX Runtime runs float16 nodes in float32, and casts only where it meets an op that it does not know.
double CastCost(const Value* value, const Node* neighbour) {
  const bool casts = value->element_type() == ElementType::kFloat16 && neighbour != nullptr &&
                     !FamilyOf(*neighbour) && neighbour->domain() != kFusedDomain;
  return casts ? kNodeOverhead + 2 * Elements(value) : 0;
}

double FusedCost(const Region& region) {
  const absl::flat_hash_set<const Node*> inside(region.begin(), region.end());
  absl::flat_hash_set<const Value*> counted;
  double cost = kNodeOverhead;
  for (const Node* node : region) {
    const bool partial = node->Is("Slice") || node->Is("Gather");
    for (const Value* input : node->inputs()) {
      if (input == nullptr || inside.contains(input->producer()) ||
          (!partial && !counted.insert(input).second))
        continue;
      cost += (partial ? std::min(Elements(input), Elements(node->output())) : Elements(input)) +
              CastCost(input, input->producer());
    }
  }
  for (const Value* output : OutputsOf(region)) {
    cost += Elements(output) + CastCost(output, output->uses().empty() ? nullptr : output->uses()[0].node);
  }
  return cost;
}

}  // namespace

Objection ObjectToCost(const Region& region) {
  if (HasProduct(region)) return std::nullopt;
  double unfused = 0;
  for (const Node* node : region) unfused += RuntimeCost(*node);
  if (unfused >= kSmallestGain * FusedCost(region)) return std::nullopt;
  return NoGain(region.size() == 1 ? "It has no neighbour to fuse with, and ONNX Runtime runs it well alone."
                                   : "Its region would save too little memory traffic.");
}

}  // namespace onnx_fuse::fuse
