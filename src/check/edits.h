#ifndef ONNX_FUSE_SRC_CHECK_EDITS_H_
#define ONNX_FUSE_SRC_CHECK_EDITS_H_

#include <random>
#include <string>
#include <vector>

#include "src/check/subject.h"

namespace onnx_fuse::check {

// Gives a seed to each random node that has none: one made from its output's name, or the same for all.
Edit PinSeeds(bool by_name);

// Adds values of the main graph to its outputs.
Edit ExposeValues(std::vector<std::string> names);

// Scales each float by a random factor within 1 ± `relative`. Whole numbers stay, since they may be masks
// or sizes.
Tensor Jiggle(const Tensor& tensor, double relative, std::mt19937_64& random);
// The same for a model's weights, but for the very large ones and for settings such as exponents and scales.
Edit JiggleWeights(double relative);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_EDITS_H_
