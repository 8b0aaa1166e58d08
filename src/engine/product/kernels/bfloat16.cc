// Pairs of bfloat16, summed in float32.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/bfloat16.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/dot-inl.h"
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// A bfloat16 is the upper half of a float32.
struct Split : WordSteps {
  using Sum = V;
  static constexpr Activations kActivations = Activations::kBFloat16;
  static constexpr int kParts = 2;

  HWY_INLINE static V Half(V pairs, int part) {
    const VI bits = hn::BitCast(DI(), pairs);
    return hn::BitCast(D(), part == 0 ? hn::And(bits, hn::Set(DI(), -65536)) : hn::ShiftLeft<16>(bits));
  }
  HWY_INLINE static V Weights(const char* address, int part) {
    return Half(WordSteps::Weights(address, 0), part);
  }
  HWY_INLINE static V Factor(const char* address, int part) { return Half(SplatWord(address), part); }
  HWY_INLINE static V Add(V factor, V weights, V sum) { return hn::MulAdd(factor, weights, sum); }
};

constexpr Patches kBFloat16Split = PatchesOf<Split>();

#if HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64
struct Dot : WordSteps {
  using Sum = V;
  static constexpr Activations kActivations = Activations::kBFloat16;
  HWY_INLINE static V Add(V factor, V weights, V sum) { return DotBFloat16(factor, weights, sum); }
};

constexpr Patches kBFloat16Dot = PatchesOf<Dot>();
#else
constexpr Patches kBFloat16Dot = {};
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* BFloat16SplitPatches(const Machine& machine) {
  return ONNX_FUSE_FOR_MACHINE(machine, kBFloat16Split);
}
const Patches* BFloat16DotPatches(const Machine& machine) {
  return ONNX_FUSE_FOR_MACHINE(machine, kBFloat16Dot);
}

}  // namespace onnx_fuse::engine
#endif
