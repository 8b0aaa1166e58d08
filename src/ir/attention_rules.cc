// Microsoft's attention ops.

#include <span>

#include "src/ir/rules.h"
#include "src/ir/size_meetings.h"

namespace onnx_fuse {
namespace {

// The length of a cache may depend on data, so nothing is said of its sizes.
Types WithCaches(const Node& node, const Dim& width, int caches, size_t rank) {
  Types types(1 + caches, {node.input(0)->element_type(), node.input(0)->shape()});
  types[0].shape->back() = width;
  for (Type& cache : std::span(types).subspan(1)) {
    cache.shape = Shape();
    while (cache.shape->size() < rank) cache.shape->push_back(Dim::Unknown());
  }
  return types;
}

// A mask of lengths has one for each of the batch.
void MatchLengths(const Node& node, const Value* mask) {
  if (mask != nullptr && mask->rank() == 1)
    SizeMeetings::Note(node.input(0)->shape()->front(), mask->shape()->front());
}

Types Attention(const Node& node) {
  if (node.input(0)->rank() != 3) return {};
  MatchLengths(node, node.input(node.op_type() == "QAttention" ? 5 : 3));
  if (const std::vector<int64_t> sizes = *node.Ints("qkv_hidden_sizes"); sizes.size() == 3)
    return WithCaches(node, sizes[2], 1, 5);
  if (node.input(1) == nullptr || node.input(1)->rank() != 2) return {};
  return WithCaches(node, Dim::FloorDiv(node.input(1)->shape()->back(), 3), 1, 5);
}

Types MultiHeadAttention(const Node& node) {
  const Value* value = node.input(2);
  if (node.input(0)->rank() != 3 || value == nullptr || value->rank() < 3) return {};
  MatchLengths(node, node.input(4));
  const Shape& shape = *value->shape();
  return WithCaches(node, shape.size() == 3 ? shape[2] : shape[1] * shape[3], 2, 4);
}

Types GroupQueryAttention(const Node& node) {
  if (node.input(0)->rank() != 3) return {};
  Dim width = node.input(0)->shape()->back();
  if (node.input(1) == nullptr) {
    const Dim heads = node.Int("num_heads", 0);
    const auto head_size = Dim::ExactDiv(width, heads + Dim(2) * node.Int("kv_num_heads", 0));
    width = head_size ? *head_size * heads : Dim::Unknown();
  }
  // A quantized cache has a type of its own.
  const bool is_plain =
      node.input(3) != nullptr && node.input(3)->element_type() == node.input(0)->element_type();
  return WithCaches(node, width, is_plain ? 2 : 0, 4);
}

Types QuantizedAttention(const Node& node) {
  Types types = node.input(3) ? Attention(node) : Types();
  for (Type& type : types) type.element = node.input(3)->element_type();
  return types;
}

}  // namespace

void AddAttentionRules(RuleTable& rules) {
  rules.insert({{"Attention", Attention},
                {"MultiHeadAttention", MultiHeadAttention},
                {"GroupQueryAttention", GroupQueryAttention},
                {"QAttention", QuantizedAttention}});
}

}  // namespace onnx_fuse
