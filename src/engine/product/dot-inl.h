// The instructions that add several products to each lane. They are in assembly, so that the rest of a file
// needs no more than its vector width does. Only a machine with the feature may reach them.

#if defined(ONNX_FUSE_SRC_ENGINE_PRODUCT_DOT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_PRODUCT_DOT_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_PRODUCT_DOT_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_DOT_INL_H_
#endif

#include "src/engine/vector/targets.h"
#include "src/engine/vector/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
inline constexpr Feature kDotFeature = HWY_TARGET == HWY_AVX3 ? kAvx512Vnni : kAvxVnni;

HWY_INLINE VI DotUnsignedBySigned(V unsigned_bytes, V signed_bytes, VI sum) {
#if HWY_TARGET == HWY_AVX3
  asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
#else
  asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(unsigned_bytes.raw), "x"(signed_bytes.raw));
#endif
  return sum;
}
#elif HWY_ARCH_ARM_A64
inline constexpr Feature kDotFeature = kNeonDot;

HWY_INLINE VI DotSigned(V a, V b, VI sum) {
  asm(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  return sum;
}

// It needs kNeonBFloat16.
HWY_INLINE V DotBFloat16(V a, V b, V sum) {
  asm(".arch armv8.2-a+bf16\nbfdot %0.4s, %1.8h, %2.8h" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  return sum;
}
#endif

#if HWY_TARGET == HWY_AVX3
// These need kAvx512BFloat16.

using DBits = hn::Repartition<uint16_t, D>;

HWY_INLINE hn::Vec<DBits> RoundBoth(V first, V second) {
  hn::Vec<DBits> rounded;
  asm("vcvtne2ps2bf16 %2, %1, %0" : "=v"(rounded.raw) : "v"(second.raw), "v"(first.raw));
  return rounded;
}

// Lane i of both becomes neighbours.
HWY_INLINE hn::Vec<DBits> RoundToPairs(V first, V second) {
  const auto lane = hn::Iota(DBits(), 0);
  const auto zip = hn::ShiftRight<1>(lane) + hn::ShiftLeft<4>(hn::And(lane, hn::Set(DBits(), 1)));
  return hn::TableLookupLanes(RoundBoth(first, second), hn::IndicesFromVec(DBits(), zip));
}

HWY_INLINE V DotBFloat16(V a, V b, V sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  return sum;
}
#endif

// For a sum made of separate multiplications and additions. GCC would put the additions off, and run out of
// registers.
HWY_INLINE VI InRegister(VI sum) {
#if HWY_ARCH_X86
  asm volatile("" : "+v"(sum.raw));
#endif
  return sum;
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
