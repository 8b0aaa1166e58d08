#include "passes/precision/matrix_readers.h"

#include <algorithm>

#include "passes/fuse/spared.h"
#include "passes/fuse/weighted.h"
#include "passes/simplify/match.h"
#include "src/ir/operands.h"

namespace onnx_fuse {

std::optional<MatrixReaders> FindReaders(const Value& matrix, const Options& options) {
  if (matrix.constant() == nullptr || matrix.element_type() != ElementType::kFloat32 || matrix.rank() != 2 ||
      matrix.uses().empty() || matrix.is_output())
    return std::nullopt;
  MatrixReaders readers;
  const auto wants = [&](const Node& node) {
    return node.output() != nullptr && fuse::PrecisionOf(node, options) == options.precision;
  };
  const auto agrees = [&](bool by_rows) {
    if (readers.products.size() + readers.lookups.size() == 1) readers.by_rows = by_rows;
    return by_rows == readers.by_rows;
  };
  const auto add = [&](const Use& use, bool transposed) {
    Node& node = *use.node;
    if (!wants(node) || node.input(0) == nullptr || node.input(1) == nullptr) return false;
    if (node.Is("Gather")) {
      readers.lookups.push_back(&node);
      return use.index == 0 && node.Int("axis", 0) == 0 && node.input(1)->rank() >= 1 && agrees(!transposed);
    }
    readers.products.push_back(&node);
    return use.index == 1 && IsAnyOf(node, {"MatMul", "Gemm"}) && !fuse::IsRotation(node) &&
           node.input(0)->rank() >= 2 && node.input(0)->constant() == nullptr && node.Int("transA", 0) == 0 &&
           agrees(transposed != (node.Int("transB", 0) != 0));
  };
  const auto add_through_transpose = [&](const Use& use) {
    const Node& node = *use.node;
    if (!node.Is("Transpose") || node.output() == nullptr || Permutation(node) != std::vector<int64_t>{1, 0})
      return add(use, false);
    return !node.output()->is_output() &&
           std::ranges::all_of(node.output()->uses(), [&](const Use& further) { return add(further, true); });
  };
  if (!std::ranges::all_of(matrix.uses(), add_through_transpose)) return std::nullopt;
  readers.vectors = matrix.constant()->dims()[readers.by_rows ? 0 : 1];
  readers.depth = matrix.constant()->dims()[readers.by_rows ? 1 : 0];
  readers.beside = matrix.uses()[0].node;
  while (&readers.beside->graph() != &matrix.graph()) readers.beside = readers.beside->graph().parent();
  return readers;
}

Value* WithGemmTerms(Rewriter& rewriter, const Node& product, Value* y) {
  const auto times = [&](Value* value, float factor) {
    if (factor == 1) return value;
    return rewriter.Op("Mul", {value, FloatScalar(rewriter, factor)});
  };
  y = times(y, product.Float("alpha", 1));
  const float beta = product.Float("beta", 1);
  return product.input(2) != nullptr && beta != 0 ? rewriter.Op("Add", {y, times(product.input(2), beta)})
                                                  : y;
}

}  // namespace onnx_fuse
