#include "passes/simplify/duplicates.h"

#include <algorithm>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/overload.h"
#include "absl/hash/hash.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/scoped_table.h"

namespace onnx_fuse {
namespace {

constexpr size_t kSampleBytes = 256;

// Groups values by a hash, in their order, and drops the groups of one.
std::vector<std::vector<Value*>> Collisions(const std::vector<Value*>& values,
                                            size_t (*hash)(const Tensor&)) {
  std::vector<std::vector<Value*>> groups;
  absl::flat_hash_map<size_t, size_t> index;
  for (Value* value : values) {
    const auto [it, is_new] = index.try_emplace(hash(*value->constant()), groups.size());
    if (is_new) groups.emplace_back();
    groups[it->second].push_back(value);
  }
  std::erase_if(groups, [](const std::vector<Value*>& group) { return group.size() < 2; });
  return groups;
}

size_t HashHead(const Tensor& tensor) {
  const size_t hash = absl::HashOf(tensor.type(), tensor.dims(), tensor.bytes().substr(0, kSampleBytes));
  tensor.Evict();
  return hash;
}

size_t HashAll(const Tensor& tensor) {
  const size_t hash = absl::HashOf(tensor.bytes(), absl::MakeConstSpan(tensor.strings()));
  tensor.Evict();
  return hash;
}

// Only weights that start alike are read in full. Lazy ones were compared when they were made.
void MergeWeights(const Graph& graph) {
  std::vector<Value*> weights = graph.initializers();
  std::erase_if(weights,
                [](const Value* v) { return !v->constant() || v->constant()->is_lazy() || v->is_output(); });
  for (const std::vector<Value*>& alike : Collisions(weights, HashHead)) MergeEqualWeights(alike);
}

// What a node computes. It is a copy, since the node may change or go while this is in the table.
struct Expression {
  std::string op_type;
  std::vector<Value*> inputs;
  std::vector<bool> outputs;
  std::vector<Attribute> attributes;

  explicit Expression(const Node& node)
      : op_type(node.op_type()), inputs(node.inputs()), attributes(node.attributes()) {
    if (IsAnyOf(node, {"Add", "Mul", "And", "Or", "Xor", "Equal"})) std::ranges::sort(inputs);
    for (const Value* output : node.outputs()) outputs.push_back(output != nullptr);
    std::ranges::sort(attributes, {}, &Attribute::name);
  }

  bool operator==(const Expression&) const = default;

  template <typename H>
  friend H AbslHashValue(H state, const Expression& expression) {
    const auto hash = absl::Overload([](const Tensor& tensor) { return HashAll(tensor); },
                                     [](const auto& value) { return absl::HashOf(value); });
    for (const Attribute& attribute : expression.attributes) {
      state = H::combine(std::move(state), std::visit(hash, attribute.value));
    }
    return H::combine(std::move(state), expression.op_type, expression.inputs);
  }
};

void MergeNodes(const Model& model) {
  ScopedTable<Expression, Node*> seen;
  model.ForEachNode([&](Node& node) {
    // An Identity that is left names an output. Each quantized operator needs a DequantizeLinear of its own.
    if (!IsDeterministic(node) || IsAnyOf(node, {"Identity", "DequantizeLinear", "Constant"})) return;
    Expression expression(node);
    if (Node* const* first = seen.Find(node.graph(), expression); first && !(*first)->removed()) {
      Rewriter::Replace(node, **first);
    } else {
      seen.Set(node.graph(), std::move(expression), &node);
    }
  });
}

}  // namespace

void MergeEqualWeights(const std::vector<Value*>& weights) {
  for (const std::vector<Value*>& group : Collisions(weights, HashAll)) {
    for (Value* value : group) {
      if (*value->constant() == *group[0]->constant()) Rewriter::Replace(value, group[0]);
      value->constant()->Evict();
    }
    group[0]->constant()->Evict();
  }
}

Pass MergeDuplicates() {
  return {"duplicates", "Merge equal weights and common subexpressions", [](Model& model, PassContext&) {
            for (const Graph* graph : model.graphs()) MergeWeights(*graph);
            MergeNodes(model);
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
