#ifndef ONNX_FUSE_SRC_INPUTS_SHAPES_H_
#define ONNX_FUSE_SRC_INPUTS_SHAPES_H_

#include <cstdint>
#include <map>
#include <string>

#include "absl/status/status.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {

// Sizes to try for the dimensions that nothing else decides.
struct Sizes {
  int64_t batch = 1;
  int64_t length = 1;
  bool distinct = false;  // Each further dimension is a little longer, so that a mix-up of two shows.
  // An unnamed dimension between fixed ones is a length, or the batch of a recurrent state. This picks the
  // less likely of the two.
  bool other_reading = false;
};

// What the user has fixed. A size of -1 is open.
struct Constraints {
  Shapes shapes;
  std::map<std::string, int64_t> dims;
};

// The size that a weight dictates for an axis of the value, or -1.
int64_t DictatedSize(const Value& value, int axis);

// Fails if a name is unknown, or a shape contradicts the model.
absl::Status Validate(const Constraints& constraints, const Model& model);

// A shape for each required input that is a tensor. The constraints must be valid.
Shapes ChooseShapes(const Model& model, const Constraints& constraints, Sizes sizes);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_SHAPES_H_
