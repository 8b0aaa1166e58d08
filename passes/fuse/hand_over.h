#ifndef ONNX_FUSE_PASSES_FUSE_HAND_OVER_H_
#define ONNX_FUSE_PASSES_FUSE_HAND_OVER_H_

#include <vector>

#include "passes/fuse/regions.h"

namespace onnx_fuse::fuse {

// Lets the regions of one convolutional stretch pass their images to each other channels-last: the one that
// makes an image gets a Transpose at its end, and each that reads it the inverse at its start. In the
// programs they cancel against those around the convolutions, and in the function bodies against each other.
void HandOverChannelsLast(std::vector<Region>& regions, Candidates& candidates);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_HAND_OVER_H_
