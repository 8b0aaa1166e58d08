// Reads the operands of standard operators in whichever form the opset gives them. Each result is unset for
// what is unknown or invalid.
#ifndef ONNX_FUSE_SRC_IR_OPERANDS_H_
#define ONNX_FUSE_SRC_IR_OPERANDS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

std::optional<int64_t> NormalizeAxis(int64_t axis, int64_t rank);
// Also unset if an axis is repeated.
std::optional<std::vector<int64_t>> NormalizeAxes(std::optional<std::vector<int64_t>> axes, int64_t rank);

std::optional<std::vector<int64_t>> Permutation(const Node& transpose);

struct SliceAxis {
  int64_t axis;
  Dim start;
  Dim end;
  int64_t step;
};
std::optional<std::vector<SliceAxis>> SliceAxes(const Node& slice);

// The first index and the count that a slice takes from an axis of this size.
struct SliceRange {
  Dim first;
  Dim count;
};
std::optional<SliceRange> Clamp(const SliceAxis& slice, const Dim& size);

// Whether the model's opset has an Identity for the value's type.
bool HasIdentity(const Value& value);

// The elements of an integer vector of known length. Those that are not known are new symbols.
std::optional<std::vector<Dim>> ElementsOf(const Value* value);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_OPERANDS_H_
