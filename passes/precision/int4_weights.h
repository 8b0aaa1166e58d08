#ifndef ONNX_FUSE_PASSES_PRECISION_INT4_WEIGHTS_H_
#define ONNX_FUSE_PASSES_PRECISION_INT4_WEIGHTS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "onnx_fuse/tensor.h"

namespace onnx_fuse {

inline constexpr int64_t kInt4Block = 32;

// A float32 matrix as MatMulNBits takes it: weight = (code - 8) × scale.
struct Int4Weights {
  Tensor codes;   // [vectors, blocks, 16], made when the model is saved.
  Tensor scales;  // [vectors, blocks]. Each is exact in bfloat16, as which it is packed.
};

// The vectors are the rows or else the columns, and are whole blocks. Unset if an element is not finite.
// `importance` says how much an error counts at each position of a vector.
std::optional<Int4Weights> QuantizeInBlocks(const Tensor& matrix, bool by_rows,
                                            const std::vector<float>& importance);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_PRECISION_INT4_WEIGHTS_H_
