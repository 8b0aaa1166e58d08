#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_APPEND_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_APPEND_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For the op `append`.
RoutineLoop AppendLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_APPEND_H_
