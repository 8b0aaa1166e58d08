#ifndef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_STEP_H_
#define ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_STEP_H_

// The interpreter's instructions. It is an accumulator machine: a strip of eight vectors stays in registers,
// and each step changes it and jumps to the next step's handler.

#include <cstdint>
#include <optional>
#include <vector>

#include "src/program/ops.h"

namespace onnx_fuse::engine {

inline constexpr int kStripVectors = 8;

// Where a step finds a strip. For the strip at (row, column), vector j starts at the byte
// bases[base] + offset + row × row_stride + column × column_stride + j × vector_stride.
struct Place {
  int32_t base = 0;
  int32_t offset = 0;
  int64_t row_stride = 0;
  int64_t column_stride = 0;
  int64_t vector_stride = 0;
};

// How the elements of a strip lie in memory.
enum class Layout : uint8_t {
  kDense,       // All in one run.
  kVectors,     // Each vector is a run.
  kOneScalar,   // One element serves the whole strip.
  kScalars,     // One element serves each vector.
  kStrided,     // Lanes are column_stride apart.
  kTransposed,  // As kStrided, and the same lane of the eight vectors is a run.
};

enum class Action : uint8_t {
  kLoad,
  kApply,          // strip = op(strip, first, second)
  kApplyReversed,  // strip = op(first, strip)
  kStore,
  kStream,      // A store that bypasses the cache.
  kReduceEach,  // Combines each vector into the one at its place.
  kReduceAll,   // Combines the whole strip into one vector.
  kBeginRows,   // Resets the partial results of a band of rows.
  kReduceRow,   // Combines the whole strip into its row's partial result.
  kEndRows,     // Combines each row's partial result (first) into one element (second).
  kReturn,
};

struct StepKind {
  Action action;
  std::optional<program::Op> op;  // That it applies, or reduces with.
  Layout layout = Layout::kVectors;
  program::Type type = program::Type::kF32;
  bool ragged = false;  // Some lanes lie past the edge of the tensor.
};

// The real signature depends on the instruction set.
using Handler = void (*)();

struct Step {
  Handler handler;
  Place first;
  Place second;
  StepKind kind;
};

// Where steps that loop stop. Wide ones start each further row at column 0.
struct StripEnds {
  int64_t row;
  int64_t column;
};

// The code for a block of rows × columns, taken in bands of eight rows. A wide strip is eight vectors of one
// row. A tall strip is one vector of each row, and serves short rows and what wide strips leave over.
struct BlockCode {
  std::vector<Step> wide;
  std::vector<Step> tall;
  std::vector<Step> ragged_wide;
  std::vector<Step> ragged_tall;
  std::vector<Step> begin_block;
  std::vector<Step> begin_band;
  std::vector<Step> end_band;
  std::vector<float> constants;  // A whole vector of each.
  int64_t slot_bytes = 0;        // Scratch for patterns and spilled strips.
  int lines_to_fetch = 0;        // With each strip.
  // Whether the steps go on to further strips by themselves, up to the StripEnds.
  bool wide_loops = false;
  bool tall_loops = false;
};

// Whether kApply has a handler for every Layout up to kScalars, and not only for kVectors.
constexpr bool IsArithmetic(program::Op op) {
  using enum program::Op;
  return op == kAdd || op == kSub || op == kMul || op == kDiv;
}

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_STEP_H_
