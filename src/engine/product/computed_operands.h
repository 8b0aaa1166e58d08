#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_COMPUTED_OPERANDS_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_COMPUTED_OPERANDS_H_

// Prepares a product of two computed float32 matrices, as in attention.

#include <cstdint>

#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

struct FloatRows {
  const float* start;
  int64_t stride;  // In elements.
  int64_t rows;
  int64_t columns;

  const float* Row(int64_t row) const { return start + row * stride; }
};

struct OperandFunctions {
  // A causal or padding mask leaves the last columns of a exactly zero. They add nothing, unless they meet a
  // NaN or an infinity in b. Returns the depth that is left without them.
  int64_t (*depth_that_matters)(const FloatRows& a, const FloatRows& b);
  // Copies at most 16 columns into one float32 panel.
  void (*copy_panel)(const FloatRows& b, char* panel);
  // These two need kAvx512BFloat16. The rows become `stride` bytes apart, which must hold whole vectors.
  void (*rows_to_bfloat16)(const FloatRows& a, char* rounded, int64_t stride);
  void (*panels_to_bfloat16)(const FloatRows& b, char* panels);
};

const OperandFunctions& OperandFunctionsFor(const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_COMPUTED_OPERANDS_H_
