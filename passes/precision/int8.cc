// MatMul(x, w) → Cast(MatMulInteger(q, v)) × s × t, where each row of x H is s q and each column of H⁻¹ w is
// t v. H rotates blocks of 64 elements, which spreads a row's few large elements over its many small ones.
// Both operands are uint8, since ONNX Runtime's product of uint8 and int8 saturates on processors without
// VNNI.

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/rewriter.h"
#include "passes/fuse/spared.h"
#include "passes/fuse/weighted.h"
#include "passes/precision/int8_weights.h"
#include "passes/precision/passes.h"
#include "passes/simplify/match.h"
#include "src/ir/operands.h"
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

Value* Scalar(Rewriter& rewriter, float value) {
  return rewriter.Constant(Tensor::From(ElementType::kFloat32, {}, std::vector{value}));
}
Value* AsFloat(Rewriter& rewriter, Value* value) {
  return rewriter.Op("Cast", {value}, {{"to", static_cast<int64_t>(ElementType::kFloat32)}});
}

Value* ReducedRows(Rewriter& rewriter, const char* op_type, Value* x) {
  const int first_with_input = std::string_view(op_type) == "ReduceSum" ? 13 : 18;
  if (x->graph().model().opset() >= first_with_input) return rewriter.Op(op_type, {x, rewriter.Ints({-1})});
  return rewriter.Op(op_type, {x}, {{"axes", std::vector<int64_t>{-1}}});
}

// A product's reading of a matrix, whose vectors are its columns unless it is transposed.
struct Reading {
  Node* node;
  bool transposed;
};

class Int8 {
 public:
  Int8(Model& model, const Options& options) : model_(model), options_(options) {}

  void Run() {
    for (const Graph* graph : model_.graphs()) {
      for (Value* weight : graph->initializers()) Quantize(*weight);
    }
  }

 private:
  struct QuantizedRows {
    Value* bytes;
    Value* scales;
  };

  bool Wants(const Node& node) const {
    return node.output() != nullptr && fuse::PrecisionOf(node, options_) == Precision::kInt8;
  }

  bool AddProduct(const Use& use, bool transposed, std::vector<Reading>& products) const {
    Node& node = *use.node;
    if (use.index != 1 || !IsAnyOf(node, {"MatMul", "Gemm"}) || fuse::IsRotation(node) || !Wants(node) ||
        node.input(0) == nullptr || node.input(0)->rank() < 2 || node.input(0)->constant() != nullptr ||
        node.Int("transA", 0) != 0) {
      return false;
    }
    products.push_back({&node, transposed != (node.Int("transB", 0) != 0)});
    return products.back().transposed == products.front().transposed;
  }

  // All that read the matrix must take it as bytes, or it would be stored twice.
  bool FindReaders(const Value& matrix, std::vector<Reading>& products, std::vector<Node*>& lookups) const {
    return !matrix.is_output() && std::ranges::all_of(matrix.uses(), [&](const Use& use) {
      Node& node = *use.node;
      if (node.Is("Transpose") && node.output() != nullptr &&
          Permutation(node) == std::vector<int64_t>{1, 0}) {
        return !node.output()->is_output() &&
               std::ranges::all_of(node.output()->uses(),
                                   [&](const Use& further) { return AddProduct(further, true, products); });
      }
      if (!node.Is("Gather")) return AddProduct(use, false, products);
      lookups.push_back(&node);
      return use.index == 0 && node.Int("axis", 0) == 0 && Wants(node) && node.input(1) != nullptr &&
             node.input(1)->rank() >= 1;
    });
  }

  void Quantize(Value& matrix) {
    std::vector<Reading> products;
    std::vector<Node*> lookups;
    if (matrix.constant() == nullptr || matrix.element_type() != ElementType::kFloat32 ||
        matrix.rank() != 2 || matrix.uses().empty() || !FindReaders(matrix, products, lookups)) {
      return;
    }
    const bool by_rows = products.empty() || products[0].transposed;
    const int64_t vectors = matrix.constant()->dims()[by_rows ? 0 : 1];
    const int64_t depth = matrix.constant()->dims()[by_rows ? 1 : 0];
    if ((!lookups.empty() && !by_rows) || vectors < (products.empty() ? kFewestTableRows : kFewestColumns) ||
        depth < kSmallestDepth || depth > kLargestDepth)
      return;
    Node* beside = matrix.uses()[0].node;
    while (&beside->graph() != &matrix.graph()) beside = beside->graph().parent();
    const Int8Weights weights =
        QuantizeWeights(*matrix.constant(), {by_rows, products.empty(), depth % kBlock == 0});
    const QuantizedRows stored = {Rewriter(*beside).Constant(weights.bytes, matrix.name() + "/int8"),
                                  Rewriter(*beside).Constant(weights.scales, matrix.name() + "/scales")};
    for (Node* lookup : lookups) ReplaceLookup(*lookup, stored, depth, products.empty());
    for (const Reading& product : products) ReplaceProduct(*product.node, stored, depth);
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
        rewriter.Op("Mul", {ReducedRows(rewriter, "ReduceSum", magnitudes), Scalar(rewriter, 0)});
    Value* const largest = rewriter.Op("Add", {ReducedRows(rewriter, "ReduceMax", magnitudes), poison});
    rows.scales = rewriter.Op("Mul", {largest, Scalar(rewriter, 1 / kInt8Largest)});
    Value* const factors =
        rewriter.Op("Reciprocal", {rewriter.Op("Add", {rows.scales, Scalar(rewriter, 0x1p-126f)})});
    rows.bytes = rewriter.Op("QuantizeLinear",
                             {rewriter.Op("Mul", {x, factors}), Scalar(rewriter, 1), ZeroPoint(product)});
    return rows;
  }

  void ReplaceProduct(Node& product, const QuantizedRows& weights, int64_t depth) {
    const QuantizedRows x = QuantizedInput(product, depth);
    Rewriter rewriter(product);
    const auto times = [&](Value* value, float factor) {
      return factor == 1 ? value : rewriter.Op("Mul", {value, Scalar(rewriter, factor)});
    };
    Value* y = AsFloat(rewriter, rewriter.Op("MatMulInteger", {x.bytes, weights.bytes, ZeroPoint(product),
                                                               ZeroPoint(product)}));
    y = times(rewriter.Op("Mul", {rewriter.Op("Mul", {y, x.scales}), weights.scales}),
              product.Float("alpha", 1));
    const float beta = product.Float("beta", 1);
    if (product.input(2) != nullptr && beta != 0) y = rewriter.Op("Add", {y, times(product.input(2), beta)});
    Rewriter::Replace(product.output(), y);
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
    rows = rewriter.Op("Sub", {AsFloat(rewriter, rows), Scalar(rewriter, kInt8Zero)});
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
