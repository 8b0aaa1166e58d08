#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_NORMALIZE_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_NORMALIZE_H_

#include "src/program/program.h"

namespace onnx_fuse::engine {

// The program in the form that the engine runs: without dead code, a mean is a sum and a division, and each
// operand of a routine passes through a copy, which can give it the layout that the routine needs.
program::Program Normalize(const program::Program& program);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_NORMALIZE_H_
