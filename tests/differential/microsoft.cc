// ONNX Runtime's own attention operators, and its fused forms of standard ones.

#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

struct Scoring {
  float scale;
  float cap = 0;
  bool causal = true;
  int64_t window = -1;
};

// [batch, length, heads × width] → [batch, heads, length, width]
Array SplitHeads(const Array& x, int64_t heads) {
  return Transposed(Reshaped(x, {x.dims[0], x.dims[1], heads, x.dims[2] / heads}), {0, 2, 1, 3});
}

// The queries are the last positions of the keys. Gives [batch, length, heads × width].
Array Attended(const Draft& draft, const Array& q, const Array& k, const Array& v, const Scoring& how) {
  Dims shared = Iota(0, q.dims[1]);
  for (int64_t& head : shared) head /= q.dims[1] / k.dims[1];
  Array scores = Product(AsFactor(draft, q), Transposed(AsFactor(draft, Taken(k, 1, shared)), {0, 1, 3, 2}));
  const int64_t keys = k.dims[2];
  for (int64_t i = 0; i < std::ssize(scores.elements); ++i) {
    Range& score = scores.elements[i];
    score = Multiply(score, Rounded(Range::Of(how.scale), 2));
    if (how.cap > 0) {
      const Range bent = Image([](double x) { return std::tanh(x); }, Divide(score, Range::Of(how.cap)));
      score = Multiply(Rounded(bent, 4), Range::Of(how.cap));
    }
    const int64_t age = keys - q.dims[2] + i / keys % q.dims[2] - i % keys;
    if ((how.causal && age < 0) || (how.window > 0 && age >= how.window)) score = Range::Of(-kInfinity);
  }
  const Array mixed = Product(AsFactor(draft, Softmaxed(scores, {3})), AsFactor(draft, Taken(v, 1, shared)));
  return Reshaped(Transposed(mixed, {0, 2, 1, 3}), {q.dims[0], q.dims[2], q.dims[1] * v.dims[3]});
}

struct Rotation {
  Value cosines;  // Null for none.
  Value sines;
  bool interleaved;

  // Of [1, heads, length, width], whose first position is `start`. The tables may cover less than the width.
  Array Apply(Array x, int64_t start) const {
    const int64_t half = cosines ? cosines->dims[1] : 0;
    for (int64_t row = 0; row < x.dims[1] * x.dims[2]; ++row) {
      for (int64_t i = 0; i < half; ++i) {
        Range& a = x.elements[row * x.dims[3] + (interleaved ? 2 * i : i)];
        Range& b = (&a)[interleaved ? 1 : half];
        const int64_t at = (start + row % x.dims[2]) * half + i;
        const Range turned = Subtract(Multiply(a, cosines->elements[at]), Multiply(b, sines->elements[at]));
        b = Add(Multiply(b, cosines->elements[at]), Multiply(a, sines->elements[at]));
        a = turned;
      }
    }
    return x;
  }
};

// Finite, since runtimes differ on whether they read what the mask hides.
Value Sequence(Draft& draft, const Dims& dims) { return draft.Input(Type::kF32, draft.Finite(dims, 1)); }

Value Projected(Draft& draft, const Value& source, int64_t features) {
  if (draft.Chance(50)) return Sequence(draft, {source->dims[0], source->dims[1], features});
  return MatMul(draft, source, draft.Constant(Type::kF32, draft.Finite({source->dims[2], features}, 0.5)));
}

Scoring AnyScale(Draft& draft, int64_t width, Attributes& attributes) {
  if (draft.Chance(60)) return {1 / std::sqrt(static_cast<float>(width))};
  attributes.push_back({"scale", 0.3F});
  return {0.3F};
}

