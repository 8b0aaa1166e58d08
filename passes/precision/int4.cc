// MatMul(x, w) → MatMulNBits(x, codes, scales), which rounds x to 8 bits. A table that is tied to such a
// weight is looked up in its codes.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx_fuse/rewriter.h"
#include "passes/precision/int4_weights.h"
#include "passes/precision/matrix_readers.h"
#include "passes/precision/passes.h"

namespace onnx_fuse {
namespace {

constexpr int64_t kBits = 4;
// A narrower matrix is small, and is often a classifier or a router, whose errors count most.
constexpr int64_t kFewestColumns = 128;

Value* AddMicrosoft(Rewriter& rewriter, const char* op_type, std::vector<Value*> inputs,
                    std::vector<Attribute> attributes) {
  inputs[0]->graph().model().ImportOpset(kMicrosoftDomain, 1);
  attributes.insert(attributes.end(), {{"bits", kBits}, {"block_size", kInt4Block}});
  return rewriter.Add({op_type, std::string(kMicrosoftDomain), std::move(inputs), std::move(attributes)})
      .output();
}

// A norm's gains tell which of a product's inputs are large. They are only a hint, so all count for
// something.
std::vector<float> Importance(const MatrixReaders& readers) {
  constexpr double kTrust = 8;
  std::vector<float> importance(readers.depth, 1);
  const Node* norm = readers.products[0]->input(0)->producer();
  if (norm == nullptr || !(norm->Is("Mul") || norm->op_type().ends_with("Normalization"))) return importance;
  const auto gains = std::ranges::find_if(norm->inputs(), [&](const Value* input) {
    return input != nullptr && input->constant() != nullptr && input->shape() == Shape{readers.depth};
  });
  if (gains == norm->inputs().end()) return importance;
  const std::vector<double> values = (*gains)->constant()->ToDoubles().value_or(std::vector<double>());
  const double mean = std::inner_product(values.begin(), values.end(), values.begin(), 0.0) /
                      static_cast<double>(readers.depth);
  for (size_t k = 0; std::isnormal(mean) && k < values.size(); ++k)
    importance[k] += static_cast<float>(kTrust * values[k] * values[k] / mean);
  return importance;
}

void Quantize(const Value& matrix, const Options& options) {
  const std::optional<MatrixReaders> readers = FindReaders(matrix, options);
  if (!readers || readers->products.empty() || readers->vectors < kFewestColumns || readers->depth == 0 ||
      readers->depth % kInt4Block != 0)
    return;
  const std::optional<Int4Weights> weights =
      QuantizeInBlocks(*matrix.constant(), readers->by_rows, Importance(*readers));
  if (!weights) return;
  Value* const codes = Rewriter(*readers->beside).Constant(weights->codes, matrix.name() + "/int4");
  Value* const scales = Rewriter(*readers->beside).Constant(weights->scales, matrix.name() + "/scales");
  for (Node* lookup : readers->lookups) {
    Rewriter rewriter(*lookup);
    Value* const table =
        rewriter.Op("Reshape", {codes, rewriter.Ints({readers->vectors, readers->depth / 2})});
    Rewriter::Replace(lookup->output(),
                      AddMicrosoft(rewriter, "GatherBlockQuantized", {table, lookup->input(1), scales}, {}));
  }
  for (Node* product : readers->products) {
    constexpr int64_t kInt8Level = 4;
    Rewriter rewriter(*product);
    Value* const y =
        AddMicrosoft(rewriter, "MatMulNBits", {product->input(0), codes, scales},
                     {{"K", readers->depth}, {"N", readers->vectors}, {"accuracy_level", kInt8Level}});
    Rewriter::Replace(product->output(), WithGemmTerms(rewriter, *product, y));
  }
}

}  // namespace

Pass QuantizeInt4() {
  return {"quantize-int4", "With --precision int4, store weights in 4 bits, with a scale for each 32",
          [](Model& model, PassContext& context) {
            if (context.options.precision != Precision::kInt4) return absl::OkStatus();
            if (context.options.target != Target::kFused)
              return absl::InvalidArgumentError(
                  "--precision int4 needs ONNX Runtime's own operators, which --target standard rules out");
            for (const Graph* graph : model.graphs()) {
              for (const Value* weight : graph->initializers()) Quantize(*weight, context.options);
            }
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
