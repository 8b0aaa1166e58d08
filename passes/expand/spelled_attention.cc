#include "passes/expand/spelled_attention.h"

#include <cmath>
#include <limits>

namespace onnx_fuse::expand {

bool SpelledAttention::Takes(const Value* mask, const Value& queries) {
  if (mask == nullptr) return true;
  return mask->element_type() == ElementType::kInt32 &&
         (mask->shape() == Shape{queries.shape()->front()} || mask->rank() == 3 ||
          (mask->rank() == 2 && mask->shape()->back() != 1));
}

bool SpelledAttention::HasHeads(const Node& node, const Value* rows) {
  if (rows == nullptr || rows->rank() != 3 || rows->element_type() != ElementType::kFloat32) return false;
  const Dim& width = rows->shape()->back();
  const int64_t heads = node.Int("num_heads", 0);
  return heads > 0 && width.is_constant() && width.value() > 0 && width.value() % heads == 0;
}

Value* SpelledAttention::InHeads(Value* rows, int64_t width) {
  const int64_t heads = node_.Int("num_heads", 0);
  return out_.Transpose(out_.Reshape(rows, {0, 0, heads, width / heads}), {0, 2, 1, 3});
}

// A masked key is only made unlikely.
Value* SpelledAttention::KeyBias(Value* mask, Value* key_numbers) {
  Value* const numbers = out_.Cast(mask, ElementType::kInt64);
  Value* const is_seen = mask->rank() == 1 ? out_.Op("Less", {key_numbers, out_.Unsqueeze(numbers, {1})})
                                           : out_.Op("Greater", {numbers, out_.Ints({0})});
  Value* const bias =
      out_.Op("Where", {is_seen, out_.Number(0), out_.Number(node_.Float("mask_filter_value", -10000))});
  return out_.Unsqueeze(bias, mask->rank() == 3 ? Integers{1} : Integers{1, 2});
}

Value* SpelledAttention::Attend(const Operands& in, int64_t key_width, int64_t value_width) {
  const int64_t key_size = key_width / node_.Int("num_heads", 0);
  const float given = node_.Float("scale", 0);
  const float scale = given != 0 ? given : 1 / std::sqrt(static_cast<float>(key_size));
  Value* scores =
      out_.Times(out_.Op("MatMul", {in.queries, out_.Transpose(in.keys, {0, 1, 3, 2})}), out_.Number(scale));
  Value* const key_numbers = out_.Count(out_.Size(in.keys, 2));
  if (in.mask != nullptr) scores = out_.Plus(scores, KeyBias(in.mask, key_numbers));
  if (in.score_bias != nullptr) scores = out_.Plus(scores, in.score_bias);
  if (node_.Int("unidirectional", 0) == 1) {
    Value* positions = out_.Count(out_.Size(in.queries, 2));
    if (in.past != nullptr) positions = out_.Plus(positions, out_.Size(in.past, -2));
    Value* const is_later = out_.Op("Greater", {key_numbers, out_.Unsqueeze(positions, {1})});
    scores = out_.Op("Where", {is_later, out_.Number(std::numeric_limits<float>::lowest()), scores});
  }
  Value* const weights = out_.Op("Softmax", {scores}, {{"axis", int64_t{3}}});
  Value* const heads = out_.Transpose(out_.Op("MatMul", {weights, in.values}), {0, 2, 1, 3});
  return out_.Reshape(heads, {0, 0, value_width});
}

}  // namespace onnx_fuse::expand
