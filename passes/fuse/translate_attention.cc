// The ops that hold a whole attention, and rotary embedding. Each follows ONNX Runtime's kernel for the CPU.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "passes/fuse/translate.h"
#include "src/program/decoder_ops.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// These ops gain inputs and attributes with each release. Objects to all but the first inputs and the named
// attributes, unless an attribute is 0, which turns it off.
Objection ObjectToExtras(const Node& node, size_t inputs,
                         std::initializer_list<std::string_view> attributes) {
  for (size_t i = inputs; i < node.inputs().size(); ++i) {
    if (node.input(i) != nullptr)
      return UnsupportedOp(fmt::format("The kernels do not take its input {}.", i));
  }
  for (const Attribute& attribute : node.attributes()) {
    if (std::ranges::find(attributes, attribute.name) == attributes.end() && node.Int(attribute.name, 1) != 0)
      return UnsupportedOp(fmt::format("The kernels do not take its attribute {}.", attribute.name));
  }
  return std::nullopt;
}

// A cache is updated where it lies, so it must be what the kernels compute in.
Objection RequireFloat32(const Node& node, std::initializer_list<size_t> inputs) {
  const auto is_other = [&](size_t i) {
    return node.input(i) != nullptr && node.input(i)->element_type() != ElementType::kFloat32;
  };
  if (std::ranges::any_of(inputs, is_other))
    return UnsupportedType("The kernels take its tensors only in float32.");
  return std::nullopt;
}

Reason WrongRank() { return UnknownOperand("An operand is not known to have a rank that the kernels take."); }

// Writes attention whose query heads come in groups, each with one head of keys and values. Keys and values
// are [batch, groups, keys, size].
class Heads {
 public:
  Heads(Builder& builder, int64_t heads, int64_t groups)
      : builder_(builder), heads_(heads), groups_(groups) {}

  Objection ObjectToCounts() const {
    constexpr int64_t kMostHeads = 1 << 20;
    if (groups_ > 0 && heads_ >= groups_ && heads_ < kMostHeads && heads_ % groups_ == 0) return std::nullopt;
    return UnsupportedOp("Its heads do not share their keys evenly.");
  }

  // From [batch, positions, groups × size].
  int Keys(int rows) const {
    return builder_.Emit(Op::kTranspose, {builder_.Emit(Op::kReshape, {rows}, {0, 0, groups_, -1})},
                         {0, 2, 1, 3});
  }

  // From [batch, positions, heads × size] to [batch, groups, heads of a group, positions, size].
  int Queries(int rows) const {
    return builder_.Emit(Op::kTranspose,
                         {builder_.Emit(Op::kReshape, {rows}, {0, 0, groups_, heads_ / groups_, -1})},
                         {0, 2, 3, 1, 4});
  }

  // From the shape of Queries to [batch, positions, heads × size].
  int Merged(int result) const {
    return builder_.Emit(Op::kReshape, {builder_.Emit(Op::kTranspose, {result}, {0, 3, 1, 2, 4})},
                         {0, 0, -1});
  }

  // From [batch, heads or 1, queries, any] to the shape of Queries.
  int Grouped(int value, bool has_heads) const {
    if (!has_heads || groups_ == heads_) return builder_.Emit(Op::kUnsqueeze, {value}, {2});
    const int spread = builder_.Emit(Op::kTranspose, {value}, {0, 2, 3, 1});
    return builder_.Emit(Op::kTranspose,
                         {builder_.Emit(Op::kReshape, {spread}, {0, 0, 0, groups_, heads_ / groups_})},
                         {0, 3, 4, 1, 2});
  }

  // One number for each of a batch, lined up with tensors of this rank.
  int PerBatch(int vector, size_t rank = 5) const {
    std::vector<int64_t> dims(rank, 1);
    dims[0] = -1;
    return builder_.Emit(Op::kReshape, {vector}, dims);
  }

  // The position of the first new key among all.
  int PastLength(int keys, int added) const {
    return builder_.Emit(Op::kSub,
                         {builder_.Emit(Op::kCount, {keys}, {2}), builder_.Emit(Op::kCount, {added}, {2})});
  }

  struct Options {
    std::optional<int> first_position;
    std::optional<int> key_count;
    std::vector<int> biases;
    int64_t window = 0;
  };

