// Small questions that several passes ask about a graph.
#ifndef ONNX_FUSE_PASSES_SIMPLIFY_MATCH_H_
#define ONNX_FUSE_PASSES_SIMPLIFY_MATCH_H_

#include <algorithm>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <vector>

#include "onnx_fuse/rewriter.h"

namespace onnx_fuse {

// The largest shared weight that a rewrite may make a changed copy of.
inline constexpr int64_t kMaxCopiedBytes = 1 << 20;

bool IsAnyOf(const Node& node, std::initializer_list<std::string_view> op_types);

// Whether the node has a first input and a first output. A node of an invalid model may not.
inline bool HasOperands(const Node& node) { return node.input(0) != nullptr && node.output() != nullptr; }

// The node that makes `value`, if it is one of these standard operators and HasOperands.
Node* MadeBy(const Value* value, std::initializer_list<std::string_view> op_types);
// The same, if `reader` is also all that depends on `value`.
Node* MadeOnlyFor(const Node& reader, const Value* value, std::initializer_list<std::string_view> op_types);

// Whether the node leaves the elements in their order. A Transpose does if it moves only axes of size 1.
bool IsReshape(const Node* node);
bool IsElementwise(const Node& node);

// Whether the node lengthens an input of the model into an output, as a decoder does with its keys.
bool GrowsCache(const Node& node);

bool SameShape(const Value& a, const Value& b);  // Provably.

// The number that all elements of a constant are, if they are the same and not very many.
std::optional<double> UniformValue(const Value* value);

// Whether a standard node gives the same outputs for the same inputs.
bool IsDeterministic(const Node& node);

// Whether the node lies between DequantizeLinear and QuantizeLinear. Runtimes run the three as one.
bool IsQuantizedUnit(const Node& node);

// Adds a Squeeze or an Unsqueeze in the form that the opset has.
Value* WithAxes(Rewriter& rewriter, const char* op_type, Value* input, const std::vector<int64_t>& axes);

// Adds a reduction that keeps its axes, likewise.
Value* Reduced(Rewriter& rewriter, const std::string& op_type, Value* input, std::vector<int64_t> axes);
// Adds a float32 scalar.
Value* FloatScalar(Rewriter& rewriter, float number);

// A constant Reshape operand that takes `from` to `to` at all sizes, zero included. `nonzero` says which
// sizes of `to` are known not to be 0, beyond those that provably are not.
std::optional<std::vector<int64_t>> ConstantReshape(const std::optional<Shape>& from, const Shape& to,
                                                    const std::vector<bool>& nonzero = {});
// Which sizes of a node's output cannot be 0, because it is a Reshape that divides by them to resolve a -1.
std::vector<bool> NonzeroSizes(const Node& node);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_SIMPLIFY_MATCH_H_
