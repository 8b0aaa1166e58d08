// Inputs that are not plain tensors. A feed holds a sequence as NAME[0], NAME[1]..., a map as NAME[keys] and
// NAME[values], and an optional as what is in it, if anything.
#ifndef ONNX_FUSE_SRC_INPUTS_CONTAINERS_H_
#define ONNX_FUSE_SRC_INPUTS_CONTAINERS_H_

#include <string>
#include <string_view>
#include <vector>

#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {

struct Contents {
  enum class Kind { kTensor, kSequence, kMap };

  Kind kind = Kind::kTensor;
  bool optional = false;
  Type tensor;                              // Of a sequence's elements, or a map's values.
  ElementType key = ElementType::kUnknown;  // Of a map.
};

Contents ContentsOf(const Value& input);

// The name in a feed of the input's n-th tensor.
std::string PartName(const Value& input, int index);

// The names of the input's tensors that the feed has, in order.
std::vector<std::string> PartsIn(const Feed& feed, const Value& input);

struct Part {
  const Value* input = nullptr;  // Null if the name is that of no input's tensor.
  ElementType type = ElementType::kUnknown;
};
Part FindPart(const Model& model, std::string_view name);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_CONTAINERS_H_
