#ifndef ONNX_FUSE_SRC_ENGINE_BLOCKED_ROUNDED_ROWS_H_
#define ONNX_FUSE_SRC_ENGINE_BLOCKED_ROUNDED_ROWS_H_

// Rows rounded to 8 bits, with a scale for each block: the left operand of an IntegerKernel.

#include <cstdint>
#include <string>

#include "src/engine/blocked/weights.h"

namespace onnx_fuse::engine {

// A row is a list of segments: the bytes, and then this.
struct SegmentTrailer {
  float scale;
  int32_t offset;  // The sum of the bytes, times sum_factor.
};

struct RoundedRows {
  int64_t depth;
  int64_t block;
  int64_t segment;
  int32_t sum_factor;
  bool meets_nibbles;  // Of each eight bytes the even ones then come first, as a word's low halves do.

  int64_t Segments() const { return RoundUp(depth, block) / segment; }
  int64_t SegmentBytes() const { return segment + static_cast<int64_t>(sizeof(SegmentTrailer)); }
  int64_t RowBytes() const { return Segments() * SegmentBytes(); }
  // Tells apart the forms of one operand.
  std::string Name() const;
};

// Its result has RowBytes() on the last axis.
RoutineLoop RoundRowsLoop(const Request& request, const RoundedRows& form);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_BLOCKED_ROUNDED_ROWS_H_
