// The graph IR. A Model owns its graphs, nodes and values: pointers to them stay valid for its lifetime, also
// after a node is removed. They are read here, and changed through a Rewriter (rewriter.h).
#ifndef ONNX_FUSE_GRAPH_H_
#define ONNX_FUSE_GRAPH_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "onnx_fuse/dim.h"
#include "onnx_fuse/tensor.h"

namespace onnx {
class AttributeProto;
class FunctionProto;
class GraphProto;
class ModelProto;
class NodeProto;
class SparseTensorProto;
class TypeProto;
class ValueInfoProto;
}  // namespace onnx

namespace onnx_fuse {

class Graph;
class Model;
class Node;

inline constexpr std::string_view kFusedDomain = "onnx_fuse";
inline constexpr std::string_view kMicrosoftDomain = "com.microsoft";

struct Attribute {
  using Opaque = std::shared_ptr<const onnx::AttributeProto>;  // Any other kind, kept as it was read.

  std::string name;
  std::variant<int64_t, float, std::string, std::vector<int64_t>, std::vector<float>, Tensor, Graph*, Opaque>
      value;

  bool operator==(const Attribute&) const = default;
};

// What is known about a value. It is inferred from the model's inputs, never taken on trust from value_info.
struct Type {
  ElementType element = ElementType::kUnknown;       // Unknown for what is not a tensor.
  std::optional<Shape> shape;                        // Empty if the rank is unknown.
  std::optional<std::vector<Dim>> contents;          // The elements of a short integer or bool tensor.
  std::shared_ptr<const onnx::TypeProto> container;  // For a sequence, a map or an optional.
};

struct Use {
  Node* node;
  int index;  // Which input of the node.
};

// An output of a node in the model as it was loaded.
struct Origin {
  std::string node;
  std::string tensor;
};

class Value {
 public:
  const std::string& name() const { return name_; }  // Unique in the model, subgraphs included.
  Graph& graph() const { return *graph_; }
  Node* producer() const { return producer_; }  // Null for inputs and initializers.
  int index() const { return index_; }          // Which output of the producer.

  const Type& type() const { return type_; }
  ElementType element_type() const { return type_.element; }
  const std::optional<Shape>& shape() const { return type_.shape; }
  int rank() const { return type_.shape ? static_cast<int>(type_.shape->size()) : -1; }
  // Null unless the value is fixed. An initializer that an input can override is not.
  const Tensor* constant() const { return data_ && !is_input_ ? &*data_ : nullptr; }
  const Tensor* default_value() const { return data_ && is_input_ ? &*data_ : nullptr; }

  // Every read by a node, those within subgraphs too, in no particular order. Being an output is not listed.
  const std::vector<Use>& uses() const { return uses_; }
  bool is_input() const { return is_input_; }
  bool is_output() const { return output_count_ > 0; }
  bool is_captured() const { return captured_count_ > 0; }  // Read within a subgraph.
  bool is_used() const { return !uses_.empty() || is_output(); }
  // The node that reads the value, if that one read is all that depends on it and is in the same graph.
  Node* sole_consumer() const {
    return uses_.size() == 1 && !is_output() && !is_captured() ? uses_[0].node : nullptr;
  }

  // The original node outputs that are equal to this value. Empty for a new intermediate.
  const std::vector<Origin>& origins() const { return origins_; }

 private:
  friend class Editor;

  std::string name_;
  Graph* graph_ = nullptr;
  Node* producer_ = nullptr;
  int index_ = 0;
  int output_count_ = 0;
  int captured_count_ = 0;
  bool is_input_ = false;
  Type type_;
  std::optional<Tensor> data_;
  std::vector<Use> uses_;
  std::vector<Origin> origins_;
  std::shared_ptr<const onnx::ValueInfoProto> declared_;
  std::shared_ptr<const onnx::SparseTensorProto> sparse_;
};

class Node {
 public:
  const std::string& name() const { return name_; }  // Not empty, and unique in the model.
  const std::string& op_type() const { return op_type_; }
  const std::string& domain() const { return domain_; }  // Empty for standard ONNX.
  bool Is(std::string_view op_type, std::string_view domain = "") const {
    return op_type_ == op_type && domain_ == domain;
  }
  Graph& graph() const { return *graph_; }
  bool removed() const { return removed_; }
  // The index in the latest Graph::nodes(). Until the next, a new node has that of the nodes it replaces.
  int position() const { return position_; }

