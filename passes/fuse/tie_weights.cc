// Gather(e, i), MatMul(x, w) → Gather(e, i), MatMul(x, Transpose(e)), where an exporter wrote w as a
// transposed copy of e.

#include <algorithm>
#include <cstring>

#include "onnx_fuse/rewriter.h"
#include "passes/fuse/passes.h"
#include "passes/fuse/spared.h"
#include "passes/simplify/match.h"

namespace onnx_fuse {
namespace {

bool AreTransposes(const Tensor& a, const Tensor& b) {
  constexpr int64_t kRowsAtOnce = 64;
  const int64_t rows = a.dims()[0];
  const int64_t columns = a.dims()[1];
  if (b.dims() != std::vector{columns, rows}) return false;
  const char* const ours = a.bytes().data();
  const char* const theirs = b.bytes().data();
  for (int64_t first = 0; first < rows; first += kRowsAtOnce) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t i = first; i < std::min(first + kRowsAtOnce, rows); ++i) {
        if (std::memcmp(ours + (i * columns + j) * sizeof(float), theirs + (j * rows + i) * sizeof(float),
                        sizeof(float)) != 0)
          return false;
      }
    }
  }
  return true;
}

// Folding would copy a smaller one again.
bool IsLargeMatrix(const Value* value) {
  return value != nullptr && value->constant() != nullptr && !value->constant()->is_lazy() &&
         value->rank() == 2 && value->element_type() == ElementType::kFloat32 &&
         value->constant()->byte_size() > kMaxCopiedBytes;
}

void Tie(const Graph& graph, const Options& options) {
  // In bfloat16 a tied product would stay with ONNX Runtime.
  const auto may_share = [&](const Node* node) {
    return HasOperands(*node) && fuse::PrecisionOf(*node, options) == options.precision &&
           options.precision != Precision::kBfloat16;
  };
  std::vector<Value*> tables;
  std::vector<Node*> products;
  for (Node* node : graph.nodes()) {
    if (node->Is("Gather") && node->Int("axis", 0) == 0 && IsLargeMatrix(node->input(0)) &&
        node->input(0)->uses().size() == 1 && may_share(node))
      tables.push_back(node->input(0));
    if (node->Is("MatMul") && IsLargeMatrix(node->input(1)) && node->input(1)->sole_consumer() == node &&
        may_share(node))
      products.push_back(node);
  }
  for (Value* table : tables) {
    const auto product = std::ranges::find_if(products, [&](const Node* node) {
      return node->input(1)->constant() != nullptr &&
             AreTransposes(*table->constant(), *node->input(1)->constant());
    });
    if (product == products.end()) continue;
    (*product)->input(1)->constant()->Evict();
    table->constant()->Evict();
    Rewriter::SetInput(**product, 1,
                       Rewriter(**product).Op("Transpose", {table}, {{"perm", std::vector<int64_t>{1, 0}}}));
  }
}

}  // namespace

Pass TieWeights() {
  return {"tie-weights", "Store an embedding and its transposed copy once",
          [](Model& model, PassContext& context) {
            if (context.options.target != Target::kFused) return absl::OkStatus();
            for (const Graph* graph : model.graphs()) Tie(*graph, context.options);
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
