#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_CONSTANT_INPUTS_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_CONSTANT_INPUTS_H_

#include <optional>
#include <vector>

#include "src/engine/machine/machine.h"
#include "src/program/shapes.h"

namespace onnx_fuse::engine {

struct ConstantInput {
  program::Dims shape;  // For a shape, its values.
  const void* data;
};

// Does the work that depends on a node's constant inputs alone. The program then reads the results from
// further inputs, which are added to the list and lie in the memory that is returned.
[[nodiscard]] std::vector<char> ComputeConstants(program::Program& program,
                                                 std::vector<std::optional<ConstantInput>>& inputs,
                                                 const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_CONSTANT_INPUTS_H_
