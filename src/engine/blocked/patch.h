#ifndef ONNX_FUSE_SRC_ENGINE_BLOCKED_PATCH_H_
#define ONNX_FUSE_SRC_ENGINE_BLOCKED_PATCH_H_

// The kernels that multiply a few rows by one or two panels of a blocked weight.

#include <cstdint>
#include <string_view>

#include "src/engine/blocked/weights.h"
#include "src/engine/product/micro_kernel.h"

namespace onnx_fuse::engine {

// Rows are multiplied in segments, each with one exact sum. Strides count bytes.
struct BlockedPatch {
  const char* a;  // At the first segment.
  int64_t a_stride;
  BlockedWeights b;  // Only its codes start at the first segment.
  int64_t segment;   // In elements. It divides a block.
  int64_t first_segment;
  int64_t segments;
  Patch delivery;  // Only what says where the sums go is set.
};

// For each number of rows, from 1 on.
struct BlockedPatches {
  int rows;
  int columns;
  void (*const* functions)(const BlockedPatch& patch);
};

// For rows that are rounded to 8 bits.
struct IntegerKernel {
  int64_t longest_segment;
  int code_bias;            // What it takes off each code.
  BlockedPatches stored;    // Read the codes as they are stored.
  BlockedPatches unpacked;  // Read a byte for each code.
  // Makes a word of the low halves of each word of 4-bit codes, and then one of the high halves.
  void (*unpack)(const char* codes, int64_t words, char* bytes);
};
const IntegerKernel& IntegerKernelFor(int64_t bits, const Machine& machine);

// For float32 rows.
struct FloatKernel {
  BlockedPatches stored;
  // Writes whole blocks of the first panel as a float32 panel.
  void (*dequantize)(const BlockedWeights& weights, int64_t first_block, int64_t blocks, float* panel);
};
const FloatKernel& FloatKernelFor(int64_t bits, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_BLOCKED_PATCH_H_
