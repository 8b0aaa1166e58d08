#ifndef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_NATIVE_H_
#define ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_NATIVE_H_

// A step that is one instruction for each vector takes longer to reach than to run. So consecutive ones
// become one handler of machine code, and if they are all of a strip's steps, that runs the loop as well. The
// results keep their bits.

#include <memory>
#include <span>

#include "src/engine/elementwise/step.h"
#include "src/engine/machine/machine.h"

namespace onnx_fuse::engine {

// Changes the blocks' handlers, and returns the memory that the new ones lie in. The blocks stay as they are
// before AVX2, on Arm, and where the system refuses executable memory.
std::shared_ptr<const void> CompileSteps(std::span<BlockCode* const> blocks, const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_NATIVE_H_
