#ifndef ONNX_FUSE_PASSES_PRECISION_INT8_WEIGHTS_H_
#define ONNX_FUSE_PASSES_PRECISION_INT8_WEIGHTS_H_

#include "onnx_fuse/tensor.h"

namespace onnx_fuse {

// A float32 matrix as vectors of bytes, each with a scale. Both tensors are made when the model is saved.
struct Int8Weights {
  struct Layout {
    bool vectors_are_rows;  // In the original.
    bool stored_vectors_are_rows;
    bool rotates;  // Each block of a vector is first multiplied by the inverse of the Hadamard matrix.
  };

  Tensor scales;  // NaN for a vector that holds a NaN or an infinity.
  Tensor bytes;   // uint8, with 128 for 0.
};

Int8Weights QuantizeWeights(const Tensor& matrix, const Int8Weights::Layout& layout);

inline constexpr int kInt8Zero = 128;
inline constexpr float kInt8Largest = 127;

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_PRECISION_INT8_WEIGHTS_H_
