#ifndef ONNX_FUSE_TESTS_DIFFERENTIAL_DRAFT_H_
#define ONNX_FUSE_TESTS_DIFFERENTIAL_DRAFT_H_

// A random graph under construction. Each value carries its expected elements.

#include <memory>
#include <random>
#include <string>
#include <variant>

#include "tests/differential/array.h"

namespace onnx_fuse::differential {

// Numbered as in ONNX.
enum class Type : uint8_t { kF32 = 1, kU8 = 2, kI8 = 3, kI32 = 6, kI64 = 7, kBool = 9, kF16 = 10, kF64 = 11 };

inline bool IsFloat(Type type) { return type == Type::kF32 || type == Type::kF16; }

struct Expected : Array {
  std::string name;
  Type type;
};
using Value = std::shared_ptr<const Expected>;

struct Graph;

struct Attribute {
  std::string name;
  std::variant<int64_t, float, Dims, std::vector<float>, std::string, std::shared_ptr<const Graph>> value;
};
using Attributes = std::vector<Attribute>;

struct Node {
  std::string op;             // With its domain, if any: "com.microsoft.Gelu".
  std::vector<Value> inputs;  // Null where one is omitted.
  Attributes attributes;
  std::vector<Value> outputs;
};

struct Port {
  Value value;
  // For each axis: nothing if its size is fixed, "?" if it is unknown, or a symbol.
  std::vector<std::string> symbols;
};

struct Graph {
  std::vector<Port> inputs;
  std::vector<Value> constants;
  std::vector<Node> nodes;
  std::vector<Value> outputs;
};

// No choice may depend on a value's elements: a Loop's body is drafted again for each turn.
class Draft {
 public:
  Draft(uint64_t seed, int opset, bool bfloat16_products);

  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  bool Chance(int percent) { return Between(0, 99) < percent; }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Between(0, std::ssize(choices) - 1)];
  }
  Dims Shuffled(Dims numbers);
  // A size of at most `most`, often one at the edge of a vector or a tile.
  int64_t Size(int64_t most);
  Dims Shape(int rank, int64_t most_elements);
  int Axis(const Value& x) { return static_cast<int>(Between(0, x->rank() - 1)); }
  // The axis, or the same counted from the end.
  int64_t Spelled(int64_t axis, int rank) { return opset >= 11 && Chance(50) ? axis - rank : axis; }

  Array Data(Type type, const Dims& dims, double scale = 2);
  Array Finite(const Dims& dims, double scale);
  Value Input(Type type, Array data);
  Value Constant(Type type, Array data);
  Value InputOrConstant(Type type, Array data);
  Value Scalar(Type type, double number) { return Constant(type, Array::Scalar(number)); }
  Value Integers(const Dims& numbers);
  // An old or a new value that broadcasts to `dims`, or with `may_grow` one that broadcasts with it.
  Value Operand(Type type, const Dims& dims, bool may_grow = false);

  Value Name(Type type, Array elements);
  // `elements` are exact or rounded to float32.
  Value Emit(std::string op, std::vector<Value> inputs, Attributes attributes, Type type, Array elements);
  // Makes it an output of the main graph, where it must have been made.
  void Expose(const Value& value);

  const int opset;
  const bool bfloat16_products;
  int64_t budget;             // About the most elements that a value should have.
  std::vector<Graph> scopes;  // The main graph, then the subgraphs that are open.
  std::vector<Value> pool;    // What later nodes may read.

 private:
  double Number(Type type, double scale);

  std::mt19937_64 random_;
  std::string prefix_;
  int names_ = 0;
  bool dynamic_;
  bool has_special_values_;
  bool has_empty_tensors_;
};

}  // namespace onnx_fuse::differential

#endif  // ONNX_FUSE_TESTS_DIFFERENTIAL_DRAFT_H_
