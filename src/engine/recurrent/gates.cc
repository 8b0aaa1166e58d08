#include "src/engine/recurrent/gates.h"

#include "src/engine/vector/targets.h"
#include "src/program/panels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/recurrent/gates.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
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

HWY_INLINE V Input(const Gates& gates, int gate, int64_t at) {
  return hn::LoadU(D(), gates.inputs + gate * gates.stride + at);
}

HWY_INLINE V Recurrent(const Gates& gates, int gate, int64_t at) {
  return hn::LoadU(D(), gates.sums + gate * gates.stride + at) +
         hn::LoadU(D(), gates.bias + gate * gates.stride + at);
}

HWY_INLINE V Open(const Gates& gates, int gate, int64_t at) {
  return math::Sigmoid(Input(gates, gate, at) + Recurrent(gates, gate, at));
}

// The gates are update, reset and candidate.
void Gru(const Gates& gates, bool resets_after_product, const float* state, float* next) {
  for (int64_t at = 0; at < gates.count; at += kLanes) {
    const V update = Open(gates, 0, at);
    const V memory =
        resets_after_product ? Open(gates, 1, at) * Recurrent(gates, 2, at) : Recurrent(gates, 2, at);
    const V candidate = math::Tanh(Input(gates, 2, at) + memory);
    hn::StoreU((Splat(1) - update) * candidate + update * hn::LoadU(D(), state + at), D(), next + at);
  }
}

void Reset(const Gates& gates, const float* state, float* reset_state) {
  for (int64_t at = 0; at < gates.count; at += kLanes)
    hn::StoreU(Open(gates, 1, at) * hn::LoadU(D(), state + at), D(), reset_state + at);
}

// The gates are input, output, forget and candidate.
void Lstm(const Gates& gates, float* cell, float* next) {
  for (int64_t at = 0; at < gates.count; at += kLanes) {
    const V candidate = math::Tanh(Input(gates, 3, at) + Recurrent(gates, 3, at));
    const V kept = Open(gates, 2, at) * hn::LoadU(D(), cell + at) + Open(gates, 0, at) * candidate;
    hn::StoreU(kept, D(), cell + at);
    hn::StoreU(Open(gates, 1, at) * math::Tanh(kept), D(), next + at);
  }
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
