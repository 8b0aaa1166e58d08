#ifndef ONNX_FUSE_PASSES_FUSE_LOWER_H_
#define ONNX_FUSE_PASSES_FUSE_LOWER_H_

#include <vector>

#include "passes/fuse/builder.h"
#include "passes/fuse/regions.h"

namespace onnx_fuse::fuse {

// A region as the node that replaces it.
struct Lowered {
  program::Program program;
  std::vector<Source> inputs;
  std::vector<Value*> outputs;
};

Lowered Lower(const Region& region, const Options& options);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_LOWER_H_
