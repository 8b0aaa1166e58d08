#ifndef ONNX_FUSE_SRC_PROGRAM_SHAPE_RULES_H_
#define ONNX_FUSE_SRC_PROGRAM_SHAPE_RULES_H_

// What the shape rules of all ops share.

#include <string_view>

#include "src/program/shapes.h"

namespace onnx_fuse::program {

// Throws "cannot VERB [a] JOINT [b]".
[[noreturn]] void Mismatch(std::string_view verb, const Dims& a, std::string_view joint, const Dims& b);

// As NumPy does. Throws Error.
Dims Broadcast(const Dims& a, const Dims& b);

// The axes before the last two.
Dims BatchOf(const Dims& matrices);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_SHAPE_RULES_H_
