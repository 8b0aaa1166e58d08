#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

// From opset 13 on, the axes are an input and no longer an attribute.
Value EmitWithAxes(Draft& draft, const char* op, const Value& x, const Dims& axes, Array result) {
  if (draft.opset < 13) return draft.Emit(op, {x}, {{"axes", axes}}, x->type, std::move(result));
  return draft.Emit(op, {x, draft.Integers(axes)}, {}, x->type, std::move(result));
}

Array Numbers(const Dims& dims, const Dims& numbers) {
  Array array{dims};
  for (const int64_t number : numbers) array.elements.push_back(Range::Of(static_cast<double>(number)));
  return array;
}

// The same count, with a run of axes merged and cut anew.
Dims Regrouped(Draft& draft, const Dims& dims) {
  const int64_t first = draft.Between(0, std::ssize(dims));
  const int64_t end = draft.Between(first, std::ssize(dims));
  int64_t rest = Count(std::span(dims).subspan(first, end - first));
  Dims run;
  for (int64_t cuts = dims.size() < 5 ? draft.Between(0, 2) : 0; cuts > 0; --cuts) {
    int64_t factor = draft.Between(1, draft.Chance(50) ? 4 : 64);
    while (rest % factor != 0) --factor;
    run.push_back(factor);
    rest /= factor;
  }
  run.push_back(rest);
  Dims result = draft.Shuffled(run);
  result.insert(result.begin(), dims.begin(), dims.begin() + first);
  result.insert(result.end(), dims.begin() + end, dims.end());
  return result.size() > 6 ? dims : result;
}

Value Gather(Draft& draft, const Value& table, int axis, const Dims& index_dims) {
  Dims positions(Count(index_dims));
  Dims spelled;
  for (int64_t& position : positions) {
    position = draft.Between(0, table->dims[axis] - 1);
    spelled.push_back(draft.Spelled(position, static_cast<int>(table->dims[axis])));
  }
  const Type type = draft.OneOf({Type::kI32, Type::kI64});
  const Value indices = draft.InputOrConstant(type, Numbers(index_dims, spelled));
  Dims dims = table->dims;
  dims.insert(dims.erase(dims.begin() + axis), index_dims.begin(), index_dims.end());
  return draft.Emit("Gather", {table, indices}, {{"axis", draft.Spelled(axis, table->rank())}}, table->type,
                    Reshaped(Taken(*table, axis, positions), dims));
}

}  // namespace

Value ShapeOperand(Draft& draft, const Value& x, const Dims& dims) {
  if (dims.empty() || draft.Chance(70)) return draft.Integers(dims);
  if (draft.Chance(25)) return draft.Input(Type::kI64, Numbers({std::ssize(dims)}, dims));
  const size_t visible = draft.pool.size();
  const Value shape = draft.Emit("Shape", {x}, {}, Type::kI64, Numbers({x->rank()}, x->dims));
  std::vector<Value> pieces;
  for (const int64_t dim : dims) {
    const int64_t axis = std::ranges::find(x->dims, dim) - x->dims.begin();
    pieces.push_back(axis < x->rank() ? Slice(draft, shape, 0, axis, 1) : draft.Integers({dim}));
  }
  Value result = Concat(draft, pieces, 0);
  draft.pool.resize(visible);
  return result;
}

Value Reshape(Draft& draft, const Value& x, const Dims& dims) {
  Dims spelled = dims;
  Attributes attributes;
  if (Count(dims) == 0) {
    if (draft.opset < 14) return draft.Input(x->type, {dims});
    attributes.push_back({"allowzero", int64_t{1}});
  } else {
    for (size_t i = 0; i < std::min(dims.size(), x->dims.size()); ++i) {
      if (dims[i] == x->dims[i] && draft.Chance(40)) spelled[i] = 0;
    }
    if (!dims.empty() && draft.Chance(50)) spelled[draft.Between(0, std::ssize(dims) - 1)] = -1;
  }
  return draft.Emit("Reshape", {x, ShapeOperand(draft, x, spelled)}, attributes, x->type, Reshaped(*x, dims));
}

Value Unsqueeze(Draft& draft, const Value& x, int axis) {
  Dims dims = x->dims;
  dims.insert(dims.begin() + axis, 1);
  return EmitWithAxes(draft, "Unsqueeze", x, {draft.Spelled(axis, x->rank() + 1)}, Reshaped(*x, dims));
}

Value Expand(Draft& draft, const Value& x, const Dims& dims) {
  if (draft.opset < 8) return draft.Input(x->type, draft.Data(x->type, *Broadcast(x->dims, dims)));
  return draft.Emit("Expand", {x, ShapeOperand(draft, x, dims)}, {}, x->type, Expanded(*x, dims));
}

