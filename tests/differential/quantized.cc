// Quantized products, in the forms that ONNX Runtime's quantizers write.

#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

Array Codes(Draft& draft, const Dims& dims, int64_t low, int64_t high) {
  Array codes{dims, std::vector<Range>(Count(dims))};
  for (Range& code : codes.elements) code = Range::Of(static_cast<double>(draft.Between(low, high)));
  return codes;
}

Array Scales(Draft& draft, const Dims& dims, double typical) {
  return Map(draft.Finite(dims, 0.5), [&](const Range& v) { return Range::Of((1 + v.low) * typical); });
}

Range Minus(const Range& a, const Range& b) { return {a.low - b.high, a.high - b.low, a.nan || b.nan}; }

// Runtimes do not agree on the code of a NaN.
Range Code(const Range& scaled, const Range& zero, Type type) {
  const double low = type == Type::kU8 ? 0 : -128;
  if (scaled.nan) return {low, low + 255};
  return {std::clamp(std::nearbyint(scaled.low) + zero.low, low, low + 255),
          std::clamp(std::nearbyint(scaled.high) + zero.high, low, low + 255)};
}

Array Dequantized(const Array& codes, const Array& scale, const Array& zero) {
  return Map(Map(codes, zero, Minus), scale, Multiply);
}

struct Stored {
  Value codes;
  Value scale;
  Value zero;
  Dims spread;  // Lines the last two up with the codes.
};

Stored StoredWeight(Draft& draft, const Dims& dims, int axis, int64_t depth, bool per_channel) {
  const Type type = draft.OneOf({Type::kI8, Type::kI8, Type::kU8});
  const int64_t reach = type == Type::kU8 || draft.Chance(60) ? 128 : 64;
  const int64_t middle = type == Type::kU8 ? 128 : 0;
  const int64_t offset = draft.Chance(type == Type::kU8 ? 70 : 15) ? 9 : 0;
  const Dims each = per_channel ? Dims{dims[axis]} : Dims{};
  Dims spread(dims.size(), 1);
  spread[axis] = Count(each);
  const double typical = 1.5 / static_cast<double>(reach) / std::sqrt(static_cast<double>(depth));
  const Value codes = draft.Constant(type, Codes(draft, dims, middle - reach, middle + reach - 1));
  const Value scale = draft.Constant(Type::kF32, Scales(draft, each, typical));
  // One zero point for all channels, which is all that QLinearConv takes.
  const Array zero = Codes(draft, dims.size() > 2 ? Dims{} : each, middle - offset, middle + offset);
  return {codes, scale, draft.Constant(type, Expanded(zero, each)), spread};
}

// The three outputs of a DynamicQuantizeLinear.
std::vector<Value> QuantizeDynamically(Draft& draft, const Value& x) {
  Range least = Range::Of(0);
  Range most = Range::Of(0);
  for (const Range& element : x->elements) {
    least = Min(least, element);
    most = Max(most, element);
  }
  Range scale = Divide(Subtract(most, least), Range::Of(255));
  if (!scale.IsFinite() || scale.low < 1e-30) scale = Range::Anything();
  const Range zero = Code(Divide(Minus(Range::Of(0), least), scale), Range::Of(0), Type::kU8);
  std::vector<Value> outputs = {
      draft.Name(Type::kU8, Map(*x, [&](const Range& v) { return Code(Divide(v, scale), zero, Type::kU8); })),
      draft.Name(Type::kF32, {{}, {scale}}), draft.Name(Type::kU8, {{}, {zero}})};
  draft.scopes.back().nodes.push_back({"DynamicQuantizeLinear", {x}, {}, outputs});
  return outputs;
}

Value Biased(Draft& draft, const Value& y) {
  return draft.Chance(70)
             ? Binary(draft, "Add", y, draft.Constant(y->type, draft.Data(y->type, {y->dims.back()})))
             : y;
}

