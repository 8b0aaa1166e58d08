#include "src/engine/product/row_converter.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "src/engine/vector/targets.h"
#include "src/program/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/row_converter.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/vector/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

constexpr int kVectorBytes = kLanes * sizeof(float);

// Turns one vector of stored elements into their form.
template <typename T, Activations kForm>
HWY_INLINE void ConvertVector(hn::Vec<hn::Repartition<T, D>> v, char* target) {
  const hn::Repartition<T, D> tag;
  if constexpr (kForm == Activations::kBFloat16) {
    const hn::Rebind<hwy::bfloat16_t, D> halves;
    hn::StoreU(hn::DemoteTo(halves, v), halves, reinterpret_cast<hwy::bfloat16_t*>(target));
  } else if constexpr (kForm == Activations::kInt16) {
    const auto pairs = hn::BitCast(hn::RepartitionToWide<decltype(tag)>(), v);
    hn::StoreInterleaved2(hn::BitCast(DI(), hn::ShiftRight<8>(hn::ShiftLeft<8>(pairs))),
                          hn::BitCast(DI(), hn::ShiftRight<8>(pairs)), DI(),
                          reinterpret_cast<int32_t*>(target));
  } else if constexpr (kForm == Activations::kFloat32 ||
                       std::is_signed_v<T> == (kForm == Activations::kInt8)) {
    hn::StoreU(v, tag, reinterpret_cast<T*>(target));
  } else {
    hn::StoreU(hn::Xor(v, hn::Set(tag, static_cast<T>(0x80))), tag, reinterpret_cast<T*>(target));
  }
}

template <typename T, Activations kForm>
void Convert(const StoredRows& rows, int zero, char* target) {
  constexpr int64_t kElements = kVectorBytes / sizeof(T);
  constexpr int64_t kGroup = sizeof(T) == 1 ? 4 : kForm == Activations::kBFloat16 ? 2 : 1;
  constexpr int64_t kTargetBytes = StepBytes(kForm) / kGroup;
  const int64_t whole = rows.length / kElements * kElements;
  const int64_t rest = rows.length - whole;
  const int64_t row_bytes = RoundUp(rows.length, kGroup) * kTargetBytes;
  const hn::Repartition<T, D> tag;
  const auto zeros = hn::Set(tag, static_cast<T>(zero));
  // A row's last vector may run on into later rows, in the source and in the target.
  const int64_t rows_after =
      rest == 0 || rows.stride <= 0
          ? rows.rows
          : std::max(DivideUp(kVectorBytes, rows.stride), DivideUp(kElements * kTargetBytes, row_bytes));
  for (int64_t row = 0; row < rows.rows; ++row, target += row_bytes) {
    const auto* source = reinterpret_cast<const T*>(rows.start + row * rows.stride);
    const auto convert = [&](int64_t i) HWY_ATTR {
      ConvertVector<T, kForm>(hn::LoadU(tag, source + i), target + i * kTargetBytes);
    };
    for (int64_t i = 0; i < whole; i += kElements) convert(i);
    if (rest == 0) continue;
    if (whole > 0 && rest % kGroup == 0) {
      convert(rows.length - kElements);
    } else if (row + rows_after < rows.rows) {
      ConvertVector<T, kForm>(hn::IfThenElse(hn::FirstN(tag, rest), hn::LoadU(tag, source + whole), zeros),
                              target + whole * kTargetBytes);
    } else {
      HWY_ALIGN char converted[kElements * kTargetBytes];
      ConvertVector<T, kForm>(hn::LoadNOr(zeros, tag, source + whole, rest), converted);
      std::memcpy(target + whole * kTargetBytes, converted, row_bytes - whole * kTargetBytes);
    }
  }
}

template <typename T>
int32_t Sum(const char* row, int64_t steps) {
  const hn::Repartition<T, D> tag;
  const auto widened = [](auto v) HWY_ATTR {
    if constexpr (sizeof(T) == 1) {
      return hn::BitCast(DI(), hn::SumsOf4(v));
    } else {
      return hn::SumsOf2(v);
    }
  };
  constexpr int64_t kElements = kVectorBytes / sizeof(T);
  const auto* elements = reinterpret_cast<const T*>(row);
  const int64_t whole = 4 * steps / kElements * kElements;
  VI sum = widened(hn::LoadN(tag, elements + whole, 4 * steps - whole));
  for (int64_t i = 0; i < whole; i += kElements) sum = sum + widened(hn::LoadU(tag, elements + i));
  return hn::ReduceSum(DI(), sum);
}

template <typename T>
RowConverter::Functions ForBytes(Activations form) {
  if (form == Activations::kUint8) return {Convert<T, Activations::kUint8>, Sum<uint8_t>};
  if (form == Activations::kInt8) return {Convert<T, Activations::kInt8>, Sum<int8_t>};
  return {Convert<T, Activations::kInt16>, Sum<int16_t>};
}

RowConverter::Functions FunctionsFor(Type stored, Activations form) {
  if (form == Activations::kFloat32) return {Convert<float, Activations::kFloat32>};
  if (form == Activations::kBFloat16) return {Convert<float, Activations::kBFloat16>};
  return stored == Type::kU8 ? ForBytes<uint8_t>(form) : ForBytes<int8_t>(form);
}

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

RowConverter::RowConverter(Type stored, const MicroKernel& kernel, const Machine& machine)
    : form_(kernel.activations),
      stored_bytes_(Info(stored).bytes),
      group_(program::Panels{kernel.weights}.Group()),
      shift_(stored == Type::kU8 && form_ == Activations::kInt8    ? -128
             : stored == Type::kI8 && form_ == Activations::kUint8 ? 128
                                                                   : 0),
      keeps_bits_(shift_ == 0 && stored_bytes_ * group_ == StepBytes(form_)),
      functions_(ONNX_FUSE_FOR_MACHINE(machine, FunctionsFor)(stored, form_)) {}

void RowConverter::Convert(const StoredRows& rows, int zero, char* target) const {
  const bool is_one_run = rows.stride == rows.length * stored_bytes_ && rows.length % group_ == 0;
  functions_.convert(is_one_run ? StoredRows{rows.start, 0, 1, rows.rows * rows.length} : rows, zero, target);
}

void RowConverter::FillWithZero(char* target, int64_t bytes, int zero) const {
  if (form_ == Activations::kInt16) {
    std::fill_n(reinterpret_cast<int16_t*>(target), bytes / 2, zero);
  } else {
    std::memset(target, Converted(zero), bytes);
  }
}

}  // namespace onnx_fuse::engine
#endif
