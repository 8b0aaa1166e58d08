#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_SHAPES_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_SHAPES_H_

#include "onnx_fuse/graph.h"
#include "tests/differential/draft.h"

namespace onnx_fuse::differential {

// What the model has inferred wrongly about a value of these graphs, or nothing. A constant or a formula must
// give the real size, and sizes that are held to be equal must be so.
std::string WrongInference(std::span<const Graph> graphs, const Model& model);

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_SHAPES_H_
