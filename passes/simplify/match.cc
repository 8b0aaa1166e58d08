#include "passes/simplify/match.h"

#include "src/ir/operands.h"
#include "src/program/ops.h"

namespace onnx_fuse {
namespace {

constexpr int64_t kMaxScannedBytes = 1 << 20;

bool IsOp(const Node* node, std::string_view op_type) {
  return node != nullptr && node->op_type() == op_type;
}

}  // namespace

bool IsAnyOf(const Node& node, std::initializer_list<std::string_view> op_types) {
  return node.domain().empty() && std::ranges::find(op_types, node.op_type()) != op_types.end();
}

Node* MadeBy(const Value* value, std::initializer_list<std::string_view> op_types) {
  Node* producer = value ? value->producer() : nullptr;
  return producer && IsAnyOf(*producer, op_types) && HasOperands(*producer) ? producer : nullptr;
}

Node* MadeOnlyFor(const Node& reader, const Value* value, std::initializer_list<std::string_view> op_types) {
  return value && value->sole_consumer() == &reader ? MadeBy(value, op_types) : nullptr;
}

bool IsReshape(const Node* node) {
  if (node == nullptr || !HasOperands(*node)) return false;
  if (IsAnyOf(*node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"})) return true;
  auto perm = node->Is("Transpose") && node->input(0)->shape() ? Permutation(*node) : std::nullopt;
  if (!perm) return false;
  std::erase_if(*perm, [&](int64_t axis) { return (*node->input(0)->shape())[axis] == 1; });
  return std::ranges::is_sorted(*perm);
}

bool IsElementwise(const Node& node) {
  const auto names_it = [&](const program::OpInfo& op) { return node.Is(op.onnx_name); };
  return HasOperands(node) && (node.Is("Cast") || std::ranges::any_of(program::ElementwiseOps(), names_it));
}

bool GrowsCache(const Node& node) {
  if (!node.Is("Concat") || !HasOperands(node) || node.inputs().size() != 2) return false;
  const Value& past = *node.input(0);
  return past.producer() == nullptr && past.constant() == nullptr && past.rank() > 2 &&
         node.input(1) != nullptr && node.output()->is_output();
}

bool SameShape(const Value& a, const Value& b) { return a.shape() && a.shape() == b.shape(); }

std::optional<double> UniformValue(const Value* value) {
  const Tensor* tensor = value ? value->constant() : nullptr;
  if (!tensor || tensor->size() == 0 || tensor->is_lazy() || tensor->byte_size() > kMaxScannedBytes)
    return std::nullopt;
  const size_t width = BitWidth(tensor->type()) / 8;
  const std::string_view bytes = tensor->bytes();
  if (width == 0 || !bytes.starts_with(bytes.substr(width))) return std::nullopt;
  return Tensor::FromBytes(tensor->type(), {}, std::string(bytes.substr(0, width))).ToScalar();
}

bool IsDeterministic(const Node& node) {
  return node.domain().empty() && node.subgraphs().empty() && !node.op_type().starts_with("Random") &&
         !IsAnyOf(node, {"Bernoulli", "Multinomial", "Dropout"});
}

bool IsQuantizedUnit(const Node& node) {
  return HasOperands(node) && IsOp(node.input(0)->producer(), "DequantizeLinear") &&
         IsOp(node.output()->sole_consumer(), "QuantizeLinear");
}

Value* FloatScalar(Rewriter& rewriter, float number) {
  return rewriter.Constant(Tensor::From(ElementType::kFloat32, {}, std::vector{number}));
}

Value* Reduced(Rewriter& rewriter, const std::string& op_type, Value* input, std::vector<int64_t> axes) {
  // ONNX Runtime ignores an axis from the end if the tensor is empty.
  for (int64_t& axis : axes) axis += axis < 0 && input->rank() >= 0 ? input->rank() : 0;
  if (input->graph().model().opset() < (op_type == "ReduceSum" ? 13 : 18))
    return rewriter.Op(op_type, {input}, {{"axes", std::move(axes)}});
  return rewriter.Op(op_type, {input, rewriter.Ints(axes)});
}

Value* WithAxes(Rewriter& rewriter, const char* op_type, Value* input, const std::vector<int64_t>& axes) {
  if (input->graph().model().opset() < 13) return rewriter.Op(op_type, {input}, {{"axes", axes}});
  return rewriter.Op(op_type, {input, rewriter.Ints(axes)});
}

std::optional<std::vector<int64_t>> ConstantReshape(const std::optional<Shape>& from, const Shape& to,
                                                    const std::vector<bool>& nonzero) {
  std::vector<int64_t> target;
  bool may_be_empty = false;  // Then -1 would be 0/0.
  for (size_t i = 0; i < to.size(); ++i) {
    if (to[i].is_constant() && to[i] != 0) {
      target.push_back(to[i].value());
    } else if (from && i < from->size() && (*from)[i] == to[i]) {
      target.push_back(0);
      may_be_empty |= !to[i].IsAtLeast(1) && !(i < nonzero.size() && nonzero[i]);
    } else {
      target.push_back(-1);
    }
  }
  if (std::ranges::count(target, -1) > (may_be_empty ? 0 : 1)) return std::nullopt;
  return target;
}

std::vector<bool> NonzeroSizes(const Node& node) {
  if (!node.Is("Reshape") || node.input(1) == nullptr || !node.input(1)->type().contents) return {};
  const std::vector<Dim>& target = *node.input(1)->type().contents;
  const auto open = std::ranges::find(target, Dim(-1));
  if (open == target.end()) return {};
  std::vector<bool> nonzero(target.size(), true);
  nonzero[open - target.begin()] = false;
  return nonzero;
}

}  // namespace onnx_fuse
