#ifndef ONNX_FUSE_PASSES_FUSE_TRANSLATE_WEIGHTED_H_
#define ONNX_FUSE_PASSES_FUSE_TRANSLATE_WEIGHTED_H_

// What the translations of products, convolutions and quantized ops share.

#include "passes/fuse/translate.h"
#include "passes/fuse/weighted.h"

namespace onnx_fuse::fuse {

// Scales are always inputs, never constants of the program, so that the layers of a model share their
// programs. One for each position lines up with an axis that has `axes_after` more behind it.
int Dequantized(Builder& builder, int stored, const Quantization& quantization, int axes_after = 0);
int Quantized(Builder& builder, int x, const Quantization& quantization, ElementType type,
              int axes_after = 0);

// As DynamicQuantizeLinear's outputs.
struct DynamicallyQuantized {
  int stored;
  int scale;
  int zero;
};
DynamicallyQuantized QuantizeDynamically(Builder& builder, int x);

// Objects to zero points and scales that are not one for x, and one or one for each column for the weight.
Objection ObjectToQuantization(const Weighted& product, int64_t columns);

// Emits `op` on x and the packed weight. An integer product gets its zero points and scales.
int EmitProduct(const Node& node, const Weighted& product, program::Op op, int x,
                std::vector<int64_t> integers, Builder& builder);

// Adds the bias along the last axis, and quantizes the result if the node does.
int FinishProduct(const Node& node, const Weighted& product, int y, Builder& builder);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_TRANSLATE_WEIGHTED_H_
