// The parts of inference. Each returns the types of a node's first outputs, or none if it cannot tell.
#ifndef ONNX_FUSE_SRC_IR_RULES_H_
#define ONNX_FUSE_SRC_IR_RULES_H_

#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

using Types = std::vector<Type>;
// A rule may assume that the node has a first input, that all its inputs have ranks, and nothing more.
using Rule = Types (*)(const Node&);
using RuleTable = absl::flat_hash_map<std::string_view, Rule>;

// Rules that keep symbolic sizes where ONNX's own lose them, and quick ones for the commonest operators.
void AddLayoutRules(RuleTable& rules);
void AddMathRules(RuleTable& rules);
void AddMicrosoftRules(RuleTable& rules);
void AddAttentionRules(RuleTable& rules);  // Among Microsoft's.

// These two also take inputs of unknown rank.
Types InferReshape(const Node& node);
Types InferEinsum(const Node& node);

Types InferWithOnnx(const Node& node);

// The elements of the first output, given its type, which has a small static shape.
std::optional<std::vector<Dim>> InferContents(const Node& node, const Type& output);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_RULES_H_