Value IntegerProduct(Draft& draft, const std::vector<Value>& quantized, int64_t columns) {
  const size_t visible = draft.pool.size();
  const int64_t depth = quantized[0]->dims.back();
  const Stored weight = StoredWeight(draft, {depth, columns}, 1, depth, draft.Chance(50));
  // The sums are exact, so only the integers within a range remain.
  const Array sums =
      Map(Product(Map(*quantized[0], *quantized[2], Minus), Map(*weight.codes, *weight.zero, Minus)),
          [](const Range& v) { return Range{std::ceil(v.low), std::floor(v.high)}; });
  const Value product = draft.Emit("MatMulInteger", {quantized[0], weight.codes, quantized[2], weight.zero},
                                   {}, Type::kI32, sums);
  if (draft.Chance(8)) draft.Expose(product);
  const Value cast = Cast(draft, product, Type::kF32);
  const Value y = Binary(draft, "Mul", cast, Binary(draft, "Mul", quantized[1], weight.scale));
  draft.pool.resize(visible);
  return Biased(draft, y);
}

// As Q, K and V do, several products may share their quantized input.
Value DynamicProduct(Draft& draft, const Value& x, int64_t columns) {
  const std::vector<Value> quantized = QuantizeDynamically(draft, x);
  Value y = IntegerProduct(draft, quantized, columns);
  if (draft.Chance(30))
    return Binary(draft, "Mul", AnyActivation(draft, y), IntegerProduct(draft, quantized, columns));
  return y;
}

Value StaticProduct(Draft& draft, const Value& x, int64_t columns) {
  const Value a = draft.Chance(80) ? Requantized(draft, x) : x;
  const Value y = MatMul(draft, a, QuantizedWeight(draft, {x->dims.back(), columns}, 1, x->dims.back()));
  return draft.Chance(50) ? Biased(draft, Requantized(draft, y)) : Biased(draft, y);
}

// Rows of codes, with the first of each byte in its low bits.
Array Packed(const Array& codes, int bits) {
  const int64_t length = codes.dims.back();
  const int64_t per_byte = 8 / bits;
  Array bytes{codes.dims};
  bytes.dims.back() = (length + per_byte - 1) / per_byte;
  for (int64_t i = 0; i < std::ssize(codes.elements); ++i) {
    const int64_t place = i % length % per_byte;
    if (place == 0) bytes.elements.push_back(Range::Of(0));
    bytes.elements.back() = Range::Of(bytes.elements.back().low +
                                      std::ldexp(codes.elements[i].low, static_cast<int>(place) * bits));
  }
  return bytes;
}

// Accuracy level 4 lets the runtime round x to int8, with a scale for each block.
Array MaybeInt8(const Array& x) {
  return Map(x, Largest(Map(x, Abs), {x.rank() - 1}), [](const Range& v, const Range& largest) {
    return largest.IsFinite() ? Rounded(v, 0, largest.high / 250) : Range::Anything();
  });
}

Value BlockProduct(Draft& draft, const Value& x, int64_t columns) {
  const int64_t depth = x->dims.back();
  const int bits = draft.OneOf({4, 4, 4, 4, 8});
  const int64_t block = draft.OneOf({16, 32, 32, 32, 64, 128});
  const int64_t blocks = (depth + block - 1) / block;
  // At level 4, ONNX Runtime gives erratic float16 results for a partial block.
  const int64_t level = draft.OneOf({0, 0, 0, 1, x->type == Type::kF32 || depth % block == 0 ? 4 : 0});
  const int64_t middle = 1 << (bits - 1);
  const bool symmetric = draft.Chance(50);
  const auto flat_or_not = [&](Array array) {
    return draft.Chance(50) ? array : Reshaped(array, {Count(array.dims)});
  };
  const Array codes = Codes(draft, {columns, blocks, block}, 0, 2 * middle - 1);
  const Array zeros =
      Codes(draft, {columns, blocks}, symmetric ? middle : 0, symmetric ? middle : 2 * middle - 1);
  const Value scales = draft.Constant(
      x->type,
      flat_or_not(Scales(draft, {columns, blocks},
                         1.5 / static_cast<double>(middle) / std::sqrt(static_cast<double>(depth)))));
  const Array scale = Reshaped(*scales, {columns, blocks, 1});
  // The zero points may be taken off after the sum, which then errs by the size of the codes.
  const auto slack = static_cast<double>(middle * (depth + 4)) * kUlp;
  Array weights = Map(Dequantized(codes, scale, Reshaped(zeros, scale.dims)), scale,
                      [&](const Range& w, const Range& by) {
                        return Rounded(x->type == Type::kF16 ? MaybeFloat16(w) : w, 0, slack * by.high);
                      });
  weights =
      Transposed(Taken(Reshaped(std::move(weights), {columns, blocks * block}), 1, Iota(0, depth)), {1, 0});
  Array result = Product(AsFactor(draft, level == 4 ? MaybeInt8(*x) : Array(*x)), AsFactor(draft, weights));
  const Value bias = draft.Chance(30) ? draft.Constant(x->type, draft.Finite({columns}, 1)) : nullptr;
  if (bias != nullptr) result = Map(result, *bias, Add);
  return draft.Emit(
      "com.microsoft.MatMulNBits",
      {x, draft.Constant(Type::kU8, Packed(codes, bits)), scales,
       symmetric ? nullptr : draft.Constant(Type::kU8, flat_or_not(Packed(zeros, bits))), nullptr, bias},
      {{"K", depth},
       {"N", columns},
       {"bits", int64_t{bits}},
       {"block_size", block},
       {"accuracy_level", level}},
      x->type, std::move(result));
}

}  // namespace

