#ifndef ONNX_FUSE_SRC_PROGRAM_RECURRENCE_H_
#define ONNX_FUSE_SRC_PROGRAM_RECURRENCE_H_

#include "src/program/panels.h"
#include "src/program/shapes.h"

namespace onnx_fuse::program {

enum class Direction : uint8_t { kForward, kReverse, kBoth };

// A `gru` or an `lstm` at known shapes.
struct Recurrence {
  bool is_lstm;
  bool reverses;  // Its only direction.
  bool resets_after_product;
  int64_t steps;
  int64_t directions;
  int64_t rows;
  int64_t gates;
  int64_t units;

  Panels Weights() const { return {Type::kF32, units, directions * gates * units}; }
  // The state after each step, then the final state, then an LSTM's final cell.
  Dims ResultShape() const { return {steps + (is_lstm ? 2 : 1), directions, rows, units}; }
};

// Throws Error if the operands do not fit.
Recurrence RecurrenceOf(const Instruction& instruction, std::span<const Dims> shapes);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_RECURRENCE_H_
