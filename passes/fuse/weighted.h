#ifndef ONNX_FUSE_PASSES_FUSE_WEIGHTED_H_
#define ONNX_FUSE_PASSES_FUSE_WEIGHTED_H_

// Products and convolutions with weights, in whichever way a model spells them.

#include <optional>

#include "onnx_fuse/graph.h"

namespace onnx_fuse::fuse {

// real = (stored - zero) × scale. What is null is left out.
struct Quantization {
  Value* scale = nullptr;
  Value* zero = nullptr;
};

struct Weighted {
  enum class Kind : uint8_t { kMatMul, kConv, kConvTranspose };

  Kind kind;
  Value* x;
  Value* weight;
  Value* bias = nullptr;    // If it holds integers, their scale is the product's.
  bool is_integer = false;  // Whether x and the weight are multiplied as bytes.
  bool quantizes_x = false;
  Quantization x_quantization;
  Quantization weight_quantization;
  Quantization y_quantization;
  int64_t groups = 1;
  bool transposes_weight = false;

  // Each channel has one filter of its own. Such weights are small, and are not packed.
  bool IsDepthwise() const;
};

// Unset for other ops, or if an operand is missing. It looks through DequantizeLinear on both operands, and
// through a Cast of float16 weights or a Transpose of constant ones.
std::optional<Weighted> WeightedOf(const Node& node);

// Whether the node multiplies by a constant matrix on the right.
bool HasConstantWeight(const Node& node);

constexpr bool IsByte(ElementType type) { return type == ElementType::kUint8 || type == ElementType::kInt8; }

// The matrix that `hadamard` multiplies by, and whether the node is a MatMul by it.
Tensor HadamardMatrix();
bool IsRotation(const Node& node);

// Whether the node only widens what is stored narrow, or transposes a weight. Each region that needs its
// result computes that itself, so that the stored form is what passes through memory.
bool IsRecomputed(const Node& node);

// Calls visit(use) for each read of the value, itself or through recomputed nodes.
template <typename Visit>
void ForEachUse(const Value& value, const Visit& visit) {
  for (const Use& use : value.uses()) {
    IsRecomputed(*use.node) ? ForEachUse(*use.node->output(), visit) : visit(use);
  }
}

// Whether the value is an output of its graph, itself or through recomputed nodes.
bool IsGraphOutput(const Value& value);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_WEIGHTED_H_
