#include "src/engine/product/micro_kernel.h"

#include <algorithm>

namespace onnx_fuse::engine {

// Name, weights, activations, features and cycles. Each name is defined in a file of kernels/.
// clang-format off
#define ONNX_FUSE_MICRO_KERNELS(X) \
  X(Float32,        kF32,  kFloat32,  0,               1) \
  X(Float16,        kF16,  kFloat32,  0,               1) \
  X(BFloat16Dot,    kBF16, kBFloat16, kAvx512BFloat16, 1) \
  X(BFloat16Dot,    kBF16, kBFloat16, kNeonBFloat16,   1) \
  X(BFloat16Split,  kBF16, kBFloat16, 0,               2.5) \
  X(Int8Vnni,       kI8,   kUint8,    kAvx512Vnni,     1) \
  X(Int8Vnni,       kI8,   kUint8,    kAvxVnni,        1) \
  X(Int8NeonMatrix, kI8,   kUint8,    kNeonMatrix,     0.75) \
  X(Int8NeonDot,    kI8,   kInt8,     kNeonDot,        1) \
  X(Int8Bytes,      kI8,   kUint8,    kAvx2,           1.8) \
  X(Int8Widened,    kI8,   kInt16,    0,               2.25)
// clang-format on

#define ONNX_FUSE_DECLARE(name, ...) const Patches* name##Patches(const Machine& machine);
ONNX_FUSE_MICRO_KERNELS(ONNX_FUSE_DECLARE)  // NOLINT(readability-redundant-declaration)
#undef ONNX_FUSE_DECLARE

std::span<const MicroKernel> MicroKernels() {
  static constexpr MicroKernel kRows[] = {
#define ONNX_FUSE_ROW(name, weights, activations, needs, cycles) \
  {#name, Type::weights, Activations::activations, needs, cycles, name##Patches},
      ONNX_FUSE_MICRO_KERNELS(ONNX_FUSE_ROW)
#undef ONNX_FUSE_ROW
  };
  return kRows;
}

const MicroKernel& MicroKernelFor(Type weights, const Machine& machine) {
  return *std::ranges::find_if(MicroKernels(), [&](const MicroKernel& kernel) {
    return kernel.weights == weights && machine.Has(kernel.needs);
  });
}

}  // namespace onnx_fuse::engine
