#ifndef ONNX_FUSE_SRC_ENGINE_RECURRENT_GATES_H_
#define ONNX_FUSE_SRC_ENGINE_RECURRENT_GATES_H_

// The vector code of one step of a GRU or an LSTM, on one row and a run of its units.

#include <cstdint>

#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

// A gate's input is inputs + (sums + bias). The gates lie `stride` apart, and those of the sums, which fill
// whole panels, `sum_stride`.
struct Gates {
  const float* inputs;
  const float* sums;
  const float* bias;
  int64_t stride;
  int64_t sum_stride;
  int64_t count;
};

struct GateFunctions {
  // sums = state × panels. One row leaves the micro-kernels waiting for their own sums.
  void (*multiply_row)(const float* state, int64_t depth, const float* panels, int64_t count, bool backwards,
                       float* sums);
  // If the reset gate comes before the product, it has been applied by `reset`.
  void (*gru)(const Gates& gates, bool resets_after_product, const float* state, float* next);
  void (*reset)(const Gates& gates, const float* state, float* reset_state);
  void (*lstm)(const Gates& gates, float* cell, float* next);
};

const GateFunctions& GateFunctionsFor(const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RECURRENT_GATES_H_
