#ifndef ONNX_FUSE_SRC_ENGINE_RECURRENT_RECURRENT_H_
#define ONNX_FUSE_SRC_ENGINE_RECURRENT_RECURRENT_H_

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For `gru` and `lstm`.
RoutineLoop RecurrentLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_RECURRENT_RECURRENT_H_
