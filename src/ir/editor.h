#ifndef ONNX_FUSE_SRC_IR_EDITOR_H_
#define ONNX_FUSE_SRC_IR_EDITOR_H_

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// The primitive edits that the importer and the Rewriter are made of. They keep use lists consistent and
// nothing more: passes use the Rewriter.
class Editor {
 public:
  // Names: `hint` if it is free, or else `hint` with a number. A reserved name is only given by Claim.
  static std::string FreshValueName(Model& model, std::string_view hint);
  static std::string FreshNodeName(Model& model, std::string_view hint);
  static void ReserveValueName(Model& model, const std::string& name);
  static void ReserveNodeName(Model& model, const std::string& name);
  static std::string ClaimValueName(Model& model, const std::string& name);
  static std::string ClaimNodeName(Model& model, const std::string& name);

  static Graph& NewSubgraph(Node& parent);
  static Value& NewValue(Graph& graph, std::string name);
  static Node& NewNode(Graph& graph, std::string name, std::string op_type, std::string domain, int position);
  static void AddInput(Value& value);
  static void AddInitializer(Value& value);
  static void AppendOutput(Node& node, Value* value);

  static void SetInput(Node& node, size_t index, Value* value);
  static void SetOutputs(Graph& graph, std::vector<Value*> outputs);
  static void ReplaceOutput(Value& from, Value& to);
  static void SetData(Value& value, Tensor tensor);  // Also sets the type.
  static void DropUnusedInitializers(Graph& graph);
  // Unlinks the node and all nodes in its subgraphs. Returns the values that they read.
  static std::vector<Value*> Remove(Node& node);
  static void MoveContents(Graph& from, Graph& to, int position);
  static void CountChange(Model& model);
  static void SwapNames(Value& a, Value& b);

  // Puts the nodes in topological order. Returns a node that lies on a cycle, or null.
  static Node* Sort(const Graph& graph);
  static const std::vector<Node*>& Nodes(const Graph& graph) { return graph.nodes_; }  // Also removed ones.

  static Type& MutableType(Value& value) { return value.type_; }
  static auto& Origins(Value& value) { return value.origins_; }
  static auto& Declared(auto& value) { return value.declared_; }
  static auto& Sparse(auto& value) { return value.sparse_; }
  static auto& Attributes(Node& node) { return node.attributes_; }
  static auto& Absorbed(auto& node) { return node.absorbed_; }
  static auto& LoadedIndex(auto& node) { return node.loaded_index_; }
  static auto& Extras(auto& node_or_graph) { return node_or_graph.extras_; }
  static onnx::ModelProto& Header(Model& model);

  static void Initialize(Model& model);

 private:
  static void Touch(const Graph& graph);
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_SRC_IR_EDITOR_H_
