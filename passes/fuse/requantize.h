#ifndef ONNX_FUSE_PASSES_FUSE_REQUANTIZE_H_
#define ONNX_FUSE_PASSES_FUSE_REQUANTIZE_H_

// Rewrites of a program that make the way from one quantized product to the next cheaper.

#include <span>

#include "passes/fuse/builder.h"

namespace onnx_fuse::fuse {

// to_u8((p × a + b) / s) → to_u8(p × (a / s) + b / s), as ONNX Runtime's quantized ops compute it. The
// kernels work the constant part out once. `sources` has one for each input of the program.
program::Program WithScalesFolded(const program::Program& program, std::span<const Source> sources);

// to_i8(x, zero) → to_u8(x, zero + 128) - 128. x86 multiplies unsigned bytes, and would convert signed ones.
program::Program WithUnsignedOperands(const program::Program& program);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_REQUANTIZE_H_
