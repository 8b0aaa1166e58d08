#include "passes/expand/op_writer.h"

#include <numeric>

#include "passes/simplify/match.h"
#include "src/program/shapes.h"

namespace onnx_fuse::expand {

int RankOf(const Value* x) {
  if (x->rank() < 0) throw program::Error("the rank of '" + x->name() + "' is not known");
  return x->rank();
}

int64_t FixedSize(const Value* x, int axis) {
  const int index = program::Axis(axis, RankOf(x));
  const Dim& size = (*x->shape())[index];
  if (!size.is_constant()) throw program::Error("the shape of '" + x->name() + "' is not fixed");
  return size.value();
}

void ReplaceUsedOutputs(const Node& node, const std::vector<Value*>& results) {
  std::vector<std::pair<Value*, Value*>> changes;
  for (size_t i = 0; i < results.size(); ++i) {
    if (node.output(i) != nullptr && node.output(i)->is_used())
      changes.emplace_back(node.output(i), results[i]);
  }
  for (const auto& [output, result] : changes) Rewriter::Replace(output, result);
}

Value* OpWriter::Number(float number) { return FloatScalar(*this, number); }

Value* OpWriter::Cast(Value* x, ElementType type) {
  if (x->element_type() == type) return x;
  Value*& cast = casts_[{x, type}];
  if (cast == nullptr) cast = Op("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
  return cast;
}

Value* OpWriter::Reduce(const std::string& op_type, Value* x, const Integers& axes) {
  Integers checked = axes;
  for (int64_t& axis : checked) axis = x->rank() < 0 ? axis : program::Axis(axis, x->rank());
  return axes.empty() ? x : Reduced(*this, op_type, x, std::move(checked));
}

Value* OpWriter::Squeeze(Value* x, const Integers& axes) {
  return axes.empty() ? x : WithAxes(*this, "Squeeze", x, axes);
}

Value* OpWriter::Unsqueeze(Value* x, const Integers& axes) {
  return axes.empty() ? x : WithAxes(*this, "Unsqueeze", x, axes);
}

Value* OpWriter::ReshapeLike(Value* x, Value* model) {
  std::vector<Attribute> attributes;
  if (opset_ >= 14) attributes.push_back({"allowzero", int64_t{1}});
  return Op("Reshape", {x, Op("Shape", {model})}, std::move(attributes));
}

Value* OpWriter::Transpose(Value* x, Integers order) {
  for (int64_t& axis : order) axis = program::Axis(axis, order.size());
  if (order.empty()) return x;
  return Op("Transpose", {x}, {{"perm", std::move(order)}});
}

Value* OpWriter::SwapLastAxes(Value* x) {
  Integers order(RankOf(x));
  std::iota(order.begin(), order.end(), 0);
  if (order.size() >= 2) std::swap(order.back(), order.end()[-2]);
  return Transpose(x, std::move(order));
}

Value* OpWriter::Slice(Value* x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  return Op("Slice", {x, Ints({start}), Ints({end}), Ints({axis}), Ints({step})});
}

Value* OpWriter::Concat(std::vector<Value*> pieces, int64_t axis) {
  return Op("Concat", std::move(pieces), {{"axis", axis}});
}

Value* OpWriter::Size(Value* x, int64_t axis) { return Op("Gather", {Op("Shape", {x}), Ints({axis})}); }

Value* OpWriter::Count(Value* size) {
  const auto scalar = [&](int64_t number) { return Constant(Tensor::Ints({number}).Reshaped({})); };
  return Op("Range", {scalar(0), Squeeze(size, {0}), scalar(1)});
}

}  // namespace onnx_fuse::expand
