#ifndef ONNX_FUSE_SRC_INPUTS_FEED_H_
#define ONNX_FUSE_SRC_INPUTS_FEED_H_

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "onnx_fuse/graph.h"

namespace onnx_fuse::inputs {

// Tensors, and shapes, by input name.
using Feed = std::map<std::string, Tensor>;
using Shapes = std::map<std::string, std::vector<int64_t>>;
// The tensors of each output, by name.
using Outputs = std::map<std::string, std::vector<Tensor>>;

Shapes ShapesOf(const Feed& feed);

// The inputs that have no default.
std::vector<const Value*> RequiredInputs(const Model& model);

// Whether Tensor::ToDoubles and FromDoubles take the type.
inline bool IsNumeric(ElementType type) {
  return IsFloat(type) || IsInteger(type) || type == ElementType::kBool;
}

// Floats are rounded to nearest. Integers must be in the type's range.
Tensor FromDoubles(ElementType type, std::vector<int64_t> dims, std::span<const double> values);

// "input_ids[2,7] attention_mask[2,7]", cut short if there are many.
std::string DescribeShapes(const Model& model, const Feed& feed);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_FEED_H_
