#ifndef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_INTERPRETER_H_
#define ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_INTERPRETER_H_

#include <cstdint>

#include "src/engine/elementwise/step.h"
#include "src/engine/machine/prefetcher.h"

namespace onnx_fuse::engine {

// The interpreter as it is compiled for one vector width.
struct Interpreter {
  int lanes;
  Handler (*select)(const StepKind& kind, const Place& first);
  void (*run_block)(const BlockCode& code, char* const* bases, int64_t first_row, int64_t end_row,
                    int64_t columns, Prefetcher& prefetcher);
  void (*finish_streaming)();
};

const Interpreter& InterpreterFor(const Machine& machine);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_INTERPRETER_H_
