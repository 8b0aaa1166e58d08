#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

Dims AnyAxes(Draft& draft, const Value& x) {
  if (draft.Chance(35)) return {x->rank() - 1};
  Dims axes = draft.Shuffled(Iota(0, x->rank()));
  axes.resize(draft.Between(1, x->rank()));
  return axes;
}

Array Evaluate(std::string_view op, const Array& x, const Dims& axes) {
  const auto negated = [](const Range& v) { return Range{-v.high, -v.low, v.nan}; };
  if (op == "ReduceMean") return Mean(x, axes);
  if (op == "ReduceMax") return Largest(x, axes);
  if (op == "ReduceMin") return Map(Largest(Map(x, negated), axes), negated);
  if (op == "ReduceL1") return Reduced(Map(x, Abs), axes, Sum);
  if (op == "ReduceSumSquare") return Reduced(Map(x, Square), axes, Sum);
  if (op == "ReduceL2") return Map(Evaluate("ReduceSumSquare", x, axes), Sqrt);
  if (op == "ReduceLogSum") return Map(Reduced(x, axes, Sum), Log);
  return Reduced(x, axes, Sum);
}

Value Reduce(Draft& draft, const std::string& op, const Value& x, const Dims& axes, bool keep = true) {
  Array result = Evaluate(op, *x, axes);
  for (int axis = x->rank() - 1; axis >= 0 && !keep; --axis) {
    if (std::ranges::count(axes, axis) > 0) result.dims.erase(result.dims.begin() + axis);
  }
  std::vector<Value> inputs = {x};
  Attributes attributes = {{"keepdims", int64_t{keep}}};
  Dims spelled;
  // Of an empty tensor, ONNX Runtime ignores negative axes, and may crash if there are none.
  for (const int64_t axis : axes)
    spelled.push_back(x->elements.empty() ? axis : draft.Spelled(axis, x->rank()));
  if (std::ssize(axes) < x->rank() || draft.Chance(50) || x->elements.empty()) {
    if (draft.opset >= (op == "ReduceSum" ? 13 : 18)) {
      inputs.push_back(draft.Integers(spelled));
    } else {
      attributes.push_back({"axes", spelled});
    }
  }
  return draft.Emit(op, inputs, attributes, x->type, std::move(result));
}

Array Normalized(const Array& x, const Dims& axes, float epsilon, bool centre) {
  const Array centred = centre ? Map(x, Mean(x, axes), Subtract) : x;
  return Map(centred, Map(Map(Mean(Map(centred, Square), axes), Array::Scalar(epsilon), Add), Sqrt), Divide);
}

Array PerChannel(const Array& vector, int rank) {
  Dims dims(rank - 1, 1);
  dims[0] = vector.dims[0];
  return Reshaped(vector, dims);
}

Value Weight(Draft& draft, Type type, const Dims& dims) {
  return draft.InputOrConstant(type, draft.Data(type, dims));
}

float AnyEpsilon(Draft& draft) { return draft.OneOf({1e-5f, 1e-5f, 1e-12f, 0.1f}); }

// Microsoft's norms of x + skip + bias.
Value SkipNormalization(Draft& draft, const Value& x) {
  const bool centre = draft.Chance(50);
  const float epsilon = AnyEpsilon(draft);
  const Value skip = Weight(draft, x->type, x->dims);
  const Value scale = Weight(draft, x->type, {x->dims.back()});
  const Value bias = Weight(draft, x->type, {x->dims.back()});
  // The fourth input is added after the scale by the one, and before the norm by the other.
  const Array sum = centre ? Map(*x, *skip, Add) : Map(Map(*x, *skip, Add), *bias, Add);
  const Array scaled = Map(Normalized(sum, {x->rank() - 1}, epsilon, centre), *scale, Multiply);
  return draft.Emit(
      centre ? "com.microsoft.SkipLayerNormalization" : "com.microsoft.SkipSimplifiedLayerNormalization",
      {x, skip, scale, bias}, {{"epsilon", epsilon}}, x->type, centre ? Map(scaled, *bias, Add) : scaled);
}

}  // namespace

