#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

Array Weights(Draft& draft, Type type, const Dims& dims, int64_t depth) {
  return draft.Data(type, dims, 1.5 / std::sqrt(static_cast<double>(std::max<int64_t>(depth, 1))));
}

Array Multiplied(const Draft& draft, const Array& a, const Array& b) {
  return Product(AsFactor(draft, a), AsFactor(draft, b));
}

Value Mask(Draft& draft, const Value& scores) {
  const int64_t queries = scores->dims[2];
  const int64_t keys = scores->dims[3];
  const bool causal = draft.Chance(50);
  Array visible{causal ? Dims{queries, keys}
                       : Dims{scores->dims[0], 1, draft.Chance(50) ? 1 : queries, keys}};
  for (int64_t row = 0; row < Count(visible.dims) / std::max<int64_t>(keys, 1); ++row) {
    // Some rows see nothing.
    const int64_t seen = causal ? row + 1 + keys - queries : draft.Chance(10) ? 0 : draft.Between(1, keys);
    for (int64_t key = 0; key < keys; ++key) visible.elements.push_back(Range::Of(key < seen ? 1 : 0));
  }
  const double lowest = scores->type == Type::kF16 ? -65504 : std::numeric_limits<float>::lowest();
  const double hidden = draft.OneOf({-kInfinity, lowest, -1e4});
  if (draft.opset >= 9 && draft.Chance(50)) {
    const Value condition = draft.InputOrConstant(Type::kBool, visible);
    return Where(draft, condition, scores, draft.Scalar(scores->type, hidden));
  }
  const Array additive = Map(visible, [&](const Range& v) { return Range::Of(v.low == 1 ? 0 : hidden); });
  return Binary(draft, "Add", scores, draft.InputOrConstant(scores->type, additive));
}

struct Heads {
  int64_t count;
  int64_t repeats;  // Query heads for each key head.
  int64_t width;
  int64_t past;
};

// [batch, length, features] → [batch, heads, past + length, width]
Value Project(Draft& draft, const Value& x, const Heads& heads) {
  const int64_t batch = x->dims[0];
  const Dims dims = {batch, x->dims[1], heads.count, heads.width};
  Value y = draft.Chance(50) ? draft.Input(x->type, draft.Data(x->type, dims, 1))
                             : Reshape(draft, Linear(draft, x, heads.count * heads.width), dims);
  y = Transpose(draft, y, {0, 2, 1, 3});
  if (draft.Chance(15)) y = AnyRotation(draft, y);
  if (heads.past >= 0) {
    const Value cache =
        draft.Input(x->type, draft.Data(x->type, {batch, heads.count, heads.past, heads.width}, 1));
    y = Concat(draft, {cache, y}, 2);
    if (draft.Chance(70)) draft.Expose(y);
  }
  if (heads.repeats == 1) return y;
  const int64_t length = y->dims[2];
  y = Expand(draft, Unsqueeze(draft, y, 2), {batch, heads.count, heads.repeats, length, heads.width});
  return Reshape(draft, y, {batch, heads.count * heads.repeats, length, heads.width});
}

}  // namespace