  int Attend(const Node& node, int q, int k, int v, const Options& options) const {
    const auto or_unbounded = [&](std::optional<int> value) {
      return value ? *value : builder_.Constant(kInfinity);
    };
    const float cap = std::max(node.Float("softcap", 0), 0.0f);
    const double factor = cap > 0 ? 1.0 / cap : 1;
    const float given = node.Float("scale", 0);
    const int scale =
        given != 0
            ? builder_.Constant(given * factor)
            : builder_.Emit(Op::kDiv, {builder_.Constant(factor),
                                       builder_.Emit(Op::kSqrt, {builder_.Emit(Op::kCount, {q}, {-1})})});
    std::vector<int> operands = {q,
                                 Grouped(k, false),
                                 Grouped(v, false),
                                 scale,
                                 builder_.Constant(cap),
                                 or_unbounded(options.first_position),
                                 or_unbounded(options.key_count)};
    operands.insert(operands.end(), options.biases.begin(), options.biases.end());
    return builder_.Emit(Op::kAttention, std::move(operands),
                         {options.window, builder_.precision() == Precision::kBfloat16 ? 1 : 0});
  }

 private:
  Builder& builder_;
  int64_t heads_;
  int64_t groups_;
};

Objection GroupQueryAttention(Node& node, Builder& builder) {
  enum Input : uint8_t { kQ, kK, kV, kPastK, kPastV, kLastKeys, kTotal, kCosines, kSines, kInputs };
  if (Objection objection =
          ObjectToExtras(node, kInputs,
                         {"num_heads", "kv_num_heads", "scale", "softcap", "local_window_size", "do_rotary",
                          "rotary_interleaved", "smooth_softmax", "causal"}))
    return objection;
  if (node.Int("smooth_softmax", 0) == 1 || node.Int("causal", 1) != 1)
    return UnsupportedOp("It is not a plain causal softmax.");
  if (Objection objection = RequireFloat32(node, {kQ, kK, kV, kPastK, kPastV, kCosines, kSines}))
    return objection;
  const int64_t count = node.Int("num_heads", 0);
  const int64_t groups = node.Int("kv_num_heads", 0);
  const Heads heads(builder, count, groups);
  if (Objection objection = heads.ObjectToCounts()) return objection;
  const bool rotates = node.Int("do_rotary", 0) == 1;
  const auto lacks = [&](Input input) { return node.input(input) == nullptr; };
  if (lacks(kPastK) || lacks(kPastV) || lacks(kLastKeys) || lacks(kTotal) || lacks(kK) != lacks(kV) ||
      (rotates && (lacks(kCosines) || lacks(kSines))))
    return UnknownOperand("It has no cache, or lacks an input that it needs.");
  if (node.input(kTotal)->element_type() != ElementType::kInt32)
    return UnsupportedType("Its total length is not an int32.");
  if (node.input(kQ)->rank() != 3) return WrongRank();
  const int64_t window = node.Int("local_window_size", -1);
  if (window == 0) return UnsupportedOp("Its window is empty.");

  const int packed = builder.Read(node.input(kQ));
  const auto rows = [&](Input input, int64_t first, int64_t end) {
    if (!lacks(kK)) return builder.Read(node.input(input));
    const int all = builder.Emit(Op::kReshape, {packed}, {0, 0, count + 2 * groups, -1});
    return builder.Emit(Op::kSlice, {all}, {2, first, end, 1});
  };
  int q = heads.Queries(rows(kQ, 0, count));
  int k = heads.Keys(rows(kK, count, count + groups));
  const int v = heads.Keys(rows(kV, count + groups, count + 2 * groups));

  // A first prompt starts at 0, and may be padded on the right.
  const int key_count =
      builder.Emit(Op::kAdd, {heads.PerBatch(builder.Read(node.input(kLastKeys)), 4), builder.Constant(1)});
  const int added = builder.Emit(Op::kCount, {packed}, {1});
  const int is_first = builder.Emit(Op::kEqual, {builder.Read(node.input(kTotal)), added});
  const int start =
      builder.Emit(Op::kWhere, {is_first, builder.Constant(0), builder.Emit(Op::kSub, {key_count, added})});
  if (rotates) {
    const auto rotated = [&](int x, int positions) {
      return builder.Emit(
          Op::kRotary,
          {x, builder.Input({node.input(kCosines)}), builder.Input({node.input(kSines)}), positions},
          {node.Int("rotary_interleaved", 0) == 1 ? 1 : 0, 1});
    };
    q = rotated(q, heads.PerBatch(start));
    k = rotated(k, start);
  }
  const auto present = [&](Input past, int rows_added, size_t output) {
    const int cache = builder.Emit(Op::kAppend, {builder.Input({node.input(past)}), rows_added, start,
                                                 builder.Input({node.input(kTotal), Source::Form::kLength})});
    builder.Define(node.output(output), cache);
    return cache;
  };
  const int keys = present(kPastK, k, 1);
  const int values = present(kPastV, v, 2);
  return Defined(node, builder,
                 heads.Merged(heads.Attend(node, q, keys, values,
                                           {.first_position = heads.PerBatch(start),
                                            .key_count = heads.PerBatch(key_count),
                                            .window = std::max<int64_t>(window, 0)})));
}