Value Transpose(Draft& draft, const Value& x, const Dims& order) {
  Attributes attributes;
  if (!std::ranges::is_sorted(order, std::greater()) || draft.Chance(50))
    attributes.push_back({"perm", order});
  return draft.Emit("Transpose", {x}, attributes, x->type, Transposed(*x, order));
}

Value Slice(Draft& draft, const Value& x, int axis, int64_t start, int64_t count, int64_t step) {
  const int64_t size = x->dims[axis];
  Dims positions;
  for (int64_t i = 0; i < count; ++i) positions.push_back(start + i * step);
  int64_t end = start + count * step;
  if (end < 0) {
    end = draft.OneOf<int64_t>({-size - 1, INT32_MIN, INT64_MIN});
  } else if (end >= size) {
    end = step < 0 ? size : draft.OneOf<int64_t>({size, size + 5, INT32_MAX, INT64_MAX});
  } else if (draft.Chance(30)) {
    end -= size;
  }
  if (start < size && draft.Chance(30)) start -= size;
  Array result = Taken(*x, axis, positions);
  if (draft.opset < 10) {
    return draft.Emit("Slice", {x}, {{"starts", Dims{start}}, {"ends", Dims{end}}, {"axes", Dims{axis}}},
                      x->type, std::move(result));
  }
  std::vector<Value> inputs = {x, draft.Integers({start}), draft.Integers({end}),
                               draft.Integers({draft.Spelled(axis, x->rank())})};
  if (step != 1 || draft.Chance(50)) inputs.push_back(draft.Integers({step}));
  return draft.Emit("Slice", inputs, {}, x->type, std::move(result));
}

Value Concat(Draft& draft, const std::vector<Value>& pieces, int axis) {
  Array result = *pieces[0];
  for (const Value& piece : std::span(pieces).subspan(1)) result = Joined(result, *piece, axis);
  const Attributes attributes = {{"axis", draft.Spelled(axis, result.rank())}};
  return draft.Emit("Concat", pieces, attributes, pieces[0]->type, std::move(result));
}

Value AnyReshape(Draft& draft, const Value& x) {
  const int cut = static_cast<int>(draft.Between(0, x->rank()));
  if (draft.Chance(15) && x->rank() < 5) return Unsqueeze(draft, x, cut);
  if (cut < x->rank() && x->dims[cut] == 1 && draft.Chance(60)) {
    Dims dims = x->dims;
    dims.erase(dims.begin() + cut);
    return EmitWithAxes(draft, "Squeeze", x, {draft.Spelled(cut, x->rank())}, Reshaped(*x, dims));
  }
  if (draft.Chance(10) && (IsFloat(x->type) || draft.opset >= 9)) {
    const std::span dims(x->dims);
    return draft.Emit("Flatten", {x}, {{"axis", cut < x->rank() ? draft.Spelled(cut, x->rank()) : cut}},
                      x->type, Reshaped(*x, {Count(dims.first(cut)), Count(dims.subspan(cut))}));
  }
  return Reshape(draft, x, Regrouped(draft, x->dims));
}

Value AnyTranspose(Draft& draft, const Value& x) {
  return x->rank() == 0 ? x : Transpose(draft, x, draft.Shuffled(Iota(0, x->rank())));
}

Value AnySlice(Draft& draft, const Value& x) {
  if (x->elements.empty() || x->rank() == 0) return x;
  const int axis = draft.Axis(x);
  const int64_t size = x->dims[axis];
  const int64_t step = draft.opset < 10 ? 1 : draft.OneOf({1, 1, 1, 1, 2, 2, 3, 5, -1, -1, -2, -3});
  const int64_t skipped = draft.Chance(50) ? 0 : draft.Between(0, size / 2);
  const int64_t most = (size - skipped - 1) / std::abs(step) + 1;
  const int64_t count = draft.Chance(60) ? most : draft.Between(draft.Chance(10) ? 0 : 1, most);
  return Slice(draft, x, axis, step > 0 ? skipped : size - 1 - skipped, count, step);
}

