#ifndef ONNX_FUSE_REWRITER_H_
#define ONNX_FUSE_REWRITER_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// The one way to change a graph. It keeps use lists, names, types and provenance right.
//
//   Rewriter rewriter(node);
//   rewriter.Replace(node.output(), rewriter.Op("Mul", {node.input(0), node.input(0)}));
//
// Nodes that a change leaves unused are removed at once, and what took their place stands for them.
class Rewriter {
 public:
  // New nodes go into the graph of `sources`, at the place of the last, and stand for them all.
  explicit Rewriter(std::span<Node* const> sources);
  explicit Rewriter(Node& source);

  struct NodeSpec {
    std::string op_type;
    std::string domain;
    std::vector<Value*> inputs;
    std::vector<Attribute> attributes;
    int outputs = 1;
    std::string name;  // A hint. By default the name is made from the last source's.
  };
  // Adds a node and infers the types of its outputs. For a call, add the function to the model first.
  Node& Add(NodeSpec spec);
  // Adds a standard node with one output.
  Value* Op(std::string op_type, std::vector<Value*> inputs, std::vector<Attribute> attributes = {});
  Value* Constant(Tensor tensor, std::string_view name_hint = "");
  Value* Ints(const std::vector<int64_t>& values) { return Constant(Tensor::Ints(values)); }

  // Makes all readers of `from`, and the graph's outputs, read `to`, which must be equal to it at run time.
  // A `to` that a pass has just made takes over the name and the type. An output that cannot hand its name
  // over gets an Identity node. Returns false if there was nothing to change.
  static bool Replace(Value* from, Value* to);
  // Replaces each output of `from` with the same output of `to`.
  static void Replace(Node& from, Node& to);
  // Replaces a node's output with an initializer of the same name.
  static void ReplaceWithConstant(Value* from, Tensor tensor);
  // These two must leave the node's outputs as they are at run time.
  static void SetInput(Node& node, size_t index, Value* value);
  static void SetAttribute(Node& node, Attribute attribute);

  static void SetType(Value& value, Type type);
  // Removes the node if no output is used, and then the nodes that only it needed.
  static void RemoveIfUnused(Node& node);
  static void DropUnusedInitializers(Graph& graph);  // Frees their memory. They are not saved either way.
  // Replaces a node with one of its subgraphs, such as a branch of an If. `arguments` take the place of the
  // subgraph's inputs, and its last outputs that of the node's.
  static void Inline(Node& node, Graph& subgraph, const std::vector<Value*>& arguments = {});

 private:
  std::vector<Node*> sources_;
  Node* last_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_REWRITER_H_
