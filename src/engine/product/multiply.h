#ifndef ONNX_FUSE_SRC_ENGINE_PRODUCT_MULTIPLY_H_
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_MULTIPLY_H_

// The product of one tile, as calls of a micro-kernel.

#include <algorithm>
#include <cstdint>

#include "src/engine/product/micro_kernel.h"
#include "src/program/panels.h"

namespace onnx_fuse::engine {

using program::kPanelWidth;

// The steps of a product, cut into sums that are short enough.
class Depth {
 public:
  // With room for this many runs, of this many steps in all.
  Depth(Scratch& scratch, int64_t runs, int64_t steps);

  void Reset(const MicroKernel& kernel);
  // A run that continues the last in both operands becomes one with it.
  void Add(DepthRun run);

  int64_t steps() const { return steps_; }
  std::span<const DepthRun> runs() const { return {runs_, static_cast<size_t>(sum_ends_[sums_])}; }

 private:
  friend class Multiplier;

  DepthRun* runs_;
  int64_t* sum_ends_;  // In runs.
  int64_t sums_ = 0;
  int64_t steps_ = 0;
  int64_t step_bytes_ = 0;
  int64_t longest_sum_ = 0;
};

// A right operand, from the tile's first column on. Its last vector may be read whole. Strides count bytes.
struct Weights {
  const char* start;
  int64_t step_stride;
  int64_t panel_stride;  // From one column to the sixteenth after it.
  bool is_cold;          // Worth fetching ahead.

  static Weights Of(const char* packed, const program::Panels& panels, int64_t first_column) {
    return {packed + first_column / kPanelWidth * panels.PanelBytes(), panels.StepBytes(),
            panels.PanelBytes(), true};
  }
};

// A product starts only at a multiple of the panels' width. This gives each of so many equal groups of
// columns panels of its own.
Preparation GroupedPanels(const program::Panels& all, int64_t groups);

struct TileProduct {
  int64_t rows;
  int64_t columns;
  const char* const* a;  // The start of each row, in the micro-kernel's form.
  Weights b;
  const Depth& depth;
  const Destination& to;
  int64_t a_offset = 0;      // Added to each row's start.
  int64_t first_column = 0;  // In the destination.
  // A product may be one pass over a longer depth.
  bool accumulates = false;
  bool finishes = true;
  char* scratch = nullptr;  // Of the Multiplier's ScratchBytes.
};

// The micro-kernel for one type of weights on one machine.
class Multiplier {
 public:
  Multiplier(Type weights, const Machine& machine);

  const MicroKernel& kernel() const { return *kernel_; }
  int64_t lanes() const { return patches_->lanes; }
  int64_t PatchRows() const { return patches_->rows; }
  int64_t PatchColumns() const { return std::max<int64_t>(patches_->vectors * patches_->lanes, kPanelWidth); }
  // Rough cycles for sixteen elements of a result of this depth.
  int64_t Cost(int64_t depth) const;
  // Only integer products need any.
  int64_t ScratchBytes(int64_t rows, int64_t steps) const {
    return patches_->scratch_bytes == nullptr ? 0 : patches_->scratch_bytes(rows, steps);
  }

  // Fetches `lines` cache lines through the prefetcher on the way.
  void Multiply(const TileProduct& product, Prefetcher& prefetcher, int64_t lines) const;

 private:
  const MicroKernel* kernel_;
  const Patches* patches_;
  int64_t l1_bytes_;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_PRODUCT_MULTIPLY_H_
