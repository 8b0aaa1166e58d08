#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_ENCODE_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_ENCODE_H_

#include "src/runner/tensor.h"
#include "tests/differential/draft.h"

namespace onnx_fuse::differential {

// One serialized model with the graphs side by side.
std::string EncodeModel(std::span<const Graph> graphs, int opset);

// A serialized GraphProto whose doc_string is the flags. Its initializers are the inputs, and for each output
// "NAME range", with a last axis of the lowest value, the highest, and whether it may be NaN.
std::string EncodeCase(const Graph& graph, const std::string& flags);

// Of a value whose elements are exact.
runner::Tensor EncodeTensor(const Expected& value);
double ElementOf(const runner::Tensor& tensor, size_t index);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_ENCODE_H_
