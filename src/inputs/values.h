#ifndef ONNX_FUSE_SRC_INPUTS_VALUES_H_
#define ONNX_FUSE_SRC_INPUTS_VALUES_H_

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "src/inputs/feed.h"
#include "src/inputs/roles.h"
#include "src/inputs/tables.h"

namespace onnx_fuse::inputs {

struct ValueStyle {
  uint64_t seed = 0;
  int round = 0;      // Successive rounds differ in values, in range, and in the branch that a flag picks.
  bool tame = false;  // Small positive floats, and integers of 0 or 1: for models that refuse other values.
  bool unpadded = false;
  bool reach_far = false;  // Positions span their table.
  bool is_prompt = false;  // A decoder's caches are empty.
  bool for_file = false;   // What is given stays as it is, and an optional input stays absent.
  Rows rows;               // Every other element of these inputs is one of these values.
};

// Makes the inputs that `given` lacks.
absl::StatusOr<Feed> Generate(std::span<const Input> inputs, const Shapes& shapes, const ValueStyle& style,
                              Feed given);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_VALUES_H_
