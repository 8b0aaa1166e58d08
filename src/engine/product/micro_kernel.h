#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_MICRO_KERNEL_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_MICRO_KERNEL_H_

// A micro-kernel multiplies a few rows by a few vectors of columns, with the sums in registers: a patch.

#include <cstdint>
#include <span>
#include <string_view>

#include "src/engine/product/destination.h"

namespace onnx_fuse::engine {

// Consecutive steps in depth. A product is one run; a convolution has one for each row of taps.
struct DepthRun {
  int64_t a_offset;  // From each row's start, in bytes.
  int64_t first_step;
  int64_t steps;
};

// Strides count bytes.
struct Patch {
  const char* const* a;  // The start of each row.
  int64_t a_offset;
  const DepthRun* runs;
  const DepthRun* runs_end;
  const char* b;
  int64_t b_step_stride;
  int64_t b_panel_stride;
  const Destination* to;
  int64_t row;
  int64_t column;
  int64_t columns;
  bool accumulates;      // Whether the destination holds the sum of earlier runs.
  bool finishes;         // Whether these runs are the last.
  const char* upcoming;  // Weights that a later patch reads. Each step fetches one cache line.
  int64_t upcoming_stride;
  // One call may do several patches of one shape: each further down, or each further right.
  int64_t repeats = 1;
  bool repeats_down = true;
};

struct TileProduct;

// A micro-kernel as it is compiled for one vector width.
struct Patches {
  int lanes;
  int rows;
  int vectors;
  // For each number of rows and then of vectors, from 1 on.
  void (*const* functions)(const Patch& patch);
  // Wider ones, for a product with so few rows that their sums would not keep the multipliers busy.
  const Patches* flat = nullptr;
  // In their place, for a kernel that must see all rows before it multiplies any.
  void (*multiply)(const TileProduct& product, Prefetcher& prefetcher, int64_t lines) = nullptr;
  int64_t (*scratch_bytes)(int64_t rows, int64_t steps) = nullptr;
};

// The form in which a micro-kernel reads the rows of its left operand.
enum class Activations : uint8_t {
  kFloat32,
  kBFloat16,
  kUint8,
  kInt8,
  kInt16,  // Of each four neighbours, the first and third and then the second and fourth.
};

// For one step in depth.
constexpr int64_t StepBytes(Activations form) { return form == Activations::kInt16 ? 8 : 4; }

struct MicroKernel {
  std::string_view name;
  Type weights;
  Activations activations;
  Features needs;
  double cycles;  // For one step of one vector, where a float32 multiply-add takes 1.
  const Patches* (*patches)(const Machine& machine);
};

// The quickest first, for each type of weights.
std::span<const MicroKernel> MicroKernels();

// The quickest that the machine can run.
const MicroKernel& MicroKernelFor(Type weights, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_MICRO_KERNEL_H_
