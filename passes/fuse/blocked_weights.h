#ifndef ONNX_FUSE_PASSES_FUSE_BLOCKED_WEIGHTS_H_
#define ONNX_FUSE_PASSES_FUSE_BLOCKED_WEIGHTS_H_

// The stored form of weights that are quantized in blocks, which docs/format.md defines.

#include <cstdint>
#include <vector>

#include "passes/fuse/builder.h"

namespace onnx_fuse::fuse {

// A constant with a row for each of a weight's columns, as an input in panels. `word` elements stay together.
Source InPanels(Value* rows, int64_t columns, int64_t word);

// The same for scales, in a narrower type if that loses nothing.
Source ScalesInPanels(Value* scales, int64_t columns);

// The bytes are made when the model is saved, a panel at a time.
Tensor PackInPanels(const Source& source);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_BLOCKED_WEIGHTS_H_
