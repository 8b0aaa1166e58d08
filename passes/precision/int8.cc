// MatMul(x, w) → Cast(MatMulInteger(q, v)) × s × t, where each row of x H is s q and each column of H⁻¹ w is
// t v. H rotates blocks of 64 elements, which spreads a row's few large elements over its many small ones.
// Both operands are uint8, since ONNX Runtime's product of uint8 and int8 saturates on processors without
// VNNI.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/rewriter.h"
#include "passes/fuse/weighted.h"
#include "passes/precision/int8_weights.h"
#include "passes/precision/matrix_readers.h"
#include "passes/precision/passes.h"
#include "passes/precision/pointwise.h"
#include "passes/simplify/match.h"
#include "src/program/ops.h"

namespace onnx_fuse {
namespace {

constexpr int64_t kBlock = program::kHadamardBlock;
// With less, quantizing a row costs more than the product gains.
constexpr int64_t kFewestColumns = 32;
constexpr int64_t kSmallestDepth = 32;
// Deeper sums could overflow 32 bits.
constexpr int64_t kLargestDepth = 1 << 17;
// Tables of positions and types are small, and all tokens would share their error.
constexpr int64_t kFewestTableRows = 1024;

Value* AsFloat(Rewriter& rewriter, Value* value) {
  return rewriter.Op("Cast", {value}, {{"to", static_cast<int64_t>(ElementType::kFloat32)}});
}

class Int8 {
 public:
  Int8(Model& model, const Options& options) : model_(model), options_(options) {}

  void Run() {
    SpellOutPointwiseConvs(model_, options_);
    for (const Graph* graph : model_.graphs()) {
      for (Value* weight : graph->initializers()) Quantize(*weight);
    }
  }

 private:
  struct QuantizedRows {
    Value* bytes;
    Value* scales;
  };

  void Quantize(Value& matrix) {
    const std::optional<MatrixReaders> readers = FindReaders(matrix, options_);
    if (!readers) return;
    const auto& [products, lookups, by_rows, vectors, depth, beside] = *readers;
    if (vectors < (products.empty() ? kFewestTableRows : kFewestColumns) || depth < kSmallestDepth ||
        depth > kLargestDepth)
      return;
    const Int8Weights weights =
        QuantizeWeights(*matrix.constant(), {by_rows, products.empty(), depth % kBlock == 0});
    const QuantizedRows stored = {Rewriter(*beside).Constant(weights.bytes, matrix.name() + "/int8"),
                                  Rewriter(*beside).Constant(weights.scales, matrix.name() + "/scales")};
    for (Node* lookup : lookups) ReplaceLookup(*lookup, stored, depth, products.empty());
    for (Node* product : products) ReplaceProduct(*product, stored, depth);
  }

  Value* ZeroPoint(Node& reader) {
    Value*& zero = zero_points_[&reader.graph()];
    if (zero == nullptr)
      zero = Rewriter(reader).Constant(Tensor::From(ElementType::kUint8, {}, std::vector<uint8_t>{kInt8Zero}),
                                       "int8_zero");
    return zero;
  }

  Value* Rotated(Rewriter& rewriter, const Node& reader, Value* x, int64_t depth) {
    if (depth % kBlock != 0) return x;
    Value*& matrix = hadamard_[&reader.graph()];
    if (matrix == nullptr) matrix = rewriter.Constant(fuse::HadamardMatrix(), "hadamard");
    const auto reshaped = [&](Value* value, std::initializer_list<int64_t> last) {
      std::vector<int64_t> dims(x->rank() - 1, 0);
      dims.insert(dims.end(), last);
      return rewriter.Op("Reshape", {value, rewriter.Ints(dims)});
    };
    return reshaped(rewriter.Op("MatMul", {reshaped(x, {depth / kBlock, kBlock}), matrix}), {depth});
  }

  // Once for all products of the same input.
  QuantizedRows QuantizedInput(Node& product, int64_t depth) {
    QuantizedRows& rows = inputs_[{product.input(0), &product.graph()}];
    if (rows.bytes != nullptr) return rows;
    Rewriter rewriter(product);
    Value* const x = Rotated(rewriter, product, product.input(0), depth);
    Value* const magnitudes = rewriter.Op("Abs", {x});
    // A NaN or an infinity makes the scale NaN, and with it the row's results. ReduceMax alone may skip a
    // NaN.
    Value* const poison =
        rewriter.Op("Mul", {Reduced(rewriter, "ReduceSum", magnitudes, {-1}), FloatScalar(rewriter, 0)});
    Value* const largest = rewriter.Op("Add", {Reduced(rewriter, "ReduceMax", magnitudes, {-1}), poison});
    rows.scales = rewriter.Op("Mul", {largest, FloatScalar(rewriter, 1 / kInt8Largest)});
    Value* const factors =
        rewriter.Op("Reciprocal", {rewriter.Op("Add", {rows.scales, FloatScalar(rewriter, 0x1p-126f)})});
    rows.bytes = rewriter.Op(
        "QuantizeLinear", {rewriter.Op("Mul", {x, factors}), FloatScalar(rewriter, 1), ZeroPoint(product)});
    return rows;
  }

  void ReplaceProduct(Node& product, const QuantizedRows& weights, int64_t depth) {
    const QuantizedRows x = QuantizedInput(product, depth);
    Rewriter rewriter(product);
    Value* y = AsFloat(rewriter, rewriter.Op("MatMulInteger", {x.bytes, weights.bytes, ZeroPoint(product),
                                                               ZeroPoint(product)}));
    y = rewriter.Op("Mul", {rewriter.Op("Mul", {y, x.scales}), weights.scales});
    Rewriter::Replace(product.output(), WithGemmTerms(rewriter, product, y));
  }

  // A table that a product reads too has its vectors as columns.
  void ReplaceLookup(Node& lookup, const QuantizedRows& table, int64_t depth, bool by_rows) {
    Rewriter rewriter(lookup);
    Value* const indices = lookup.input(1);
    Value* rows = rewriter.Op("Gather", {table.bytes, indices}, {{"axis", int64_t{by_rows ? 0 : 1}}});
    if (!by_rows) {
      std::vector<int64_t> order(indices->rank() + 1);
      for (int axis = 0; axis < indices->rank(); ++axis) order[axis] = axis + 1;
      rows = rewriter.Op("Transpose", {rows}, {{"perm", order}});
    }
    rows = rewriter.Op("Sub", {AsFloat(rewriter, rows), FloatScalar(rewriter, kInt8Zero)});
    Value* const scales =
        WithAxes(rewriter, "Unsqueeze", rewriter.Op("Gather", {table.scales, indices}), {indices->rank()});
    Rewriter::Replace(lookup.output(), rewriter.Op("Mul", {Rotated(rewriter, lookup, rows, depth), scales}));
  }

  Model& model_;
  const Options& options_;
  absl::flat_hash_map<const Graph*, Value*> hadamard_;
  absl::flat_hash_map<const Graph*, Value*> zero_points_;
  absl::flat_hash_map<std::pair<const Value*, const Graph*>, QuantizedRows> inputs_;
};

}  // namespace

Pass QuantizeInt8() {
  return {"quantize-int8",
          "With --precision int8, multiply in bytes, with a scale for each row and each column",
          [](Model& model, PassContext& context) {
            if (context.options.precision == Precision::kInt8) Int8(model, context.options).Run();
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