Value BatchNormalization(Draft& draft, const Value& x) {
  const Dims channels = {x->dims[1]};
  const std::vector<Value> inputs = {x, Weight(draft, x->type, channels), Weight(draft, x->type, channels),
                                     Weight(draft, x->type, channels),
                                     draft.Constant(x->type, Map(draft.Data(x->type, channels), Abs))};
  const Array scale = Map(*inputs[1], Map(Map(*inputs[4], Array::Scalar(1e-5f), Add), Sqrt), Divide);
  const Array shift = Map(*inputs[2], Map(*inputs[3], scale, Multiply), Subtract);
  return draft.Emit("BatchNormalization", inputs, {}, x->type,
                    Map(Map(*x, PerChannel(scale, x->rank()), Multiply), PerChannel(shift, x->rank()), Add));
}

Array Softmaxed(const Array& x, const Dims& axes, bool logarithm) {
  // The result does not depend on the shift, so any number near the largest serves.
  const Array shift = Reduced(x, axes, [](std::span<const Range> row) {
    Range all = Range::Of(-kInfinity);
    for (const Range& element : row) all.Include(element);
    return Range::Of(all.high);
  });
  const Array shifted = Map(x, shift, [](const Range& v, const Range& by) {
    return std::isfinite(by.low) || v.IsPoint() ? Subtract(v, by) : Range::Anything();
  });
  const Array powers = Map(shifted, Exp);
  const Array total = Reduced(powers, axes, Sum);
  return logarithm ? Map(shifted, Map(total, Log), Subtract) : Map(powers, total, Divide);
}

Value Softmax(Draft& draft, const Value& x, int axis, bool logarithm) {
  const Dims axes = Iota(axis, draft.opset >= 13 ? axis + 1 : x->rank());
  return draft.Emit(logarithm ? "LogSoftmax" : "Softmax", {x}, {{"axis", draft.Spelled(axis, x->rank())}},
                    x->type, Softmaxed(*x, axes, logarithm));
}

Value AnySoftmax(Draft& draft, const Value& x) {
  if (x->rank() == 0) return x;
  const int axis = draft.Chance(50) ? x->rank() - 1 : draft.Axis(x);
  if (draft.Chance(75)) return Softmax(draft, x, axis, draft.Chance(25));
  const Value powers = Unary(draft, "Exp", Binary(draft, "Sub", x, Reduce(draft, "ReduceMax", x, {axis})));
  return Binary(draft, "Div", powers, Reduce(draft, "ReduceSum", powers, {axis}));
}

Value AnyReduction(Draft& draft, const Value& x) {
  if (x->rank() == 0) return x;
  if (x->rank() > 2 && !x->elements.empty() && draft.Chance(5))
    return draft.Emit("GlobalAveragePool", {x}, {}, x->type, Mean(*x, Iota(2, x->rank())));
  const std::string op =
      draft.OneOf({"ReduceSum", "ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1",
                   "ReduceL2", "ReduceSumSquare", "ReduceLogSum"});
  const bool keep = draft.Chance(70);
  const Value terms = op == "ReduceLogSum" ? Unary(draft, "Abs", x) : x;
  Value result = Reduce(draft, op, terms, AnyAxes(draft, x), keep);
  return keep && draft.Chance(60) ? Binary(draft, draft.OneOf({"Sub", "Mul"}), x, result) : result;
}

