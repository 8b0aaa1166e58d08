// Bytes as 16-bit numbers, for SSE2 and for NEON without a dot product.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/int8_widened.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_STATIC_TARGET
struct Widened : WordSteps {
  using Sum = VI;
  static constexpr Activations kActivations = Activations::kInt16;
  static constexpr int kParts = 2;

  HWY_INLINE static V Weights(const char* address, int part) {
    const auto pairs = hn::BitCast(hn::Repartition<int16_t, D>(), WordSteps::Weights(address, 0));
    return hn::BitCast(D(), hn::ShiftRight<8>(part == 0 ? hn::ShiftLeft<8>(pairs) : pairs));
  }
  HWY_INLINE static V Factor(const char* address, int part) { return SplatWord(address + 4 * part); }
  HWY_INLINE static VI Add(V factor, V weights, VI sum) {
    const hn::Repartition<int16_t, D> halves;
    sum = sum + hn::WidenMulPairwiseAdd(DI(), hn::BitCast(halves, factor), hn::BitCast(halves, weights));
#if HWY_ARCH_X86
    // GCC would otherwise put the additions off, and run out of registers.
    asm volatile("" : "+v"(sum.raw));
#endif
    return sum;
  }
};

constexpr Patches kInt8Widened = PatchesOf<Widened>();
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* Int8WidenedPatches(const Machine& /*machine*/) { return &HWY_STATIC_DISPATCH(kInt8Widened); }

}  // namespace onnx_fuse::engine
#endif