  // An omitted optional input or output is null. So is an index past the end.
  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }
  Value* input(size_t index) const { return index < inputs_.size() ? inputs_[index] : nullptr; }
  Value* output(size_t index = 0) const { return index < outputs_.size() ? outputs_[index] : nullptr; }

  const std::vector<Attribute>& attributes() const { return attributes_; }
  // Null if the attribute is absent or of another kind.
  template <typename T>
  const T* Find(std::string_view name) const {
    for (const Attribute& attribute : attributes_) {
      if (attribute.name == name) return std::get_if<T>(&attribute.value);
    }
    return nullptr;
  }
  int64_t Int(std::string_view name, int64_t fallback) const;
  float Float(std::string_view name, float fallback) const;
  std::string String(std::string_view name, std::string_view fallback = "") const;
  // Integers that are the attribute `name` in older opsets and the input `index` in newer ones, such as axes.
  // Empty if neither is given. Not set if the input is not constant.
  std::optional<std::vector<int64_t>> Ints(std::string_view name, size_t index = SIZE_MAX) const;

  std::vector<Graph*> subgraphs() const;
  // The outer values that the subgraphs read, each once. The node depends on them as on its inputs.
  std::vector<Value*> captures() const;

  // The names of the loaded nodes that this one stands for, in their order in the file.
  std::vector<std::string> origins() const;

 private:
  friend class Editor;

  std::string name_;
  std::string op_type_;
  std::string domain_;
  Graph* graph_ = nullptr;
  int position_ = 0;
  int loaded_index_ = -1;  // -1 for a node that a pass made.
  bool removed_ = false;
  std::vector<Value*> inputs_;
  std::vector<int> use_slots_;  // Where each input lists this node, so that unlinking takes constant time.
  std::vector<Value*> outputs_;
  std::vector<Attribute> attributes_;
  std::vector<const Node*> absorbed_;
  std::shared_ptr<const onnx::NodeProto> extras_;  // Documentation, metadata and the like.
};

class Graph {
 public:
  Model& model() const { return *model_; }
  Node* parent() const { return parent_; }  // The node that holds this subgraph, or null.

  const std::vector<Value*>& inputs() const { return inputs_; }
  const std::vector<Value*>& outputs() const { return outputs_; }
  std::vector<Value*> initializers() const;  // Those in use, and the defaults of inputs.
  // The nodes in a stable topological order. It is a copy, so the graph may change while it is walked.
  std::vector<Node*> nodes() const;

 private:
  friend class Editor;

  Model* model_ = nullptr;
  Node* parent_ = nullptr;
  std::vector<Value*> inputs_;
  std::vector<Value*> outputs_;
  std::vector<Value*> initializers_;
  mutable std::vector<Node*> nodes_;
  mutable bool sorted_ = false;
  std::shared_ptr<const onnx::GraphProto> extras_;
};

class Model {
 public:
  Model();
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  Graph& graph() const;
  std::vector<Graph*> graphs() const;  // The main graph and all subgraphs, outer ones first.
  // Visits the nodes of all graphs in topological order, a node's subgraphs just before it. `visit` may
  // rewrite the model: removed nodes are skipped, and new ones are left for the next walk.
  void ForEachNode(const std::function<void(Node&)>& visit) const;
  int64_t CountNodes() const;

  int opset(std::string_view domain = "") const;           // 0 if the domain is not imported.
  void ImportOpset(std::string_view domain, int version);  // Does nothing if it is imported.
  const onnx::FunctionProto* FindFunction(std::string_view domain, std::string_view name) const;
  void AddFunction(onnx::FunctionProto function);  // Also imports its domain, at version 1.
  // Everything but the graph: versions, metadata and functions.
  const onnx::ModelProto& header() const;

  int64_t change_count() const;  // Grows with every rewrite.

 private:
  friend class Editor;
  struct State;

  std::unique_ptr<State> state_;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_GRAPH_H_
