#ifndef ONNX_FUSE_PASSES_EXPAND_SPELLED_ATTENTION_H_
#define ONNX_FUSE_PASSES_EXPAND_SPELLED_ATTENTION_H_

#include "passes/expand/op_writer.h"

namespace onnx_fuse::expand {

// Writes what Microsoft's Attention, QAttention and MultiHeadAttention compute from their projections, in
// standard ops. The node gives the attributes.
class SpelledAttention {
 public:
  SpelledAttention(const Node& node, OpWriter& out) : node_(node), out_(out) {}

  // Whether it takes this mask: a length or a flag for each key, or for each query and key.
  static bool Takes(const Value* mask, const Value& queries);
  // Whether the value is [batch, positions, a width that the heads share evenly].
  static bool HasHeads(const Node& node, const Value* rows);

  // From such a value to [batch, heads, positions, size].
  Value* InHeads(Value* rows, int64_t width);

  struct Operands {
    Value* queries;  // These three are in heads.
    Value* keys;
    Value* values;
    Value* past;  // Its last axis but one counts the keys before the first query's. These three may be null.
    Value* mask;
    Value* score_bias;
  };
  // Gives [batch, positions, value_width].
  Value* Attend(const Operands& in, int64_t key_width, int64_t value_width);

 private:
  Value* KeyBias(Value* mask, Value* key_numbers);

  const Node& node_;
  OpWriter& out_;
};

}  // namespace onnx_fuse::expand

#endif  // ONNX_FUSE_PASSES_EXPAND_SPELLED_ATTENTION_H_
