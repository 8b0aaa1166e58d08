#ifndef ONNX_FUSE_SRC_ENGINE_CONV_CONV_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_CONV_H_

// The routines that work on channels-last images.

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// For `conv`, `conv_transpose` and `conv_integer`.
RoutineLoop ConvLoop(const Request& request);

// For depthwise convolutions and pools, in which each channel keeps to itself or to a small group.
RoutineLoop ChannelwiseLoop(const Request& request);

// For `pad`, `resize` and `resize_to`.
RoutineLoop ResampleLoop(const Request& request);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_CONV_H_