Value AnySplit(Draft& draft, const Value& x) {
  if (x->elements.empty() || x->rank() == 0) return x;
  const int axis = draft.Axis(x);
  const int64_t size = x->dims[axis];
  const int64_t parts = draft.Between(2, 3);
  if (size < parts) return x;
  Dims sizes(parts, size / parts);
  sizes[draft.Between(0, parts - 1)] += size % parts;
  Node node{"Split", {x}, {{"axis", draft.Spelled(axis, x->rank())}}};
  if (size % parts == 0 && draft.Chance(50)) {
    if (draft.opset >= 18) node.attributes.push_back({"num_outputs", parts});
  } else if (draft.opset < 13) {
    node.attributes.push_back({"split", sizes});
  } else {
    node.inputs.push_back(draft.Integers(sizes));
  }
  int64_t start = 0;
  for (const int64_t length : sizes) {
    node.outputs.push_back(
        draft.pool.emplace_back(draft.Name(x->type, Taken(*x, axis, Iota(start, start + length)))));
    start += length;
  }
  draft.scopes.back().nodes.push_back(node);
  if (!IsFloat(x->type) || sizes[0] != sizes[1]) return node.outputs[0];
  return Binary(draft, "Mul", AnyUnary(draft, node.outputs[0]), node.outputs[1]);
}

Value AnyConcat(Draft& draft, const Value& x) {
  if (x->rank() == 0 || Count(x->dims) > draft.budget) return x;
  const int axis = draft.Axis(x);
  std::vector<Value> pieces = {x};
  for (int64_t more = draft.Between(1, 2); more > 0; --more) {
    Dims dims = x->dims;
    dims[axis] = draft.Size(dims[axis]);
    Value piece = draft.Chance(50) ? x : draft.InputOrConstant(x->type, draft.Data(x->type, dims));
    if (IsFloat(x->type) && draft.Chance(50)) piece = AnyUnary(draft, piece);
    pieces.insert(pieces.begin() + draft.Between(0, std::ssize(pieces)), piece);
  }
  return Concat(draft, pieces, axis);
}

Value AnyExpand(Draft& draft, const Value& x) {
  const Value source =
      x->rank() < 5 && draft.Chance(60) ? Unsqueeze(draft, x, draft.Between(0, x->rank())) : x;
  int64_t room = 2 * draft.budget / std::max<int64_t>(Count(x->dims), 1);
  Dims dims = source->dims;
  if (dims.size() < 5 && draft.Chance(20)) dims.insert(dims.begin(), 1);
  for (int64_t& dim : dims) {
    if (dim == 1) {
      dim = draft.Size(room);
      room /= std::max<int64_t>(dim, 1);
    } else if (draft.Chance(50)) {
      dim = 1;
    }
  }
  return Expand(draft, source, dims);
}

Value AnyGather(Draft& draft, const Value& x) {
  if (x->elements.empty() || x->rank() == 0 || x->rank() > 4) return x;
  if (IsFloat(x->type) && draft.Chance(50)) {
    const Value table =
        draft.InputOrConstant(x->type, draft.Data(x->type, {draft.Between(1, 9), x->dims.back()}));
    Value sum = Binary(draft, "Add", Gather(draft, table, 0, {x->dims.begin(), x->dims.end() - 1}), x);
    if (x->rank() < 2 || draft.Chance(60)) return sum;
    // As the head of a language model.
    if (x->rank() > 2) return MatMul(draft, sum, Transpose(draft, table, {1, 0}));
    return draft.Emit("Gemm", {sum, table, draft.Scalar(x->type, 0)}, {{"transB", int64_t{1}}}, x->type,
                      Product(AsFactor(draft, *sum), AsFactor(draft, Transposed(*table, {1, 0}))));
  }
  const int axis = draft.Chance(50) ? 0 : draft.Axis(x);
  return Gather(draft, x, axis, draft.Shape(draft.Between(0, 2), x->dims[axis]));
}

// Rotary position embedding, by halves or by neighbours.
Value AnyRotation(Draft& draft, const Value& x) {
  if (x->elements.empty() || x->rank() == 0 || x->rank() > 5 || x->dims.back() % 2 != 0) return x;
  const int last = x->rank() - 1;
  const int64_t half = x->dims.back() / 2;
  const bool neighbours = draft.opset >= 10 && draft.Chance(40);
  const int64_t step = neighbours ? 2 : 1;
  std::vector<Value> pieces = {Unary(draft, "Neg", Slice(draft, x, last, neighbours ? 1 : half, half, step)),
                               Slice(draft, x, last, 0, half, step)};
  for (Value& piece : pieces) piece = neighbours ? Unsqueeze(draft, piece, last + 1) : piece;
  Value turned = Concat(draft, pieces, pieces[0]->rank() - 1);
  if (neighbours) turned = Reshape(draft, turned, x->dims);
  turned = Binary(draft, "Mul", turned, draft.Operand(x->type, x->dims));
  return Binary(draft, "Add", Binary(draft, "Mul", x, draft.Operand(x->type, x->dims)), turned);
}

}  // namespace onnx_fuse::differential
