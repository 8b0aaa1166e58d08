#include "src/engine/product/computed_operands.h"

#include <algorithm>

#include "src/engine/vector/targets.h"
#include "src/program/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/computed_operands.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

int64_t DepthThatMatters(const FloatRows& a, const FloatRows& b) {
  int64_t depth = 1;
  for (int64_t row = a.rows - 1; row >= 0 && depth < a.columns; --row) {
    int64_t end = a.columns;
    while (end > depth && end >= kLanes &&
           hn::AllTrue(D(), hn::LoadU(D(), a.Row(row) + end - kLanes) == Splat(0)))
      end -= kLanes;
    depth = std::max(depth, end);
  }
  M poisoned = hn::MaskFalse(D());
  for (int64_t k = depth; k < b.rows; ++k) {
    for (int64_t column = 0; column < b.columns; column += kLanes)
      poisoned = hn::Or(poisoned, hn::Not(hn::IsFinite(LoadFrom(b.Row(k), column, b.columns))));
  }
  return hn::AllFalse(D(), poisoned) ? depth : a.columns;
}

void CopyPanel(const FloatRows& b, char* panel) {
  auto* target = reinterpret_cast<float*>(panel);
  for (int64_t k = 0; k < b.rows; ++k, target += program::kPanelWidth) {
    for (int64_t column = 0; column < b.columns; column += kLanes)
      hn::Store(LoadFrom(b.Row(k), column, b.columns), D(), target + column);
  }
}

#if HWY_TARGET == HWY_AVX3
void RowsToBFloat16(const FloatRows& a, char* rounded, int64_t stride) {
  for (int64_t row = 0; row < a.rows; ++row, rounded += stride) {
    for (int64_t k = 0; k < a.columns; k += 2 * kLanes) {
      hn::StoreU(RoundBoth(LoadFrom(a.Row(row), k, a.columns), LoadFrom(a.Row(row), k + kLanes, a.columns)),
                 DBits(), reinterpret_cast<uint16_t*>(rounded) + k);
    }
  }
}

void PanelsToBFloat16(const FloatRows& b, char* panels) {
  static_assert(kLanes == program::kPanelWidth);
  const program::Panels layout{program::Type::kBF16, b.rows, b.columns};
  for (int64_t k = 0; k < b.rows; k += 2) {
    const int64_t odd_length = k + 1 < b.rows ? b.columns : 0;
    for (int64_t column = 0; column < b.columns; column += kLanes) {
      const auto both =
          RoundToPairs(LoadFrom(b.Row(k), column, b.columns), LoadFrom(b.Row(k + 1), column, odd_length));
      hn::StoreU(both, DBits(), reinterpret_cast<uint16_t*>(panels) + layout.At(k, column));
    }
  }
}

constexpr OperandFunctions kFunctions = {DepthThatMatters, CopyPanel, RowsToBFloat16, PanelsToBFloat16};
#else
constexpr OperandFunctions kFunctions = {DepthThatMatters, CopyPanel};
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const OperandFunctions& OperandFunctionsFor(const Machine& machine) {
  return *ONNX_FUSE_FOR_MACHINE(machine, kFunctions);
}

}  // namespace onnx_fuse::engine
#endif
