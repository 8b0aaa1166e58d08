#ifndef ONNX_FUSE_PASSES_FUSE_CHANNELS_LAST_H_
#define ONNX_FUSE_PASSES_FUSE_CHANNELS_LAST_H_

// ONNX's images have their channels before their pixels, and the kernels want them last.

#include <span>
#include <vector>

#include "onnx_fuse/graph.h"
#include "src/program/program.h"

namespace onnx_fuse::fuse {

// The orders of Transposes.
std::vector<int64_t> ToChannelsLast(int rank);
std::vector<int64_t> ToChannelsFirst(int rank);

// Moves each transpose to channels-first down past the ops that do not care, until it meets its inverse or
// leaves the program. `ranks` has each input's rank or, for a shape, its length, or -1.
program::Program KeepChannelsLast(const program::Program& program, std::span<const int> ranks);

// Whether it transposes pixels, such as a product's rows, back into ONNX's layout of an image.
bool MakesImageOfPixels(const Node& node);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_CHANNELS_LAST_H_
