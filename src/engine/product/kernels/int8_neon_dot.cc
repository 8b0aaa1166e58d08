// Four signed bytes times four in one instruction, with Arm's dot product.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/int8_neon_dot.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/dot-inl.h"
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_ARM_A64
struct Dot : WordSteps {
  using Sum = VI;
  static constexpr Activations kActivations = Activations::kInt8;
  HWY_INLINE static VI Add(V factor, V weights, VI sum) { return DotSigned(factor, weights, sum); }
};

constexpr Patches kInt8NeonDot = PatchesOf<Dot>();
#else
constexpr Patches kInt8NeonDot = {};
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* Int8NeonDotPatches(const Machine& machine) {
  return ONNX_FUSE_FOR_MACHINE(machine, kInt8NeonDot);
}

}  // namespace onnx_fuse::engine
#endif
