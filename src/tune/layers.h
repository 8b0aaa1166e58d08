#ifndef ONNX_FUSE_SRC_TUNE_LAYERS_H_
#define ONNX_FUSE_SRC_TUNE_LAYERS_H_

#include <string>
#include <vector>

#include "onnx_fuse/fuse.h"

namespace onnx_fuse::tune {

// A node with a weight, which a lower precision may change.
struct Layer {
  std::string pattern;  // Names it in Options::keep_float. It needs no escape within a shell's single quotes.
  double cost = 0;      // Its multiplications, at some size of the inputs.
};

// In graph order. `simplified` holds standard operators only.
std::vector<Layer> FindLayers(const FuseResult& simplified);

}  // namespace onnx_fuse::tune

#endif  // ONNX_FUSE_SRC_TUNE_LAYERS_H_