Value AnyNormalization(Draft& draft, const Value& x) {
  if (x->rank() == 0 || x->elements.empty()) return x;
  if (x->rank() == 3 && draft.Chance(30)) return SkipNormalization(draft, x);
  const int axis = draft.Chance(60) ? x->rank() - 1 : draft.Axis(x);
  if (draft.opset < 22 && draft.Chance(15)) {
    const int64_t p = draft.Between(1, 2);
    const Array norms = Evaluate(p == 1 ? "ReduceL1" : "ReduceL2", *x, {axis});
    return draft.Emit("LpNormalization", {x}, {{"axis", draft.Spelled(axis, x->rank())}, {"p", p}}, x->type,
                      Map(*x, norms, Divide));
  }
  // ONNX Runtime has both norms in every opset, one of them under a name of its own.
  const bool centre = draft.Chance(draft.opset >= 17 ? 65 : 30);
  const float epsilon = AnyEpsilon(draft);
  const Dims row(x->dims.begin() + axis, x->dims.end());
  std::vector<Value> inputs = {x, Weight(draft, x->type, row)};
  Array result = Map(Normalized(*x, Iota(axis, x->rank()), epsilon, centre), *inputs[1], Multiply);
  if (centre && draft.Chance(70))
    result = Map(result, *inputs.emplace_back(Weight(draft, x->type, row)), Add);
  if (!centre && draft.opset < 23 && draft.Chance(50)) return AnySpelledNormalization(draft, x);
  const char* const uncentred = draft.opset < 23 ? "SimplifiedLayerNormalization" : "RMSNormalization";
  return draft.Emit(centre ? "LayerNormalization" : uncentred, inputs,
                    {{"axis", draft.Spelled(axis, x->rank())}, {"epsilon", epsilon}}, x->type,
                    std::move(result));
}

Value AnyChannelNormalization(Draft& draft, const Value& x) {
  if (x->rank() < 3 || x->elements.empty()) return x;
  if (draft.Chance(30)) return BatchNormalization(draft, x);
  const bool grouped = draft.opset >= 21 && draft.Chance(60);
  int64_t groups = grouped ? draft.Between(1, 8) : x->dims[1];
  while (x->dims[1] % groups != 0) --groups;
  const float epsilon = AnyEpsilon(draft);
  Attributes attributes = {{"epsilon", epsilon}};
  if (grouped) attributes.push_back({"num_groups", groups});
  const Value scale = Weight(draft, x->type, {x->dims[1]});
  const Value bias = Weight(draft, x->type, {x->dims[1]});
  const Array rows = Reshaped(*x, {x->dims[0] * groups, Count(x->dims) / x->dims[0] / groups});
  // ONNX Runtime computes x × a + (bias - mean × a), which errs by an ulp of the mean.
  const Array loose = Map(rows, [](const Range& v) { return Rounded(v, 2); });
  const Array scaled =
      Map(Reshaped(Normalized(loose, {1}, epsilon, true), x->dims), PerChannel(*scale, x->rank()), Multiply);
  return draft.Emit(grouped ? "GroupNormalization" : "InstanceNormalization", {x, scale, bias}, attributes,
                    x->type, Map(scaled, PerChannel(*bias, x->rank()), Add));
}

Value AnySpelledNormalization(Draft& draft, const Value& x) {
  if (x->rank() == 0) return x;
  const Dims axes = AnyAxes(draft, x);
  const Value centred = draft.Chance(60) ? Binary(draft, "Sub", x, Reduce(draft, "ReduceMean", x, axes)) : x;
  const Value squares =
      draft.Chance(50) ? Binary(draft, "Pow", centred, 2) : Binary(draft, "Mul", centred, centred);
  const Value mean = Reduce(draft, "ReduceMean", squares, draft.Chance(90) ? axes : AnyAxes(draft, x));
  const Value deviation = Unary(draft, "Sqrt", Binary(draft, "Add", mean, AnyEpsilon(draft)));
  Value y = draft.Chance(50) ? Binary(draft, "Div", centred, deviation)
                             : Binary(draft, "Mul", centred, Unary(draft, "Reciprocal", deviation));
  for (const char* op : {"Mul", "Add"}) {
    if (draft.Chance(60)) y = Binary(draft, op, y, Weight(draft, x->type, {x->dims.back()}));
  }
  return y;
}

}  // namespace onnx_fuse::differential
