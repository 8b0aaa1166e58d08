#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_MOVES_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_MOVES_H_

#include "tests/differential/draft.h"

namespace onnx_fuse::differential {

// Each of these adds one given op, in any of its spellings.
Value Unary(Draft& draft, std::string_view op, const Value& x);
Value Binary(Draft& draft, std::string_view op, const Value& a, const Value& b);
Value Binary(Draft& draft, std::string_view op, const Value& a, double b);
Value Where(Draft& draft, const Value& condition, const Value& yes, const Value& no);
Value Cast(Draft& draft, const Value& x, Type type);
Value Reshape(Draft& draft, const Value& x, const Dims& dims);
Value Unsqueeze(Draft& draft, const Value& x, int axis);
Value Expand(Draft& draft, const Value& x, const Dims& dims);
Value Transpose(Draft& draft, const Value& x, const Dims& order);
Value Slice(Draft& draft, const Value& x, int axis, int64_t start, int64_t count, int64_t step = 1);
Value Concat(Draft& draft, const std::vector<Value>& pieces, int axis);
Value Softmax(Draft& draft, const Value& x, int axis, bool logarithm = false);
Value MatMul(Draft& draft, const Value& a, const Value& b);
Value Linear(Draft& draft, const Value& x, int64_t columns);
Value BatchNormalization(Draft& draft, const Value& x);
Value BiasedGelu(Draft& draft, const Value& x);
// QuantizeLinear and DequantizeLinear, of float32.
Value Requantized(Draft& draft, const Value& x);
// DequantizeLinear of a constant, whose output channels are on `axis`.
Value QuantizedWeight(Draft& draft, const Dims& dims, int axis, int64_t depth);
// A constant, an input, or partly read from x as a dynamic export does.
Value ShapeOperand(Draft& draft, const Value& x, const Dims& dims);

// An operand as a product may see it, at the draft's precision.
Array AsFactor(const Draft& draft, Array x);
Array Softmaxed(const Array& x, const Dims& axes, bool logarithm = false);
// For a product with this left operand. It bounds the time that the expected values take.
int64_t MostColumns(const Draft& draft, const Dims& dims);

// A move adds a few random nodes that read x, and returns their result, or x if it does not apply.
// These take floats and keep their type and shape.
Value AnyUnary(Draft& draft, const Value& x);
Value AnyActivation(Draft& draft, const Value& x);
Value AnyArithmeticInPlace(Draft& draft, const Value& x);
Value AnySelection(Draft& draft, const Value& x);
Value AnySoftmax(Draft& draft, const Value& x);
Value AnyNormalization(Draft& draft, const Value& x);
Value AnyChannelNormalization(Draft& draft, const Value& x);
Value AnySpelledNormalization(Draft& draft, const Value& x);
Value AnyRotation(Draft& draft, const Value& x);
// These take floats.
Value AnyArithmetic(Draft& draft, const Value& x);
Value AnyReduction(Draft& draft, const Value& x);
Value AnyProduct(Draft& draft, const Value& x);
Value AnyGemm(Draft& draft, const Value& x);
Value AnyAttention(Draft& draft, const Value& x);
Value AnyEinsum(Draft& draft, const Value& x);
Value AnyPad(Draft& draft, const Value& x);
Value AnyResize(Draft& draft, const Value& x);
// These take floats, and may start from a new input where x does not suit them.
Value AnyImageLayers(Draft& draft, const Value& x);
Value AnyQuantizedProduct(Draft& draft, const Value& x);
Value AnyMicrosoftOp(Draft& draft, const Value& x);
// These take any type.
Value AnyComparison(Draft& draft, const Value& x);
Value AnyCast(Draft& draft, const Value& x);
Value AnyReshape(Draft& draft, const Value& x);
Value AnyTranspose(Draft& draft, const Value& x);
Value AnySlice(Draft& draft, const Value& x);
Value AnySplit(Draft& draft, const Value& x);
Value AnyConcat(Draft& draft, const Value& x);
Value AnyExpand(Draft& draft, const Value& x);
Value AnyGather(Draft& draft, const Value& x);

// A whole graph. With a lower `most_moves`, the start of the same graph.
Graph RandomGraph(Draft draft, int most_moves);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_MOVES_H_
