// x86's multiplication of bytes, for processors without VNNI. It saturates the sum of each two products, so the
// few vectors of weights for which that could happen are multiplied in two halves.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/int8_bytes.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct Bytes : WordSteps {
  using Sum = VI;
  static constexpr Activations kActivations = Activations::kUint8;

  HWY_INLINE static V SafeHalf(V weights, int half) {
    return hn::And(weights, hn::BitCast(D(), hn::Set(DI(), half == 0 ? 0x00FF00FF : ~0x00FF00FF)));
  }
  // In assembly, because the sums leave GCC no register to spare.
  HWY_INLINE static VI Add(V factor, V weights, VI sum) {
    asm volatile("vpmaddubsw %2, %1, %1\nvpmaddwd %3, %1, %1\nvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "+&v"(factor.raw)
                 : "v"(weights.raw), "v"(hn::Set(DI(), 0x00010001).raw));
    return sum;
  }
};

constexpr Patches kInt8Bytes = kPatchesOf<Bytes>;
#else
constexpr Patches kInt8Bytes = {};
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* Int8BytesPatches(const Machine& machine) { return ONNX_FUSE_FOR_MACHINE(machine, kInt8Bytes); }

}  // namespace onnx_fuse::engine
#endif
