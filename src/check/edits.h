#ifndef ONNX_FUSE_SRC_CHECK_EDITS_H_
#define ONNX_FUSE_SRC_CHECK_EDITS_H_

#include <string>
#include <vector>

#include "src/check/subject.h"

namespace onnx_fuse::check {

// Gives a seed to each random node that has none: one made from its output's name, or the same for all.
Edit PinSeeds(bool by_name);

// Adds values of the main graph to its outputs.
Edit ExposeValues(std::vector<std::string> names);

// Makes the readers of each of these values read a new input of that name instead. What the value's node
// computes becomes the output ComputedName(name).
Edit CutAt(const inputs::Feed& values);
inline std::string ComputedName(const std::string& name) { return name + "#computed"; }

// Scales each float by a random factor within 1 ± `relative`. Whole numbers stay, since they may be masks
// or sizes.
inputs::Feed Jiggle(inputs::Feed feed, double relative);
// The same for a model's weights, but for the very large ones and for settings such as exponents and scales.
Edit JiggleWeights(double relative);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_EDITS_H_
