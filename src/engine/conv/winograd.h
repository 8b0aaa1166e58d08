#ifndef ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_H_
#define ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_H_

#include <optional>

#include "src/engine/conv/image_routine.h"

namespace onnx_fuse::engine {

// The convolution by one of Winograd's forms, if one fits and would be faster than the direct product.
std::optional<RoutineLoop> WinogradLoop(const Request& request, const Window& window,
                                        const program::Filters& filters);

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_CONV_WINOGRAD_H_
