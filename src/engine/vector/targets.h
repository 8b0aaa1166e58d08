#ifndef ONNX_FUSE_SRC_ENGINE_VECTOR_TARGETS_H_
#define ONNX_FUSE_SRC_ENGINE_VECTOR_TARGETS_H_

// For files that Highway compiles once for each vector width. Include it before hwy/foreach_target.h.
// Highway's own dispatch lives in libhwy.so, which the ops library does without.

#include "src/engine/machine/machine.h"

#ifndef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_NEON_WITHOUT_AES))
#endif

// The address of the function or constant `name` as it is compiled for the machine's vectors.
#define ONNX_FUSE_FOR_MACHINE(machine, name)                             \
  ::onnx_fuse::engine::ForMachine<decltype(&HWY_STATIC_DISPATCH(name))>( \
      machine, HWY_CHOOSE_AVX3(name), HWY_CHOOSE_AVX2(name), &HWY_STATIC_DISPATCH(name))

// Unrolled, so that arrays of vectors stay in registers.
// NOLINTNEXTLINE(modernize-loop-convert)
#define ONNX_FUSE_UNROLLED(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < count; ++i)

// For a function that takes several vectors through a long computation. GCC would emit them one after
// another, too far apart for the CPU to overlap.
#ifdef __clang__
#define ONNX_FUSE_INTERLEAVED
#else
#define ONNX_FUSE_INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

namespace onnx_fuse::engine {

template <typename Pointer>
Pointer ForMachine(const Machine& machine, Pointer avx512, Pointer avx2, Pointer baseline) {
  if (machine.Has(kAvx512) && avx512 != nullptr) return avx512;
  return machine.Has(kAvx2) && avx2 != nullptr ? avx2 : baseline;
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_VECTOR_TARGETS_H_