Value Requantized(Draft& draft, const Value& x) {
  const Type type = draft.OneOf({Type::kU8, Type::kU8, Type::kI8});
  const Value scale = draft.Constant(Type::kF32, Scales(draft, {}, draft.OneOf({0.01, 0.03})));
  const Value zero = draft.Scalar(type, draft.OneOf({0, 120, 128, 135}) - (type == Type::kU8 ? 0 : 128));
  const auto code = [&](const Range& v) {
    return Code(Divide(v, scale->elements[0]), zero->elements[0], type);
  };
  const Value codes = draft.Emit("QuantizeLinear", {x, scale, zero}, {}, type, Map(*x, code));
  draft.pool.pop_back();
  return draft.Emit("DequantizeLinear", {codes, scale, zero}, {}, Type::kF32,
                    Dequantized(*codes, *scale, *zero));
}

Value QuantizedWeight(Draft& draft, const Dims& dims, int axis, int64_t depth) {
  const bool per_channel = draft.opset >= 13 && draft.Chance(50);
  const auto [codes, scale, zero, spread] = StoredWeight(draft, dims, axis, depth, per_channel);
  const bool omits_zero =
      std::ranges::all_of(zero->elements, [](const Range& v) { return v.low == 0; }) && draft.Chance(30);
  Attributes attributes;
  if (per_channel) attributes.push_back({"axis", int64_t{axis}});
  Value weight =
      draft.Emit("DequantizeLinear", {codes, scale, omits_zero ? nullptr : zero}, attributes, Type::kF32,
                 Dequantized(*codes, Reshaped(*scale, spread), Reshaped(*zero, spread)));
  draft.pool.pop_back();
  return weight;
}

Value AnyQuantizedProduct(Draft& draft, const Value& x) {
  const bool fits =
      x->rank() >= 2 && !x->elements.empty() && x->dims.back() <= 600 && MostColumns(draft, x->dims) >= 8;
  Value a = x;
  if (!fits || draft.Chance(40)) {
    const int64_t depth = draft.Chance(50) ? 32 * draft.Between(1, 8) : draft.Between(1, 200);
    const int64_t rows = draft.Chance(30) ? 1 : draft.Between(1, 8 + draft.budget / 1000);
    a = draft.Input(x->type, draft.Data(x->type, draft.Chance(50) ? Dims{rows, depth}
                                                                  : Dims{draft.Between(1, 2), rows, depth}));
  }
  const int64_t most = std::max<int64_t>(MostColumns(draft, a->dims), 70);
  const int64_t columns = draft.Chance(50) ? draft.Between(1, most) : 16 * draft.Between(1, most / 16);
  if (a->type != Type::kF32 || draft.opset < 11 || draft.Chance(35)) return BlockProduct(draft, a, columns);
  return draft.Chance(60) ? DynamicProduct(draft, a, columns) : StaticProduct(draft, a, columns);
}

}  // namespace onnx_fuse::differential
