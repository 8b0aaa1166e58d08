// Four unsigned bytes times four signed ones in one instruction, with AVX-512 VNNI or AVX-VNNI.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/int8_vnni.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/dot-inl.h"
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct Vnni : WordSteps {
  using Sum = VI;
  static constexpr Activations kActivations = Activations::kUint8;
  HWY_INLINE static VI Add(V factor, V weights, VI sum) { return DotUnsignedBySigned(factor, weights, sum); }
};

constexpr Patches kInt8Vnni = PatchesOf<Vnni>();
#else
constexpr Patches kInt8Vnni = {};
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* Int8VnniPatches(const Machine& machine) { return ONNX_FUSE_FOR_MACHINE(machine, kInt8Vnni); }

}  // namespace onnx_fuse::engine
#endif
