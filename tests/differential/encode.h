#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_ENCODE_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_ENCODE_H_

#include "src/runner/tensor.h"
#include "tests/differential/draft.h"

namespace onnx_fuse::differential {

// One serialized model with the graphs side by side.
std::string EncodeModel(std::span<const Graph> graphs, int opset);

// Of a value whose elements are exact.
runner::Tensor EncodeTensor(const Expected& value);
double ElementOf(const runner::Tensor& tensor, size_t index);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_ENCODE_H_
