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

// The ops that ONNX Runtime runs no slower than we do when they stand alone. `bench/run.py ops` times each.
bool RunsAtMemorySpeed(const Node& node) {
  return IsAnyOf(node, {"Add",
                        "Sub",
                        "Mul",
                        "Div",
                        "Sum",
                        "Neg",
                        "Abs",
                        "Relu",
                        "LeakyRelu",
                        "Clip",
                        "Sqrt",
                        "Reciprocal",
                        "Cast",
                        "Not",
                        "And",
                        "Or",
                        "Xor",
                        "Mod",
                        "Concat",
                        "Split",
                        "Slice",
                        "Expand",
                        "Gather",
                        "Transpose",
                        "BatchNormalization",
                        "GlobalAveragePool",
                        "ReduceSum",
                        "ReduceMean",
                        "ReduceMax",
                        "ReduceMin",
                        "Equal",
                        "Less",
                        "LessOrEqual",
                        "Greater",
                        "GreaterOrEqual",
                        "Min",
                        "Max",
                        "Floor",
                        "Ceil",
                        "IsNaN",
                        "IsInf"});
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
  return kNodeOverhead + (read + written) * (RunsAtMemorySpeed(node) ? 1 : 2);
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
  if (std::ranges::any_of(region, [](const Node* node) { return FamilyOf(*node) == Family::kProduct; }))
    return std::nullopt;
  double unfused = 0;
  for (const Node* node : region) unfused += RuntimeCost(*node);
  if (unfused >= kSmallestGain * FusedCost(region)) return std::nullopt;
  return NoGain(region.size() == 1 ? "It has no neighbour to fuse with, and ONNX Runtime runs it well alone."
                                   : "Its region would save too little memory traffic.");
}

}  // namespace onnx_fuse::fuse
