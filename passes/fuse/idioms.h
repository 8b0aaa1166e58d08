#ifndef ONNX_FUSE_PASSES_FUSE_IDIOMS_H_
#define ONNX_FUSE_PASSES_FUSE_IDIOMS_H_

// Recognizes functions that exporters spell out. Fusion never depends on it: a match only picks a better
// instruction, or a standard op for --target standard.

#include <optional>
#include <vector>

#include "onnx_fuse/graph.h"
#include "src/program/ops.h"

namespace onnx_fuse::fuse {

// The number in a one-element constant that leaves the rank of `beside` as it is when broadcast with it.
std::optional<double> ScalarBeside(const Value* value, const Value* beside);

struct Activation {
  program::Op op;  // kGelu, kGeluTanh, kMish or kSwish.
  Value* input;
  float alpha = 1;
  std::vector<Node*> nodes;  // Those that read the input, and those between them and the last.
};

// The activation that ends at this node, in any order of factors.
std::optional<Activation> MatchActivation(Node& last);

// (x - mean) / sqrt(variance + epsilon) over the last axes or, if not centred, x / sqrt(mean(x²) + epsilon).
struct Normalization {
  Value* input;
  bool centred;
  int axis;  // The first normalized one, counted from the end.
  float epsilon;
};

std::optional<Normalization> MatchNormalization(const Node& last);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_IDIOMS_H_