Value GroupQueryAttention(Draft& draft) {
  const int64_t key_heads = draft.Between(1, 3);
  const int64_t heads = key_heads * draft.OneOf({1, 2, 3, 4});
  const int64_t width = draft.OneOf({8, 16, 16, 24, 32, 64});
  const int64_t longest = draft.budget > 600 ? 70 : 9;
  const int64_t past = draft.Chance(35) ? 0 : draft.Between(1, draft.budget > 12'000 ? 600 : longest);
  const int64_t length = past > 0 && draft.Chance(65) ? 1 : draft.Between(1, longest);
  // ONNX Runtime continues several sequences only by one token.
  const int64_t batch = past > 0 && length > 1 ? 1 : draft.Between(1, 3);
  Attributes attributes = {{"num_heads", heads}, {"kv_num_heads", key_heads}};
  Scoring how = AnyScale(draft, width, attributes);
  if (draft.Chance(15)) attributes.push_back({"softcap", how.cap = 1.5F});
  if (draft.Chance(20))
    attributes.push_back({"local_window_size", how.window = draft.Between(1, past + length + 1)});
  Rotation rotation{.interleaved = draft.Chance(40)};
  if (width % 16 == 0 && draft.Chance(60)) {
    const Dims table = {past + length + draft.Between(0, 3),
                        width > 16 && draft.Chance(25) ? width / 4 : width / 2};
    rotation.cosines = draft.Constant(Type::kF32, draft.Finite(table, 1));
    rotation.sines = draft.Constant(Type::kF32, draft.Finite(table, 1));
    attributes.insert(attributes.end(),
                      {{"do_rotary", int64_t{1}}, {"rotary_interleaved", int64_t{rotation.interleaved}}});
  }

  const Value source = Sequence(draft, {batch, length, draft.Between(1, 12)});
  std::vector<Value> inputs(3);
  const bool packed = draft.Chance(35);
  for (int i = 0; i < (packed ? 1 : 3); ++i)
    inputs[i] = Projected(draft, source,
                          width * (packed   ? heads + 2 * key_heads
                                   : i == 0 ? heads
                                            : key_heads));
  const Array all =
      SplitHeads(packed ? Array(*inputs[0]) : Joined(Joined(*inputs[0], *inputs[1], 2), *inputs[2], 2),
                 heads + 2 * key_heads);
  const bool has_cache = past > 0 || draft.Chance(60);
  const Dims cache = {batch, key_heads, past, width};
  for (int i = 0; i < 2; ++i) inputs.push_back(has_cache ? Sequence(draft, cache) : nullptr);

  // Each sequence of the batch has its own length, and what follows it in the cache is unspecified.
  std::vector<Array> results = {{{0, length, heads * width}}, {{0, key_heads, past + length, width}}};
  results.push_back(results[1]);
  Array last_positions{{batch}};
  for (int64_t row = 0; row < batch; ++row) {
    const int64_t seen = row > 0 && past > 1 && draft.Chance(40) ? draft.Between(1, past) : past;
    last_positions.elements.push_back(Range::Of(static_cast<double>(seen + length - 1)));
    const auto part = [&](int64_t first, int64_t count) {
      return Taken(Taken(all, 0, {row}), 1, Iota(first, first + count));
    };
    Array present[] = {rotation.Apply(part(heads, key_heads), seen), part(heads + key_heads, key_heads)};
    const Array unspecified = Expanded({{}, {Range::Anything()}}, {1, key_heads, past - seen, width});
    for (int i = 0; i < 2; ++i) {
      if (seen > 0)
        present[i] = Joined(Taken(Taken(*inputs[3 + i], 0, {row}), 2, Iota(0, seen)), present[i], 2);
      results[1 + i] = Joined(results[1 + i], Joined(present[i], unspecified, 2), 0);
    }
    results[0] = Joined(
        results[0], Attended(draft, rotation.Apply(part(0, heads), seen), present[0], present[1], how), 0);
  }
  inputs.insert(inputs.end(), {draft.Input(Type::kI32, last_positions),
                               draft.Input(Type::kI32, Array::Scalar(static_cast<double>(past + length))),
                               rotation.cosines, rotation.sines});
  Value y = draft.Emit("com.microsoft.GroupQueryAttention", inputs, attributes, Type::kF32, results[0]);
  for (const Array& present : std::span(results).subspan(1)) {
    const Value& output =
        draft.scopes.back().nodes.back().outputs.emplace_back(draft.Name(Type::kF32, present));
    if (draft.Chance(90)) draft.Expose(output);
  }
  return y;
}

Value MultiHeadAttention(Draft& draft) {
  const int64_t heads = draft.Between(1, 3);
  const int64_t width = draft.Between(1, 20);
  const Value source = Sequence(draft, {draft.Between(1, 2), draft.Between(1, 20), draft.Between(1, 12)});
  Attributes attributes = {{"num_heads", heads}};
  Scoring how = AnyScale(draft, width, attributes);
  how.causal = draft.Chance(40);
  attributes.push_back({"unidirectional", int64_t{how.causal}});
  const Value q = Projected(draft, source, heads * width);
  const Value k = Projected(draft, source, heads * width);
  const Value v = Projected(draft, source, heads * draft.Between(1, 20));
  return draft.Emit(
      "com.microsoft.MultiHeadAttention", {q, k, v}, attributes, Type::kF32,
      Attended(draft, SplitHeads(*q, heads), SplitHeads(*k, heads), SplitHeads(*v, heads), how));
}

Value FusedMatMul(Draft& draft, const Value& x) {
  const int64_t transposed = draft.Chance(50);
  const int64_t columns = draft.Size(MostColumns(draft, x->dims));
  const Value w = draft.InputOrConstant(
      x->type,
      draft.Finite(transposed != 0 ? Dims{columns, x->dims.back()} : Dims{x->dims.back(), columns}, 0.5));
  const Array product =
      Product(AsFactor(draft, *x), AsFactor(draft, transposed != 0 ? Transposed(*w, {1, 0}) : Array(*w)));
  return draft.Emit("com.microsoft.FusedMatMul", {x, w}, {{"alpha", 0.5F}, {"transB", transposed}}, x->type,
                    Map(product, Array::Scalar(0.5), Multiply));
}

}  // namespace

Value AnyMicrosoftOp(Draft& draft, const Value& x) {
  if (x->rank() >= 2 && !x->elements.empty() && draft.Chance(30))
    return draft.Chance(50) ? FusedMatMul(draft, x) : BiasedGelu(draft, x);
  return draft.Chance(80) ? GroupQueryAttention(draft) : MultiHeadAttention(draft);
}

}  // namespace onnx_fuse::differential
