// What the integer and the float kernels for blocked weights share.

#if defined(ONNX_FUSE_SRC_ENGINE_BLOCKED_PATCH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_BLOCKED_PATCH_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_BLOCKED_PATCH_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_BLOCKED_PATCH_INL_H_
#endif

#include <utility>

#include "src/engine/blocked/patch.h"
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

// Memory is this far ahead of a kernel that reads each weight once.
inline constexpr int64_t kCodesAhead = 4096;
inline constexpr int64_t kScalesAhead = 1024;

HWY_INLINE VI LoadWords(const char* address) {
  return hn::LoadU(DI(), reinterpret_cast<const int32_t*>(address));
}

template <int kVectors>
HWY_INLINE void LoadScales(const BlockedWeights& b, int64_t block, V (&scales)[kVectors]) {
  const auto load = [&]<typename T>(T, auto widen) HWY_ATTR {
    const char* start = b.scales + block * kPanelWidth * sizeof(T);
    __builtin_prefetch(start + kScalesAhead);
    ONNX_FUSE_UNROLLED(j, kVectors) {
      scales[j] =
          widen(hn::LoadU(hn::Rebind<T, D>(),
                          reinterpret_cast<const T*>(start + VectorOffset(j, sizeof(T), b.scales_stride))));
    }
  };
  if (b.scale_type == Type::kF32) return load(float{}, [](V v) HWY_ATTR { return v; });
  if (b.scale_type == Type::kF16)
    return load(hwy::float16_t{}, [](auto v) HWY_ATTR { return FromFloat16(v); });
  load(hwy::bfloat16_t{}, [](auto v) HWY_ATTR { return hn::PromoteTo(D(), v); });
}

HWY_INLINE VI LoadZeros(const BlockedWeights& b, int64_t block, int vector) {
  const bool paired = b.layout.bits == 4;
  const char* start =
      b.zeros + (paired ? block >> 1 : block) * kPanelWidth + VectorOffset(vector, 1, b.zeros_stride);
  const VI bytes =
      hn::PromoteTo(DI(), hn::LoadU(hn::Rebind<uint8_t, D>(), reinterpret_cast<const uint8_t*>(start)));
  if (!paired) return bytes;
  return (block & 1) != 0 ? hn::ShiftRight<4>(bytes) : hn::And(bytes, hn::Set(DI(), 15));
}

template <int kRows, int kVectors>
HWY_INLINE void DeliverColumns(V (&y)[kRows][kVectors], const BlockedPatch& patch) {
  const Patch& delivery = patch.delivery;
  DeliverPatch(y, delivery, delivery.columns, delivery.row, delivery.column);
}

// `Kernel` has kRows, kVectors and Multiply<rows>.
template <typename Kernel, typename Indices = std::make_integer_sequence<int, Kernel::kRows>>
struct BlockedTable;

template <typename Kernel, int... kIndex>
struct BlockedTable<Kernel, std::integer_sequence<int, kIndex...>> {
  static constexpr void (*kFunctions[])(const BlockedPatch&) = {Kernel::template Multiply<kIndex + 1>...};
  static constexpr BlockedPatches kPatches = {Kernel::kRows, Kernel::kVectors* kLanes, kFunctions};
};

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
