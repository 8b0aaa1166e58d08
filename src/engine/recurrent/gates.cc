#include "src/engine/recurrent/gates.h"

#include "src/engine/vector/targets.h"
#include "src/program/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/recurrent/gates.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "src/engine/product/destination-inl.h"
#include "src/engine/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;

template <int kPanels>
HWY_INLINE void MultiplyPanels(const float* state, int64_t depth, const float* panels, float* sums) {
  constexpr int kPerPanel = kPanelWidth / kLanes;
  V totals[kPanels * kPerPanel];
  ONNX_FUSE_UNROLLED(j, kPanels * kPerPanel) totals[j] = Splat(0);
  for (int64_t k = 0; k < depth; ++k) {
    ONNX_FUSE_UNROLLED(j, kPanels * kPerPanel) {
      const V weights =
          hn::LoadU(D(), panels + (j / kPerPanel * depth + k) * kPanelWidth + j % kPerPanel * kLanes);
      totals[j] = hn::MulAdd(Splat(state[k]), weights, totals[j]);
    }
  }
  ONNX_FUSE_UNROLLED(j, kPanels * kPerPanel) hn::StoreU(totals[j], D(), sums + j * kLanes);
}

void MultiplyRow(const float* state, int64_t depth, const float* panels, int64_t count, bool backwards,
                 float* sums) {
  constexpr int kAtOnce = kLanes < 8 ? 2 : 4;
  constexpr int64_t kColumns = kAtOnce * kPanelWidth;
  const int64_t whole = count / kColumns * kColumns;
  for (int64_t done = 0; done < whole; done += kColumns) {
    const int64_t column = backwards ? whole - kColumns - done : done;
    MultiplyPanels<kAtOnce>(state, depth, panels + column * depth, sums + column);
  }
  for (int64_t column = whole; column < count; column += kPanelWidth)
    MultiplyPanels<1>(state, depth, panels + column * depth, sums + column);
}

// One vector of the units.
template <typename Lanes>
struct Units {
  HWY_INLINE V Load(const float* row) const { return lanes.Load(D(), row + at); }
  HWY_INLINE void Store(V v, float* row) const { lanes.Store(v, row + at); }
  HWY_INLINE V Input(int gate) const { return Load(gates.inputs + gate * gates.stride); }
  HWY_INLINE V Recurrent(int gate) const {
    return Load(gates.sums + gate * gates.sum_stride) + Load(gates.bias + gate * gates.stride);
  }
  HWY_INLINE V Open(int gate) const { return math::Sigmoid(Input(gate) + Recurrent(gate)); }

  const Gates& gates;
  int64_t at;
  Lanes lanes;
};

template <typename Visit>
HWY_INLINE void ForEachUnits(const Gates& gates, Visit visit) {
  ForEachRun(gates.count,
             [&](int64_t at, auto lanes) HWY_ATTR { visit(Units<decltype(lanes)>{gates, at, lanes}); });
}

// The gates are update, reset and candidate.
HWY_FLATTEN void Gru(const Gates& gates, bool resets_after_product, const float* state, float* next) {
  ForEachUnits(gates, [&](const auto& units) HWY_ATTR {
    const V update = units.Open(0);
    const V memory = resets_after_product ? units.Open(1) * units.Recurrent(2) : units.Recurrent(2);
    const V candidate = math::Tanh(units.Input(2) + memory);
    units.Store((Splat(1) - update) * candidate + update * units.Load(state), next);
  });
}

HWY_FLATTEN void Reset(const Gates& gates, const float* state, float* reset_state) {
  ForEachUnits(gates, [&](const auto& units)
                          HWY_ATTR { units.Store(units.Open(1) * units.Load(state), reset_state); });
}

// The gates are input, output, forget and candidate.
HWY_FLATTEN void Lstm(const Gates& gates, float* cell, float* next) {
  ForEachUnits(gates, [&](const auto& units) HWY_ATTR {
    const V candidate = math::Tanh(units.Input(3) + units.Recurrent(3));
    const V kept = units.Open(2) * units.Load(cell) + units.Open(0) * candidate;
    units.Store(kept, cell);
    units.Store(units.Open(1) * math::Tanh(kept), next);
  });
}

constexpr GateFunctions kFunctions = {MultiplyRow, Gru, Reset, Lstm};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const GateFunctions& GateFunctionsFor(const Machine& machine) {
  return *ONNX_FUSE_FOR_MACHINE(machine, kFunctions);
}

}  // namespace onnx_fuse::engine
#endif
