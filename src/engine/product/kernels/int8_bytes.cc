// x86's multiplication of bytes, for processors without VNNI. It saturates the sum of each two products, so
// the few vectors of weights for which that could happen lose every other byte, and those follow afterwards.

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

  static constexpr int kStepsAtOnce = 4 * kLanes;

  // The bits of a risk that concern the j-th vector of a patch.
  static constexpr uint8_t RiskBits(int j) { return kLanes == program::kPanelWidth ? 3 : 1 << j; }

  // Without a branch, since risks come at random.
  HWY_INLINE static V SafePart(V weights, uint8_t risk, int j) {
    constexpr int32_t kEven = 0x00FF00FF;
    static constexpr int32_t kMasks[4][4] = {
        {}, {-1, kEven, -1, kEven}, {-1, -1, kEven, kEven}, {-1, kEven, kEven, kEven}};
    return hn::And(weights, hn::BitCast(D(), hn::Set(DI(), kMasks[RiskBits(j)][risk])));
  }
  HWY_INLINE static V Rest(V weights) {
    return hn::And(weights, hn::BitCast(D(), hn::Set(DI(), ~0x00FF00FF)));
  }

  // A bit for each of the next steps that has a rest. It reads a whole vector of risks.
  HWY_INLINE static uint64_t RiskySteps(const uint8_t* risks, int64_t count, int j) {
    const hn::Repartition<uint8_t, D> bytes;
    const uint64_t all = hn::BitsFromMask(
        bytes, hn::And(hn::LoadU(bytes, risks), hn::Set(bytes, RiskBits(j))) != hn::Zero(bytes));
    return count < kStepsAtOnce ? all & ((uint64_t{1} << count) - 1) : all;
  }

  // In assembly, because the sums leave GCC no register to spare.
  HWY_INLINE static VI Add(V factor, V weights, VI sum) {
    VI product;
    asm volatile("vpmaddubsw %3, %2, %1\nvpmaddwd %4, %1, %1\nvpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(product.raw)
                 : "v"(factor.raw), "v"(weights.raw), "v"(hn::Set(DI(), 0x00010001).raw));
    return sum;
  }
};

// The ones take the registers of a row.
constexpr Patches kInt8Bytes = kPatchesOf<Bytes, kPatchRows - 1>;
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
