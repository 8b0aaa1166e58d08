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

// The nodes that read the matrix, if all do so as `accepts` says. A merged decoder has one in each branch.
std::vector<Node*> ReadersOf(const Value& matrix, const Options& options, bool (*accepts)(const Use&)) {
  std::vector<Node*> readers;
  for (const Use& use : matrix.uses()) {
    if (!HasOperands(*use.node) || !accepts(use) ||
        fuse::PrecisionOf(*use.node, options) != options.precision)
      return {};
    readers.push_back(use.node);
  }
  return readers;
}

bool LooksUp(const Use& use) {
  return use.node->Is("Gather") && use.index == 0 && use.node->Int("axis", 0) == 0;
}
bool Multiplies(const Use& use) { return use.node->Is("MatMul") && use.index == 1; }

void Tie(const Graph& graph, const Options& options) {
  std::vector<Value*> matrices = graph.initializers();
  std::erase_if(matrices, [](const Value* value) { return !IsLargeMatrix(value) || value->is_output(); });
  for (Value* table : matrices) {
    const std::vector<Node*> lookups = ReadersOf(*table, options, LooksUp);
    for (const Value* copy : lookups.empty() ? std::span<Value*>() : matrices) {
      const std::vector<Node*> products = ReadersOf(*copy, options, Multiplies);
      // A lookup reads the packed weight only beside a product.
      const auto has_product = [&](const Node* lookup) {
        return std::ranges::any_of(products,
                                   [&](const Node* node) { return &node->graph() == &lookup->graph(); });
      };
      if (!std::ranges::all_of(lookups, has_product) || !AreTransposes(*table->constant(), *copy->constant()))
        continue;
      copy->constant()->Evict();
      table->constant()->Evict();
      for (Node* product : products) {
        Rewriter::SetInput(
            *product, 1, Rewriter(*product).Op("Transpose", {table}, {{"perm", std::vector<int64_t>{1, 0}}}));
      }
      break;
    }
  }
}

}  // namespace

Pass TieWeights() {
  return {"tie-weights", "Store an embedding and its transposed copy once",
          [](Model& model, PassContext& context) {
            // In bfloat16 a tied product would stay with ONNX Runtime.
            if (context.options.target != Target::kFused || context.options.precision == Precision::kBfloat16)
              return absl::OkStatus();
            for (const Graph* graph : model.graphs()) Tie(*graph, context.options);
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
