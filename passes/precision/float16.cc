// op(x, w) → op(x, Cast(w as float16, float)), and Gather(table, i) → Cast(Gather(table as float16, i),
// float).

#include <algorithm>
#include <cmath>
#include <cstring>

#include "hwy/base.h"
#include "onnx_fuse/rewriter.h"
#include "passes/fuse/spared.h"
#include "passes/fuse/weighted.h"
#include "passes/precision/passes.h"

namespace onnx_fuse {
namespace {

constexpr int64_t kSmallestNarrowed = 1024;

// Calls visit(the next elements) until the tensor has been streamed.
template <typename Visit>
void ForEachPiece(const Tensor& tensor, Visit visit) {
  std::vector<float> piece;
  tensor.Stream([&](std::string_view bytes) {
    piece.resize(bytes.size() / sizeof(float));
    std::memcpy(piece.data(), bytes.data(), bytes.size());
    visit(piece);
  });
}

// Its largest elements must neither overflow nor be so small that float16 has few digits for them.
bool FitsFloat16(const Tensor& tensor) {
  float largest = 0;
  ForEachPiece(tensor, [&](std::span<const float> piece) {
    for (const float x : piece) largest = std::max(largest, std::abs(x));
  });
  return largest >= 0x1p-11f && largest <= 65504;
}

Tensor Narrowed(const Tensor& tensor) {
  return Tensor::Lazy(ElementType::kFloat16, tensor.dims(), {tensor}, [tensor](const Tensor::Sink& sink) {
    std::vector<hwy::float16_t> halves;
    ForEachPiece(tensor, [&](std::span<const float> piece) {
      halves.resize(piece.size());
      std::ranges::transform(piece, halves.begin(), [](float x) { return hwy::F16FromF32(x); });
      sink({reinterpret_cast<const char*>(halves.data()), halves.size() * sizeof(halves[0])});
    });
  });
}

bool IsLookup(const Use& use) {
  return use.index == 0 && use.node->Is("Gather") && use.node->output() != nullptr;
}

bool TakesFloat16(const Use& use, const Options& options) {
  const bool is_weight = use.index == 1 && fuse::WeightedOf(*use.node);
  // A table that is tied to a product reaches it through a Transpose.
  return (is_weight || IsLookup(use) || use.node->Is("Transpose")) &&
         fuse::PrecisionOf(*use.node, options) == Precision::kFloat16;
}

void Narrow(Value& weight) {
  const std::vector<Use> uses(weight.uses().begin(), weight.uses().end());
  Node* beside = uses[0].node;
  while (&beside->graph() != &weight.graph()) beside = beside->graph().parent();
  Value* const narrow = Rewriter(*beside).Constant(Narrowed(*weight.constant()), weight.name() + "/float16");
  for (const Use& use : uses) {
    Rewriter rewriter(*use.node);
    const auto widened = [&](Value* value) {
      return rewriter.Op("Cast", {value}, {{"to", static_cast<int64_t>(ElementType::kFloat32)}});
    };
    if (IsLookup(use)) {
      Rewriter::Replace(use.node->output(),
                        widened(rewriter.Op("Gather", {narrow, use.node->input(1)}, use.node->attributes())));
    } else {
      Rewriter::SetInput(*use.node, use.index, widened(narrow));
    }
  }
}

}  // namespace

Pass StoreFloat16() {
  return {"store-float16", "With --precision fp16, store weights and embedding tables in float16",
          [](Model& model, PassContext& context) {
            if (context.options.precision != Precision::kFloat16) return absl::OkStatus();
            for (const Graph* graph : model.graphs()) {
              for (Value* weight : graph->initializers()) {
                const Tensor* tensor = weight->constant();
                const auto takes = [&](const Use& use) { return TakesFloat16(use, context.options); };
                if (tensor != nullptr && tensor->type() == ElementType::kFloat32 &&
                    tensor->size() >= kSmallestNarrowed && !weight->is_output() && !weight->uses().empty() &&
                    std::ranges::all_of(weight->uses(), takes) && FitsFloat16(*tensor)) {
                  Narrow(*weight);
                }
              }
            }
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
