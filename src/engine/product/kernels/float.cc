// float32 rows times float32 or float16 weights.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/float.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

struct Float32 : WordSteps {
  using Sum = V;
  static constexpr Activations kActivations = Activations::kFloat32;
  HWY_INLINE static V Add(V factor, V weights, V sum) { return hn::MulAdd(factor, weights, sum); }
};

struct Float16 : Float32 {
  static constexpr int kWeightBytes = 2;
  HWY_INLINE static V Weights(const char* address, int /*part*/) {
    return FromFloat16(hn::LoadU(DHalf(), reinterpret_cast<const hwy::float16_t*>(address)));
  }
};

constexpr Patches kFloat32 = PatchesOf<Float32>();
constexpr Patches kFloat16 = PatchesOf<Float16>();

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* Float32Patches(const Machine& machine) { return ONNX_FUSE_FOR_MACHINE(machine, kFloat32); }
const Patches* Float16Patches(const Machine& machine) { return ONNX_FUSE_FOR_MACHINE(machine, kFloat16); }

}  // namespace onnx_fuse::engine
#endif
