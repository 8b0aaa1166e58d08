// What kind of node a node is, for counting.
#ifndef ONNX_FUSE_SRC_ANALYSIS_NODES_H_
#define ONNX_FUSE_SRC_ANALYSIS_NODES_H_

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "onnx_fuse/graph.h"
#include "onnx_fuse/report.h"
#include "src/program/program.h"

namespace onnx_fuse::analysis {

bool IsElementwise(const Node& node);
// Elementwise, and not just arithmetic on shapes.
bool IsElementwiseWork(const Node& node);
inline bool IsFused(const Node& node) { return node.domain() == kFusedDomain; }

// Not set unless the node is fused, with a program that this release reads.
std::optional<program::Program> ProgramOf(const Node& node);

// The inputs of a fused node that a Gather reads directly, as (table, indices). -1 is a computed operand.
std::vector<std::pair<int, int>> GatheredInputs(const program::Program& code);

// The inputs that hold the scales of blocked weights. They have a narrow type only if that loses nothing.
std::vector<int> BlockScaleInputs(const program::Program& code);

// "Add", "com.microsoft.Gelu", or "onnx_fuse.Fused" for every fused node.
std::string OpLabel(const Node& node);
// "float[batch,768]"
std::string TypeText(const Type& type);

// The nodes that read a value, each once, in graph order. A read in a subgraph is one by the node that holds
// it.
std::vector<const Node*> Consumers(const Value& value);

Report::Coverage MeasureCoverage(const Model& model);

}  // namespace onnx_fuse::analysis

#endif  // ONNX_FUSE_SRC_ANALYSIS_NODES_H_
