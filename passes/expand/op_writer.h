#ifndef ONNX_FUSE_PASSES_EXPAND_OP_WRITER_H_
#define ONNX_FUSE_PASSES_EXPAND_OP_WRITER_H_

#include <cstdint>
#include <map>
#include <vector>

#include "onnx_fuse/rewriter.h"

namespace onnx_fuse::expand {

using Integers = std::vector<int64_t>;

// Both throw program::Error for what inference has not found.
int RankOf(const Value* x);
int64_t FixedSize(const Value* x, int axis);

// The node goes with the last of its outputs that is used.
void ReplaceUsedOutputs(const Node& node, const std::vector<Value*>& results);

// Writes standard ops in place of one node, in the forms that the model's opset has. Axes may count from the
// end.
class OpWriter : public Rewriter {
 public:
  explicit OpWriter(Node& node) : Rewriter(node), opset_(node.graph().model().opset()) {}

  int opset() const { return opset_; }

  Value* Number(float number);
  Value* Cast(Value* x, ElementType type);
  Value* Float(Value* x) { return Cast(x, ElementType::kFloat32); }
  Value* Bool(Value* x) { return Cast(x, ElementType::kBool); }

  Value* Plus(Value* a, Value* b) { return Op("Add", {a, b}); }
  Value* Minus(Value* a, Value* b) { return Op("Sub", {a, b}); }
  Value* Times(Value* a, Value* b) { return Op("Mul", {a, b}); }

  // These three leave `x` as it is if there are no axes. A reduction keeps its axes.
  Value* Reduce(const std::string& op_type, Value* x, const Integers& axes);
  Value* Squeeze(Value* x, const Integers& axes);
  Value* Unsqueeze(Value* x, const Integers& axes);

  Value* Reshape(Value* x, const Integers& dims) { return Op("Reshape", {x, Ints(dims)}); }
  Value* ReshapeLike(Value* x, Value* model);
  Value* Transpose(Value* x, Integers order);
  Value* SwapLastAxes(Value* x);
  Value* Slice(Value* x, int64_t axis, int64_t start, int64_t end, int64_t step = 1);
  Value* Concat(std::vector<Value*> pieces, int64_t axis);

  Value* Size(Value* x, int64_t axis);  // An int64 vector of one element.
  Value* Count(Value* size);            // 0, 1, 2... below such a size, as int64.

 private:
  int opset_;
  std::map<std::pair<Value*, ElementType>, Value*> casts_;
};

}  // namespace onnx_fuse::expand

#endif  // ONNX_FUSE_PASSES_EXPAND_OP_WRITER_H_
