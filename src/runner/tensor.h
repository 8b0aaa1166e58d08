#ifndef ONNX_FUSE_SRC_RUNNER_TENSOR_H_
#define ONNX_FUSE_SRC_RUNNER_TENSOR_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onnx_fuse::runner {

// A tensor that borrows its elements. The fields are those of Tensor.
struct TensorView {
  int32_t type = 0;
  std::vector<int64_t> shape;
  std::string_view bytes;
  std::span<const std::string> strings;
};

struct Tensor {
  int32_t type = 0;  // An onnx::TensorProto::DataType.
  std::vector<int64_t> shape;
  std::string bytes;                 // Laid out as TensorProto's raw_data. Empty for strings.
  std::vector<std::string> strings;  // The elements of a string tensor.

  TensorView View() const { return {type, shape, bytes, strings}; }
  bool operator==(const Tensor&) const = default;
};

}  // namespace onnx_fuse::runner

#endif  // ONNX_FUSE_SRC_RUNNER_TENSOR_H_
