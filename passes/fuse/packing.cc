#include "passes/fuse/packing.h"

#include <algorithm>
#include <cstring>

#include "passes/simplify/match.h"

namespace onnx_fuse::fuse {
namespace {

using program::kPanelWidth;

// Rounds to nearest, ties to even. A NaN stays one.
uint16_t ToBFloat16(uint32_t bits) {
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return bits >> 16 | 0x40;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// `From` and `To` are the bits of an element. A float32 becomes a bfloat16 beside its neighbour in depth.
template <typename From, typename To>
void WritePanels(const Tensor& tensor, Matrix matrix, bool transposed, const Tensor::Sink& sink) {
  constexpr int64_t kPaired = sizeof(From) > sizeof(To) ? 2 : 1;
  // Enough that each visit to a row of the source reads several cache lines.
  constexpr int64_t kColumnsAtOnce = 8 * kPanelWidth;
  const char* source = tensor.bytes().data();
  std::vector<To> panels;
  for (int64_t first = 0; first < matrix.columns; first += kColumnsAtOnce) {
    const int64_t width = std::min(kColumnsAtOnce, matrix.columns - first);
    panels.assign((width + kPanelWidth - 1) / kPanelWidth * kPanelWidth * matrix.depth, 0);
    const auto copy_run = [&](int64_t k, int64_t column) {
      const int64_t stride = transposed ? matrix.depth : 1;
      const char* from =
          source + ((first + column) * stride + k * (transposed ? 1 : matrix.columns)) * sizeof(From);
      To* to = panels.data() + column * matrix.depth + k / kPaired * kPanelWidth * kPaired + k % kPaired;
      const int64_t count = std::min(kPanelWidth, width - column);
      if (kPaired == 1 && !transposed && count == kPanelWidth)
        return void(std::memcpy(to, from, kPanelWidth * sizeof(To)));
      for (int64_t i = 0; i < count; ++i) {
        From bits;
        std::memcpy(&bits, from + i * stride * sizeof(From), sizeof(bits));
        to[i * kPaired] = kPaired == 1 ? bits : ToBFloat16(bits);
      }
    };
    // In the order of the source's memory.
    for (int64_t outer = 0; outer < (transposed ? width : matrix.depth);
         outer += transposed ? kPanelWidth : 1) {
      for (int64_t inner = 0; inner < (transposed ? matrix.depth : width);
           inner += transposed ? 1 : kPanelWidth) {
        transposed ? copy_run(inner, outer) : copy_run(outer, inner);
      }
    }
    sink({reinterpret_cast<const char*>(panels.data()), panels.size() * sizeof(To)});
  }
}

}  // namespace

bool HasConstantWeight(const Node& node) {
  const Value* weight = node.input(1);
  return IsAnyOf(node, {"MatMul", "Gemm"}) && weight != nullptr && weight->constant() != nullptr &&
         weight->rank() == 2;
}

Source WeightOf(const Node& product) {
  return {product.input(1),
          product.Int("transB", 0) != 0 ? Source::Form::kPackedTransposed : Source::Form::kPacked};
}

Objection ObjectToPacking(const Node& product) {
  const Source weight = WeightOf(product);
  if (product.graph().model().opset() < 10) return UnsupportedOp("Unpacking a weight needs opset 10.");
  if (weight.value->element_type() == ElementType::kBfloat16)
    return UnsupportedType("The weight is bfloat16.");
  if (weight.value->constant()->size() == 0) return UnsupportedOp("The weight is empty.");
  const auto packs_alike = [&](const Use& use) {
    return use.index == 1 && HasConstantWeight(*use.node) && WeightOf(*use.node) == weight &&
           use.node->input(0) != nullptr && use.node->input(0)->rank() >= 2;
  };
  // Looking at every reader from every reader would take quadratic time.
  constexpr size_t kMostReaders = 256;
  if (weight.value->is_output() || weight.value->uses().size() > kMostReaders ||
      !std::ranges::all_of(weight.value->uses(), packs_alike)) {
    return SharedWeight("Another node reads the weight as it is, and packing would store it twice.");
  }
  return std::nullopt;
}

Matrix MatrixOf(const Source& weight) {
  const std::vector<int64_t>& dims = weight.value->constant()->dims();
  return weight.form == Source::Form::kPackedTransposed ? Matrix{dims[1], dims[0]} : Matrix{dims[0], dims[1]};
}

ElementType PackedType(const Source& weight, Precision precision) {
  // The instructions take pairs, and Cast knows bfloat16 from opset 13.
  const bool narrows = precision == Precision::kBfloat16 &&
                       weight.value->element_type() == ElementType::kFloat32 &&
                       MatrixOf(weight).depth % 2 == 0 && weight.value->graph().model().opset() >= 13;
  return narrows ? ElementType::kBfloat16 : weight.value->element_type();
}

bool TakesBFloat16(const Node& node, Precision precision) {
  return HasConstantWeight(node) && node.Int("transA", 0) == 0 &&
         PackedType(WeightOf(node), precision) == ElementType::kBfloat16;
}

bool WidensOperand(const Node& node) {
  return node.Is("Cast") && HasOperands(node) && node.input(0)->element_type() == ElementType::kBfloat16 &&
         node.output()->element_type() == ElementType::kFloat32 && !node.output()->is_output() &&
         std::ranges::all_of(node.output()->uses(),
                             [](const Use& use) { return use.index == 0 && HasConstantWeight(*use.node); });
}

Tensor Pack(const Source& weight, Precision precision) {
  const Matrix matrix = MatrixOf(weight);
  const ElementType type = PackedType(weight, precision);
  std::vector<int64_t> dims = {(matrix.columns + kPanelWidth - 1) / kPanelWidth, matrix.depth, kPanelWidth};
  if (type == ElementType::kBfloat16) dims = {dims[0], matrix.depth / 2, kPanelWidth, 2};
  const auto write = type == ElementType::kBfloat16  ? WritePanels<uint32_t, uint16_t>
                     : type == ElementType::kFloat16 ? WritePanels<uint16_t, uint16_t>
                                                     : WritePanels<uint32_t, uint32_t>;
  const Tensor& tensor = *weight.value->constant();
  const bool transposed = weight.form == Source::Form::kPackedTransposed;
  return Tensor::Lazy(type, std::move(dims), {tensor},
                      [=](const Tensor::Sink& sink) { write(tensor, matrix, transposed, sink); });
}

}  // namespace onnx_fuse::fuse
