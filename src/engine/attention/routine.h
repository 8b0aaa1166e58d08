#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_ROUTINE_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_ROUTINE_H_

#include <optional>
#include <vector>

#include "src/engine/attention/form.h"
#include "src/engine/loops/stages.h"

namespace onnx_fuse::engine {

// One number for each matrix of a batch: the value's if there is one, and otherwise the constant.
struct Number {
  float constant;
  std::optional<int> value;
};

// Attention among a program's values. The batches of all broadcast to the result's.
struct AttentionOperands {
  AttentionForm form;
  int q;
  int k;  // A row for each key.
  int v;
  std::vector<int> masks;  // One for each of the form's.
  Number scale{1};
  Number cap{0};
  Number first_position{std::numeric_limits<float>::infinity()};
  Number key_count{std::numeric_limits<float>::infinity()};
};

// Adds the stages that compute it, and returns the result.
int AddAttention(const AttentionOperands& operands, const Dims& shape, StagedProgram& staged);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_ROUTINE_H_
