// What each input of a model means, as far as its uses and its name tell.
#ifndef ONNX_FUSE_SRC_INPUTS_ROLES_H_
#define ONNX_FUSE_SRC_INPUTS_ROLES_H_

#include <cstdint>
#include <vector>

#include "onnx_fuse/graph.h"

namespace onnx_fuse::inputs {

enum class Role {
  kData,          // Any value will do.
  kIndex,         // Rows of a table, such as token ids.
  kPosition,      // 0, 1, 2... along the last axis.
  kMask,          // 1 for what is there, 0 for padding.
  kPaddingMask,   // The reverse.
  kAdditiveMask,  // Added to attention scores: 0, or the lowest float.
  kLength,        // The length of each sequence.
  kCount,         // An integer that decides sizes or control flow.
  kFactor,        // A positive setting, such as a speed.
  kSampleRate,
  kHasCache,  // The flag that tells a decoder's first run from the others.
};

struct Input {
  const Value* value;
  Role role = Role::kData;
  int64_t table_size = 0;  // Of the smallest table that it indexes, or 0.
  std::vector<const Value*> tables;
};

// The size of a value's axis, which may count from the end. -1 if it is not known.
int64_t ConstantDim(const Value* value, int64_t axis);

// Whether the node's output is made of the elements of this input.
bool MovesElements(const Use& use);

// One for each required input.
std::vector<Input> FindRoles(const Model& model);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_ROLES_H_