// With other numbers of queries and new keys, ONNX Runtime lines them up in more than one way.
Objection RequireOwnKeys(const Node& node) {
  if (node.input(0)->shape()->end()[-2] == node.input(1)->shape()->end()[-2]) return std::nullopt;
  return UnknownOperand("It is causal, and is not known to have a new key for each query.");
}

// A mask is a length for each of the batch, or a flag for each key. A masked key is only made unlikely.
Objection ReadKeyMask(const Node& node, Value* mask, const Heads& heads, Builder& builder,
                      Heads::Options& options) {
  if (mask == nullptr) return std::nullopt;
  const float filter = node.Float("mask_filter_value", -10000);
  const int is_set = builder.Emit(Op::kGreater, {builder.Read(mask), builder.Constant(0)});
  const int bias = builder.Emit(Op::kWhere, {is_set, builder.Constant(0), builder.Constant(filter)});
  if (mask->rank() == 2 || mask->rank() == 3) {
    options.biases.push_back(
        builder.Emit(Op::kUnsqueeze, {bias},
                     mask->rank() == 2 ? std::vector<int64_t>{1, 2, 3} : std::vector<int64_t>{1, 2}));
    return std::nullopt;
  }
  constexpr float kWeakestFilter = -10000;
  const Value& q = *node.input(0);
  if (mask->rank() != 1 || mask->shape()->front() != q.shape()->front() || !(filter <= kWeakestFilter) ||
      options.first_position)
    return UnsupportedOp("The kernels do not take this form of mask.");
  // A length of 0 masks every key alike.
  options.biases.push_back(heads.PerBatch(bias));
  options.key_count =
      heads.PerBatch(builder.Emit(Op::kWhere, {is_set, builder.Read(mask), builder.Constant(kInfinity)}));
  return std::nullopt;
}

Objection MultiHeadAttention(Node& node, Builder& builder) {
  enum Input : uint8_t { kQ, kK, kV, kBias, kKeyMask, kScoreBias, kInputs };
  if (node.output(1) != nullptr || node.output(2) != nullptr)
    return UnsupportedOp("With a cache, ONNX Runtime cannot load it inside a function.");
  if (Objection objection =
          ObjectToExtras(node, kInputs, {"num_heads", "scale", "mask_filter_value", "unidirectional"}))
    return objection;
  if (Objection objection = RequireFloat32(node, {kQ, kK, kV, kBias, kScoreBias})) return objection;
  const int64_t count = node.Int("num_heads", 0);
  const Heads heads(builder, count, count);
  if (Objection objection = heads.ObjectToCounts()) return objection;
  const int rank = node.input(kK)->rank();
  if (node.input(kQ)->rank() != 3 || rank < 3 || rank > 4 || node.input(kV)->rank() != rank ||
      (node.input(kScoreBias) != nullptr && node.input(kScoreBias)->rank() != 4))
    return WrongRank();
  const Dim width = node.input(kQ)->shape()->back();
  if (node.input(kBias) != nullptr && !width.is_constant())
    return UnknownOperand("The size of its queries is not known.");

  const auto biased = [&](Input input) {
    const int rows = builder.Read(node.input(input));
    if (node.input(kBias) == nullptr) return rows;
    const int64_t first = int64_t{input} * width.value();
    return builder.Emit(Op::kAdd,
                        {rows, builder.Emit(Op::kSlice, {builder.Read(node.input(kBias))},
                                            {0, first, input == kV ? INT64_MAX : first + width.value(), 1})});
  };
  // Keys and values that come in heads already have their bias.
  const auto in_heads = [&](Input input) {
    return rank == 4 ? builder.Read(node.input(input)) : heads.Keys(biased(input));
  };
  const int keys = in_heads(kK);
  const int values = in_heads(kV);
  const int q = heads.Queries(biased(kQ));
  Heads::Options options;
  if (node.Int("unidirectional", 0) == 1) {
    if (Objection objection = RequireOwnKeys(node)) return objection;
    options.first_position = builder.Constant(0);
  }
  if (Objection objection = ReadKeyMask(node, node.input(kKeyMask), heads, builder, options))
    return objection;
  if (Value* bias = node.input(kScoreBias)) options.biases.push_back(heads.Grouped(builder.Read(bias), true));
  return Defined(node, builder, heads.Merged(heads.Attend(node, q, keys, values, options)));
}

