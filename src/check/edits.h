#ifndef ONNX_FUSE_SRC_CHECK_EDITS_H_
#define ONNX_FUSE_SRC_CHECK_EDITS_H_

#include <string>
#include <vector>

#include "src/check/subject.h"

namespace onnx_fuse::check {

// Changes the graph, with its functions inlined.
Edit Rewriting(std::function<void(Model&)> rewrite);

// Gives a seed to each random node of `model` that has none, so that the original and the candidate draw the
// same numbers. Null if there are no such nodes.
Edit PinSeeds(const Subject& model, const Subject& original, const Subject& candidate);

// Adds values of the main graph to its outputs.
Edit ExposeValues(std::vector<std::string> names);

// Makes the readers of each of these values read a new input of that name instead. What the value's node
// computes becomes the output ComputedName(name).
Edit CutAt(const inputs::Feed& values);
// Gives each of these values as the output ComputedName(name), and leaves its readers as they are.
Edit ExposeAsComputed(std::vector<std::string> names);
std::string ComputedName(const std::string& name);
std::string_view UncutName(std::string_view name);  // The reverse. Any other name stays.

// Some releases of ONNX Runtime read out of bounds where a Pad reflects more than there is. This makes such a
// run fail instead, in a node whose name holds kPadGuard.
Edit GuardReflectPads();
bool IsReflectPad(const Node& node);
inline constexpr char kPadGuard[] = "onnx-fuse-pad-guard";

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_EDITS_H_
