#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_ROTARY_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_ROTARY_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For the op `rotary`.
RoutineLoop RotaryLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_ROTARY_H_