// Puts the past, if there is one, in front of the new keys or values, and defines the output that holds both.
int WithPast(const Node& node, Builder& builder, size_t past, int added, size_t output) {
  const int all = node.input(past) == nullptr
                      ? added
                      : builder.Emit(Op::kConcat, {builder.Read(node.input(past)), added}, {2});
  builder.Define(node.output(output), all);
  return all;
}

// ONNX's own.
Objection Attention(Node& node, Builder& builder) {
  enum Input : uint8_t { kQ, kK, kV, kMask, kPastK, kPastV, kInputs };
  if (Objection objection = ObjectToExtras(node, kInputs,
                                           {"q_num_heads", "kv_num_heads", "scale", "softcap", "is_causal",
                                            "softmax_precision", "qk_matmul_output_mode"}))
    return objection;
  if (Objection objection = RequireFloat32(node, {kQ, kK, kV, kPastK, kPastV})) return objection;
  const int rank = node.input(kQ)->rank();
  if (rank < 3 || rank > 4 || node.input(kK)->rank() != rank || node.input(kV)->rank() != rank)
    return WrongRank();
  const auto head_count = [&](Input input, std::string_view attribute) {
    const Dim& dim = node.input(input)->shape()->at(1);
    return rank == 3 ? node.Int(attribute, 0) : dim.is_constant() ? dim.value() : 0;
  };
  const int64_t count = head_count(kQ, "q_num_heads");
  const Heads heads(builder, count, head_count(kK, "kv_num_heads"));
  if (Objection objection = heads.ObjectToCounts()) return objection;
  if ((node.input(kPastK) == nullptr) != (node.input(kPastV) == nullptr))
    return UnknownOperand("It has half a cache.");
  if (node.Int("softmax_precision", 1) != 1 || node.Float("scale", 1) == 0)
    return UnsupportedOp("Its softmax is not a plain one in float32.");

  const auto in_heads = [&](Input input) {
    return rank == 4 ? builder.Read(node.input(input)) : heads.Keys(builder.Read(node.input(input)));
  };
  const int k = in_heads(kK);
  const int keys = WithPast(node, builder, kPastK, k, 1);
  const int values = WithPast(node, builder, kPastV, in_heads(kV), 2);
  Heads::Options options;
  if (node.Int("is_causal", 0) != 0) {
    if (Objection objection = RequireOwnKeys(node)) return objection;
    options.first_position = heads.PastLength(keys, k);
  }
  if (Value* mask = node.input(kMask)) {
    if (mask->rank() < 2 || mask->rank() > 4) return WrongRank();
    // Releases of the standard disagree on which comes first.
    if (node.Float("softcap", 0) > 0) return UnsupportedOp("It has both a mask and a soft cap.");
    int bias = builder.Read(mask);
    if (mask->element_type() == ElementType::kBool)
      bias = builder.Emit(Op::kWhere, {bias, builder.Constant(0), builder.Constant(-kInfinity)});
    if (mask->rank() > 2) {
      const Dim& size = mask->shape()->end()[-3];
      if (!size.is_constant()) return UnknownOperand("It is not known whether each head has a mask.");
      bias = heads.Grouped(mask->rank() == 3 ? builder.Emit(Op::kUnsqueeze, {bias}, {0}) : bias, size != 1);
    }
    options.biases.push_back(bias);
  }
  const int q = builder.Read(node.input(kQ));
  const int result =
      heads.Attend(node, rank == 3 ? heads.Queries(q) : heads.Grouped(q, true), keys, values, options);
  if (rank == 3) return Defined(node, builder, heads.Merged(result));
  const int by_position = builder.Emit(
      Op::kReshape, {builder.Emit(Op::kTranspose, {result}, {0, 3, 1, 2, 4})}, {0, 0, count, -1});
  return Defined(node, builder, builder.Emit(Op::kTranspose, {by_position}, {0, 2, 1, 3}));
}

