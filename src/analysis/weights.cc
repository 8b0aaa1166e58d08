#include "src/analysis/weights.h"

#include <algorithm>

namespace onnx_fuse::analysis {
namespace {

bool IsConvolution(const Node& node) { return node.Is("Conv") || node.Is("ConvTranspose"); }
bool IsProduct(const Node& node) { return node.Is("MatMul") || node.Is("Gemm"); }

}  // namespace

bool MayHaveWeight(const Node& node) { return IsConvolution(node) || IsProduct(node) || node.Is("Gather"); }

const Tensor* WeightOf(const Node& node) {
  const Value* operand = MayHaveWeight(node) ? node.input(node.Is("Gather") ? 0 : 1) : nullptr;
  while (operand != nullptr && operand->constant() == nullptr) {
    const Node* view = operand->producer();
    operand = view != nullptr && (view->Is("Transpose") || view->Is("Identity")) ? view->input(0) : nullptr;
  }
  const Tensor* weight = operand != nullptr ? operand->constant() : nullptr;
  return weight != nullptr && IsFloat(weight->type()) && weight->dims().size() > 1 ? weight : nullptr;
}

double Multiplications(const Node& node, const std::function<int64_t(std::string_view)>& size_of) {
  if (!IsConvolution(node) && !IsProduct(node)) return 0;
  // Of the axes in [first, end). A shape that is not known counts as one element.
  const auto elements = [&](const Value* value, int first = 0, int end = INT32_MAX) {
    double count = 1;
    for (int axis = std::max(first, 0); value != nullptr && axis < std::min(end, value->rank()); ++axis)
      count *= std::max(1.0, (*value->shape())[axis].Evaluate(size_of));
    return count;
  };
  const Value* right = node.input(1);
  if (right == nullptr) return 0;
  // Each element of the result takes one filter. In the transposed form, each of the input does.
  if (IsConvolution(node))
    return elements(node.Is("Conv") ? node.output() : node.input(0)) * elements(right, 1);
  const int depth_axis = node.Int("transB", 0) != 0 ? 1 : std::max(right->rank() - 2, 0);
  return elements(node.output()) * elements(right, depth_axis, depth_axis + 1);
}

}  // namespace onnx_fuse::analysis