int64_t MostColumns(const Draft& draft, const Dims& dims) {
  const int64_t rows = std::max<int64_t>(Count(std::span(dims).first(dims.size() - 1)), 1);
  const int64_t by_work = (20 * draft.budget + 20'000) / std::max<int64_t>(Count(dims), 1);
  return std::min({by_work, (draft.budget + 500) / rows, 300'000 / std::max<int64_t>(dims.back(), 1)});
}

Array AsFactor(const Draft& draft, Array x) {
  return draft.bfloat16_products ? Map(std::move(x), MaybeBFloat16) : x;
}

Value MatMul(Draft& draft, const Value& a, const Value& b) {
  return draft.Emit("MatMul", {a, b}, {}, a->type, Multiplied(draft, *a, *b));
}

Value Linear(Draft& draft, const Value& x, int64_t columns) {
  const int64_t depth = x->dims.back();
  // A tied weight is one that the graph already has.
  const std::vector<Value>& known = draft.scopes.front().constants;
  const auto tied = std::ranges::find_if(
      known, [&](const Value& w) { return w->type == x->type && w->dims == Dims{depth, columns}; });
  const Value weight = tied != known.end() && draft.Chance(40)
                           ? *tied
                           : draft.Constant(x->type, Weights(draft, x->type, {depth, columns}, depth));
  Value y = MatMul(draft, x, weight);
  return draft.Chance(60) ? Binary(draft, "Add", y, draft.Constant(x->type, draft.Data(x->type, {columns})))
                          : y;
}

Value AnyProduct(Draft& draft, const Value& x) {
  if (x->rank() < 2) return x;
  const int64_t most = MostColumns(draft, x->dims);
  const int64_t depth = x->dims.back();
  const int64_t columns = depth <= most && draft.Chance(30) ? depth
                          : most > 32 && draft.Chance(60)   ? draft.Between(32, most)
                                                            : draft.Size(most);
  if (draft.Chance(70)) {
    const Value y = Linear(draft, x, columns);
    if (draft.Chance(25)) return Binary(draft, "Mul", AnyActivation(draft, y), Linear(draft, x, columns));
    return draft.Chance(50) ? AnyUnary(draft, y) : y;
  }
  Dims dims(x->dims.begin() + draft.Between(0, x->rank() - 2), x->dims.end() - 2);
  for (int64_t& dim : dims) dim = draft.Chance(30) ? 1 : dim;
  const bool transposed = draft.Chance(40);
  dims.insert(dims.end(), {transposed ? columns : depth, transposed ? depth : columns});
  Value b = draft.InputOrConstant(x->type, Weights(draft, x->type, dims, depth));
  if (draft.Chance(30)) b = AnyArithmeticInPlace(draft, b);
  Dims order = Iota(0, b->rank());
  std::swap(order.back(), order[b->rank() - 2]);
  return MatMul(draft, x, transposed ? Transpose(draft, b, order) : b);
}

Value AnyGemm(Draft& draft, const Value& x) {
  if (x->rank() != 2) return AnyProduct(draft, x);
  const int64_t transpose_a = draft.Chance(25);
  const int64_t transpose_b = draft.Chance(50);
  const Array a = transpose_a != 0 ? Transposed(*x, {1, 0}) : Array(*x);
  const int64_t depth = a.dims[1];
  const int64_t columns = draft.Size(MostColumns(draft, a.dims));
  Array weights =
      Weights(draft, x->type, transpose_b != 0 ? Dims{columns, depth} : Dims{depth, columns}, depth);
  const Value b = draft.Chance(75) ? draft.Constant(x->type, weights) : draft.Input(x->type, weights);
  const float alpha = draft.OneOf({1.0f, 1.0f, 0.5f, -1.5f});
  const float beta = draft.OneOf({1.0f, 1.0f, 0.25f});
  Array result = Map(Multiplied(draft, a, transpose_b != 0 ? Transposed(*b, {1, 0}) : Array(*b)),
                     Array::Scalar(alpha), Multiply);
  std::vector<Value> inputs = {x, b};
  if (draft.opset < 11 || draft.Chance(70)) {
    const Value& bias = inputs.emplace_back(draft.Operand(x->type, result.dims));
    result = Map(result, Map(*bias, Array::Scalar(beta), Multiply), Add);
  }
  return draft.Emit("Gemm", inputs,
                    {{"transA", transpose_a}, {"transB", transpose_b}, {"alpha", alpha}, {"beta", beta}},
                    x->type, std::move(result));
}

// A product with its batch axes broadcast, in several spellings.
Value AnyEinsum(Draft& draft, const Value& x) {
  if (draft.opset < 12 || x->rank() < 2 || x->rank() > 5 || x->elements.empty()) return x;
  const int64_t depth = x->dims.back();
  const int64_t columns = draft.Size(MostColumns(draft, x->dims) / 3);
  Dims dims(x->dims.begin(), x->dims.end() - 2);
  for (int64_t& dim : dims)
    dim = dim == 1 && &dim == dims.data() ? draft.Between(1, 3) : draft.Chance(30) ? 1 : dim;
  Dims swap = Iota(0, x->rank());
  std::swap(swap.back(), swap[x->rank() - 2]);
  const bool transposed = draft.Chance(40);
  dims.insert(dims.end(), {transposed ? columns : depth, transposed ? depth : columns});
  const Value b = draft.InputOrConstant(x->type, Weights(draft, x->type, dims, depth));
  const Array product = Multiplied(draft, *x, transposed ? Transposed(*b, swap) : Array(*b));
  const std::string batch = draft.Chance(50) ? "..." : std::string("abc").substr(0, x->rank() - 2);
  const bool swaps = draft.Chance(30);
  std::string equation = batch + "ij, " + batch + (transposed ? "kj" : "jk");
  if (swaps || batch != "..." || draft.Chance(50)) equation += "->" + batch + (swaps ? "ki" : "ik");
  return draft.Emit("Einsum", {x, b}, {{"equation", equation}}, x->type,
                    swaps ? Transposed(product, swap) : product);
}

Value AnyAttention(Draft& draft, const Value& x) {
  const int64_t batch = draft.Between(1, 2);
  const int64_t count = draft.Between(1, 3);
  const int64_t repeats = draft.OneOf({1, 1, 2, 3});
  const auto longest = static_cast<int64_t>(std::sqrt(draft.budget / (batch * count * repeats))) + 2;
  const int64_t width = draft.Size(draft.budget > 600 ? 32 : 8);
  const Heads key_heads{count, repeats, width, draft.Chance(30) ? draft.Between(0, longest) : -1};
  const auto sequence = [&] {
    const int64_t length = draft.Chance(50) ? longest : draft.Size(longest);
    return draft.Input(x->type, draft.Data(x->type, {batch, length, draft.Between(1, 12)}));
  };
  const Value queries = x->rank() == 3 && x->dims[0] == batch && x->dims[1] <= longest ? x : sequence();
  const Value memory = draft.Chance(70) ? queries : sequence();
  const size_t visible = draft.pool.size();
  Value q = Project(draft, queries, {count * repeats, 1, width, -1});
  if (draft.Chance(30)) q = Binary(draft, "Mul", q, 0.35);
  Value k = Transpose(draft, Project(draft, memory, key_heads), {0, 1, 3, 2});
  if (draft.Chance(30)) k = Binary(draft, "Mul", k, 0.35);
  const Value v = Project(draft, memory, key_heads);
  // Older models multiply with the heads in the batch.
  const bool merges = draft.Chance(25);
  const auto multiply = [&](const Value& a, const Value& b) {
    if (!merges) return MatMul(draft, a, b);
    const auto merged = [&](const Value& m) {
      return Reshape(draft, m, {m->dims[0] * m->dims[1], m->dims[2], m->dims[3]});
    };
    const Value left = merged(a);
    return Reshape(draft, MatMul(draft, left, merged(b)), {a->dims[0], a->dims[1], a->dims[2], b->dims[3]});
  };
  Value scores = multiply(q, k);
  if (draft.Chance(50)) scores = Binary(draft, "Div", scores, draft.OneOf({8.0, 2.83}));
  if (draft.Chance(25)) scores = AnyArithmeticInPlace(draft, scores);
  if (draft.Chance(60)) scores = Mask(draft, scores);
  scores = Softmax(draft, scores, 3);
  if (draft.Chance(10)) scores = AnySelection(draft, scores);
  // Mostly, nothing else reads what lies within.
  if (draft.Chance(80)) draft.pool.resize(visible);
  const Value y = Transpose(draft, multiply(scores, v), {0, 2, 1, 3});
  return Reshape(draft, y, {batch, y->dims[1], count * repeats * width});
}

}  // namespace onnx_fuse::differential
