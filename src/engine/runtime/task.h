#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_TASK_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_TASK_H_

#include <span>

#include "src/engine/plan/plan.h"
#include "src/engine/runtime/host.h"

namespace onnx_fuse::engine {

struct Buffers {
  std::span<const void* const> inputs;
  std::span<const void* const> prepared;
  std::span<void* const> outputs;
  char* workspace;
};

// Runs one task's tiles on the calling thread.
void RunTask(const Plan& plan, const Phase& phase, const Buffers& buffers, int64_t index, Host& host);

// Fills the totals with their reduction's identity.
void Reset(char* memory, const Totals& totals);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_TASK_H_
