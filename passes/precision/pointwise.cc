// Conv(x, w, b) → Transpose(MatMul(Transpose(x), wᵀ) + b). The Transposes cancel within a fused stretch.

#include "passes/precision/pointwise.h"

#include <algorithm>

#include "onnx_fuse/rewriter.h"
#include "passes/fuse/channels_last.h"
#include "passes/fuse/spared.h"

namespace onnx_fuse {
namespace {

using Ints = std::vector<int64_t>;

// With fewer, quantizing a pixel costs more than the product gains.
constexpr int64_t kFewestChannels = 64;

bool IsWidePointwise(const Node& conv) {
  const Value* weight = conv.input(1);
  if (weight == nullptr || weight->constant() == nullptr || weight->sole_consumer() != &conv ||
      weight->element_type() != ElementType::kFloat32 || (weight->rank() != 3 && weight->rank() != 4) ||
      conv.input(0) == nullptr || conv.input(0)->rank() != weight->rank() || conv.output() == nullptr)
    return false;
  const Ints& dims = weight->constant()->dims();
  return conv.Int("group", 1) == 1 && std::min(dims[0], dims[1]) >= kFewestChannels &&
         weight->constant()->size() == dims[0] * dims[1] &&
         std::ranges::all_of(conv.Ints("pads").value_or(Ints()), [](int64_t pad) { return pad == 0; });
}

Value* WithStrides(Rewriter& rewriter, const Node& conv, Value* pixels) {
  const Ints strides = conv.Ints("strides").value_or(Ints());
  if (std::ranges::all_of(strides, [](int64_t stride) { return stride == 1; })) return pixels;
  Ints axes = {1, 2};
  axes.resize(strides.size());
  return rewriter.Op(
      "Slice", {pixels, rewriter.Ints(Ints(axes.size(), 0)), rewriter.Ints(Ints(axes.size(), INT64_MAX)),
                rewriter.Ints(axes), rewriter.Ints(strides)});
}

void SpellOut(Node& conv) {
  Rewriter rewriter(conv);
  const auto transposed = [&](Value* value, Ints order) {
    return rewriter.Op("Transpose", {value}, {{"perm", std::move(order)}});
  };
  const Value& weight = *conv.input(1);
  const Ints& dims = weight.constant()->dims();
  Value* const matrix =
      rewriter.Constant(weight.constant()->Reshaped({dims[0], dims[1]}), weight.name() + "/matrix");
  Value* y = WithStrides(rewriter, conv, transposed(conv.input(0), fuse::ToChannelsLast(weight.rank())));
  y = rewriter.Op("MatMul", {y, transposed(matrix, {1, 0})});
  if (conv.input(2) != nullptr) y = rewriter.Op("Add", {y, conv.input(2)});
  Rewriter::Replace(conv.output(), transposed(y, fuse::ToChannelsFirst(weight.rank())));
}

}  // namespace

void SpellOutPointwiseConvs(Model& model, const Options& options) {
  std::vector<Node*> convs;
  model.ForEachNode([&](Node& node) {
    if (node.Is("Conv") && IsWidePointwise(node) && fuse::PrecisionOf(node, options) == Precision::kInt8)
      convs.push_back(&node);
  });
  for (Node* conv : convs) SpellOut(*conv);
}

}  // namespace onnx_fuse
