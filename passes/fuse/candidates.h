#ifndef ONNX_FUSE_PASSES_FUSE_CANDIDATES_H_
#define ONNX_FUSE_PASSES_FUSE_CANDIDATES_H_

#include <vector>

#include "onnx_fuse/options.h"
#include "passes/fuse/reason.h"
#include "passes/fuse/translate.h"

namespace onnx_fuse::fuse {

// What the planner knows about a node.
struct Candidate {
  Node* node;
  Objection objection;
  Family family = Family::kElementwise;
  int instructions = 0;  // At most what it adds to a program.
  // Some nodes are fused only as a whole, such as attention. All of them then name the last one's position.
  // Only that one is read by nodes outside the whole.
  int whole = -1;
  bool is_recomputed = false;  // It is in no region itself, and each that reads it gets a copy.
  bool follows_weights =
      false;  // It is, or comes through fused nodes from, a product with weights or a convolution.
  bool follows_conv = false;
  bool is_tied = false;   // It looks up columns of a product's packed weight.
  bool is_image = false;  // Its program will hold its result channels-last.
};

// One for each node of a graph, at the node's position.
class Candidates : public std::vector<Candidate> {
 public:
  explicit Candidates(const Graph& graph);

  // Null for an input, a constant or a value of an outer graph.
  Candidate* ProducerOf(const Value* value);
  // The same, but past a recomputed node to the producer of what that widens.
  Candidate* SourceOf(const Value* value);
  // The node of this graph that makes the read, itself or in a subgraph.
  Candidate& ReaderOf(const Use& use);

 private:
  const Graph* graph_;
};

// Judges each node of the graph by itself and by its neighbours.
Candidates FindCandidates(const Graph& graph, const Options& options);

// A program's size is limited. This leaves a wide margin.
inline constexpr int kMostInstructions = program::kMaxInstructions / 2;

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_CANDIDATES_H_
