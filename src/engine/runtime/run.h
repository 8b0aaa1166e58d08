#ifndef ONNX_FUSE_SRC_ENGINE_RUNTIME_RUN_H_
#define ONNX_FUSE_SRC_ENGINE_RUNTIME_RUN_H_

#include <span>

#include "src/engine/plan/plan.h"
#include "src/engine/runtime/host.h"
#include "src/engine/runtime/prepared_inputs.h"

namespace onnx_fuse::engine {

// The buffers have the shapes that the plan was made for. An output may be the same memory as an input.
// Without `kept`, inputs are prepared anew. Throws program::Error for an index that is out of range.
void Run(const Plan& plan, std::span<const void* const> inputs, std::span<void* const> outputs, Host& host,
         PreparedInputs* kept = nullptr);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RUNTIME_RUN_H_
