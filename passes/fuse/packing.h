#ifndef ONNX_FUSE_PASSES_FUSE_PACKING_H_
#define ONNX_FUSE_PASSES_FUSE_PACKING_H_

// The stored layout of MatMul weights, which docs/format.md defines.

#include <cstdint>
#include <vector>

#include "passes/fuse/builder.h"
#include "passes/fuse/reason.h"
#include "src/program/panels.h"

namespace onnx_fuse::fuse {

// Whether the node is a MatMul or a Gemm with a constant matrix on the right.
bool HasConstantWeight(const Node& node);
Source WeightOf(const Node& product);

// Packing must not leave the weight in the model twice.
Objection ObjectToPacking(const Node& product);

struct Matrix {
  int64_t depth;
  int64_t columns;
};
Matrix MatrixOf(const Source& weight);

ElementType PackedType(const Source& weight, Precision precision);

// Whether the node is a product that reads its first input, as it lies, in bfloat16.
bool TakesBFloat16(const Node& node, Precision precision);

// Whether the node is a Cast from bfloat16 that only feeds products with constant weights. It belongs with
// them.
bool WidensOperand(const Node& node);

// The bytes are made when the model is saved, a few panels at a time.
Tensor Pack(const Source& weight, Precision precision);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_PACKING_H_
