#ifndef ONNX_FUSE_PASSES_FUSE_PACKING_H_
#define ONNX_FUSE_PASSES_FUSE_PACKING_H_

// Which weights are packed, and the writing of their panels. docs/format.md defines the layout.

#include <cstdint>

#include "passes/fuse/builder.h"
#include "passes/fuse/reason.h"
#include "passes/fuse/weighted.h"
#include "src/program/panels.h"

namespace onnx_fuse::fuse {

// Looking at every reader of a weight from every reader would take quadratic time.
inline constexpr size_t kMostWeightReaders = 256;

// For a node with weights that are constant, and of a rank that fits it.
Source WeightOf(const Node& product, const Options& options);

// Packing must not leave the weight in the model twice.
Objection ObjectToPacking(const Node& product, const Options& options);

// A weight as a matrix, whose rows are the channels of each tap in turn.
struct WeightMatrix {
  explicit WeightMatrix(const Source& weight);

  int64_t taps = 1;
  int64_t channels;
  int64_t columns;
  bool columns_first;   // In the original tensor.
  program::Panels tap;  // Each tap starts a step of its own.

  program::Panels All() const { return {tap.type, taps * tap.Steps() * tap.Group(), columns}; }
};

// The bytes are made when the model is saved, a few panels at a time. uint8 weights are stored less 128.
Tensor Pack(const Source& weight);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_PACKING_H_