// Turns [batch, heads, positions, size] by tables of [batch, positions, pairs].
int RotatedByOwnRows(const Node& node, int heads, int64_t pairs, Builder& builder) {
  const bool is_interleaved = node.Int("interleaved", 0) == 1;
  const auto part = [&](int64_t start, int64_t end, int64_t step) {
    return builder.Emit(Op::kSlice, {heads}, {3, start, end, step});
  };
  const int a = is_interleaved ? part(0, 2 * pairs, 2) : part(0, pairs, 1);
  const int b = is_interleaved ? part(1, 2 * pairs, 2) : part(pairs, 2 * pairs, 1);
  const int cosines = builder.Emit(Op::kUnsqueeze, {builder.Read(node.input(1))}, {1});
  const int sines = builder.Emit(Op::kUnsqueeze, {builder.Read(node.input(2))}, {1});
  const auto times = [&](int x, int table) { return builder.Emit(Op::kMul, {x, table}); };
  std::vector<int> pieces = {builder.Emit(Op::kSub, {times(a, cosines), times(b, sines)}),
                             builder.Emit(Op::kAdd, {times(b, cosines), times(a, sines)})};
  if (is_interleaved) {
    for (int& piece : pieces) piece = builder.Emit(Op::kUnsqueeze, {piece}, {4});
    pieces = {builder.Emit(Op::kReshape, {builder.Emit(Op::kConcat, pieces, {4})}, {0, 0, 0, 2 * pairs})};
  }
  pieces.push_back(part(2 * pairs, INT64_MAX, 1));
  return builder.Emit(Op::kConcat, std::move(pieces), {3});
}

int RotatedByIds(const Node& node, int heads, Value* ids, size_t first_table, Builder& builder) {
  // One id is where the positions start.
  const bool steps = ids->rank() == 1;
  const int positions = steps ? builder.Emit(Op::kReshape, {builder.Read(ids)}, {1})
                              : builder.Emit(Op::kUnsqueeze, {builder.Read(ids)}, {1, 3});
  return builder.Emit(Op::kRotary,
                      {heads, builder.Input({node.input(first_table)}),
                       builder.Input({node.input(first_table + 1)}), positions},
                      {node.Int("interleaved", 0) == 1 ? 1 : 0, steps ? 1 : 0});
}

// ONNX's own and Microsoft's, which has the positions before the tables.
Objection RotaryEmbedding(Node& node, Builder& builder) {
  const bool is_standard = node.domain().empty();
  if (Objection objection =
          ObjectToExtras(node, 4, {"num_heads", "rotary_embedding_dim", "interleaved", "scale"}))
    return objection;
  const size_t first_table = is_standard ? 1 : 2;
  if (Objection objection = RequireFloat32(node, {0, first_table, first_table + 1})) return objection;
  Value* x = node.input(0);
  Value* ids = node.input(is_standard ? 3 : 1);
  Value* cosines = node.input(first_table);
  if (x->rank() < 3 || x->rank() > 4 || cosines->rank() != (ids != nullptr ? 2 : 3) ||
      node.input(first_table + 1)->rank() != cosines->rank() ||
      (ids != nullptr && (ids->rank() < 1 || ids->rank() > 2)))
    return WrongRank();
  const Dim pairs = cosines->shape()->back();
  const int64_t rotated = node.Int("rotary_embedding_dim", 0);
  const int64_t count = node.Int("num_heads", 0);
  if (!pairs.is_constant() || pairs == 0 || (rotated != 0 && Dim(rotated) != pairs * 2) ||
      (rotated != 0 && x->rank() == 3 && count <= 0))
    return UnknownOperand("It is not known how much of a head it rotates.");
  if (rotated == 0 && x->rank() == 4 && x->shape()->back() != pairs * 2)
    return UnknownOperand("Its table may not span a head.");
  if (node.Float("scale", 1) != 1) return UnsupportedOp("It scales its positions.");

  int heads = builder.Read(x);
  if (x->rank() == 3) {
    const std::vector<int64_t> dims = {0, 0, rotated == 0 ? -1 : count,
                                       rotated == 0 ? 2 * pairs.value() : -1};
    heads = builder.Emit(Op::kTranspose, {builder.Emit(Op::kReshape, {heads}, dims)}, {0, 2, 1, 3});
  }
  const int result = ids != nullptr ? RotatedByIds(node, heads, ids, first_table, builder)
                                    : RotatedByOwnRows(node, heads, pairs.value(), builder);
  if (x->rank() == 4) return Defined(node, builder, result);
  return Defined(node, builder,
                 builder.Emit(Op::kReshapeLike,
                              {builder.Emit(Op::kTranspose, {result}, {0, 2, 1, 3}), builder.Read(x)}));
}

}  // namespace

void AddAttentionTranslations(Translations& table) {
  table.insert({{"com.microsoft.GroupQueryAttention", {Family::kAttention, 1, GroupQueryAttention}},
                {"com.microsoft.MultiHeadAttention", {Family::kAttention, 3, MultiHeadAttention}},
                {"Attention", {Family::kAttention, 3, Attention}},
                {"com.microsoft.RotaryEmbedding", {Family::kRotary, 4, RotaryEmbedding}},
                {"RotaryEmbedding", {Family::kRotary, 3, RotaryEmbedding}}});
}

}  // namespace onnx_fuse::fuse
