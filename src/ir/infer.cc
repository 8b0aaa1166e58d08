#include "src/ir/infer.h"

#include <algorithm>

#include "src/ir/editor.h"
#include "src/ir/operands.h"
#include "src/ir/proto.h"
#include "src/ir/rules.h"
#include "src/ir/size_meetings.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

constexpr size_t kMaxRank = 64;
constexpr int kMaxUnifyRounds = 3;

Rule FindRule(const Node& node) {
  static const auto kTables = [] {
    std::pair<RuleTable, RuleTable> tables;
    AddLayoutRules(tables.first);
    AddMathRules(tables.first);
    AddMicrosoftRules(tables.second);
    return tables;
  }();
  if (!node.domain().empty() && node.domain() != kMicrosoftDomain) return nullptr;
  const RuleTable& table = node.domain().empty() ? kTables.first : kTables.second;
  const auto it = table.find(node.op_type());
  return it == table.end() ? nullptr : it->second;
}

// What holds for both types.
Type Join(const Type& a, const Type& b) {
  Type type{.element = a.element == b.element ? a.element : ElementType::kUnknown, .container = a.container};
  if (!a.shape || !b.shape || a.shape->size() != b.shape->size()) return type;
  type.shape = a.shape;
  for (size_t i = 0; i < a.shape->size(); ++i) {
    if ((*a.shape)[i] != (*b.shape)[i]) (*type.shape)[i] = Dim::Unknown();
  }
  return type;
}

Graph* Body(const Node& node, std::string_view name) {
  Graph* const* graph = node.Find<Graph*>(name);
  return graph ? *graph : nullptr;
}

Types If(const Node& node) {
  const Graph* yes = Body(node, "then_branch");
  const Graph* no = Body(node, "else_branch");
  if (!yes || !no) return {};
  SizeMeetings in_yes;
  InferGraph(*yes);
  in_yes.Stop();
  SizeMeetings in_no;
  InferGraph(*no);
  in_no.Stop();
  SizeMeetings::NoteCommon(in_yes, in_no);
  if (yes->outputs().size() != no->outputs().size()) return {};
  Types types;
  for (size_t i = 0; i < yes->outputs().size(); ++i) {
    types.push_back(Join(yes->outputs()[i]->type(), no->outputs()[i]->type()));
  }
  return types;
}

// A carried value keeps what its first value and the body's result have in common, if the body then keeps
// that too. Each try infers the body again, so loops within loops do not try.
Types Loop(const Node& node, const Graph& body) {
  const size_t carried = node.inputs().size() - 2;
  const Node* parent = node.graph().parent();
  Types types;
  for (size_t i = 0; i < carried; ++i) {
    types.push_back(node.input(i + 2) ? node.input(i + 2)->type() : Type());
    types.back().contents.reset();
  }
  bool holds = false;
  for (int tries = parent && parent->graph().parent() ? 0 : 2; !holds; --tries) {
    for (size_t i = 0; i < carried; ++i) {
      if (tries == 0) types[i].shape.reset();
      Editor::MutableType(*body.inputs()[i + 2]) = types[i];
    }
    InferGraph(body);
    holds = true;
    for (size_t i = 0; i < carried; ++i) {
      if (!types[i].shape) continue;
      const Type joined = Join(types[i], body.outputs()[i + 1]->type());
      const Shape& first = *node.input(i + 2)->shape();
      // A size that was already given up is a symbol of one iteration, and need not match.
      bool kept = joined.shape.has_value();
      for (size_t axis = 0; kept && axis < first.size(); ++axis) {
        kept = (*types[i].shape)[axis] != first[axis] || (*joined.shape)[axis] == first[axis];
      }
      holds = holds && kept;
      if (!kept) types[i].shape = joined.shape;
    }
  }
  for (size_t i = 0; i < carried; ++i)
    types[i].shape = Join(types[i], node.input(i + 2) ? node.input(i + 2)->type() : Type()).shape;
  // With no iteration, runtimes make up the other sizes of a scan output.
  for (size_t i = carried + 1; i < body.outputs().size(); ++i)
    types.push_back({body.outputs()[i]->element_type()});
  return types;
}

// The states of a Scan keep their shapes. Its other inputs are read one slice at a time.
Types Scan(const Node& node, const Graph& body) {
  const int64_t states = std::ssize(node.inputs()) - node.Int("num_scan_inputs", 0);
  const std::vector<int64_t> axes = *node.Ints("scan_input_axes");
  Types types;
  for (int64_t i = 0; i < std::ssize(node.inputs()); ++i) {
    if (node.input(i) == nullptr) continue;
    Type type{node.input(i)->element_type(), node.input(i)->shape()};
    if (i < states) {
      types.push_back(type);
    } else if (const auto axis = NormalizeAxis(i - states < std::ssize(axes) ? axes[i - states] : 0,
                                               node.input(i)->rank())) {
      type.shape->erase(type.shape->begin() + *axis);
    }
    Editor::MutableType(*body.inputs()[i]) = type;
  }
  InferGraph(body);
  for (size_t i = types.size(); i < body.outputs().size(); ++i)
    types.push_back({body.outputs()[i]->element_type()});
  return types;
}

Types ControlFlow(const Node& node) {
  if (node.Is("If")) return If(node);
  const SizeMeetings ignored;  // A body may never run.
  const Graph* body = Body(node, "body");
  if (body != nullptr && body->inputs().size() == node.inputs().size()) {
    const size_t count = node.inputs().size();
    if (node.Is("Loop") && count >= 2 && body->outputs().size() + 1 >= count) return Loop(node, *body);
    if (node.Is("Scan") && node.graph().model().opset() >= 9 && node.Int("num_scan_inputs", 0) > 0)
      return Scan(node, *body);
  }
  for (const Graph* graph : node.subgraphs()) InferGraph(*graph);
  return {};
}

Types FusedCall(const Node& node) {
  const onnx::FunctionProto* function = node.graph().model().FindFunction(node.domain(), node.op_type());
  if (function == nullptr) return {};
  const auto body = ImportBody(*function);
  if (!body.ok()) return {};
  const Graph& graph = (*body)->graph();
  for (size_t i = 0; i < graph.inputs().size(); ++i) {
    if (node.input(i) != nullptr) Editor::MutableType(*graph.inputs()[i]) = node.input(i)->type();
  }
  InferGraph(graph);
  Types types;
  for (const Value* output : graph.outputs()) types.push_back(output->type());
  return types;
}

// ONNX's inference, less what ONNX Runtime may compute otherwise. Its sizes are not believed for an operator
// that has a rule here, which mostly exists because the two differ, nor for those listed.
Types InferCautiously(const Node& node, bool has_rule) {
  Types types = InferWithOnnx(node);
  const bool doubtful = has_rule || node.Is("DeformConv") || node.Is("MaxUnpool") || node.Is("DFT");
  for (Type& type : types) {
    // ONNX Runtime's classical ML operators even differ in rank.
    if (!node.domain().empty()) type.shape.reset();
    if (doubtful && type.shape) type.shape = UnknownShape(type.shape->size());
  }
  return types;
}

Types OutputTypes(const Node& node) {
  if (!node.subgraphs().empty()) return ControlFlow(node);
  if (node.domain() == kFusedDomain) return FusedCall(node);
  const Rule rule = FindRule(node);
  const bool ranked =
      std::ranges::all_of(node.inputs(), [](const Value* input) { return !input || input->shape(); });
  const bool applies = rule == InferEinsum || (node.graph().model().opset() >= kOldestOpset &&
                                               (rule == InferReshape || (rule != nullptr && ranked)));
  Types types = applies && node.input(0) != nullptr ? rule(node) : Types();
  if (types.size() >= node.outputs().size() || rule == InferEinsum) return types;
  Types rest = InferCautiously(node, rule != nullptr);
  for (size_t i = types.size(); i < rest.size(); ++i) types.push_back(std::move(rest[i]));
  return types;
}

// An invalid graph can give sizes that no tensor has.
void Sanitize(Type& type) {
  if (type.shape && type.shape->size() > kMaxRank) type = {type.element};
  if (!type.shape) return;
  for (Dim& dim : *type.shape) {
    if (dim.is_constant() && dim.value() < 0) dim = Dim::Unknown();
  }
}

void SetContents(const Node& node, Type& type) {
  if (type.contents || !HasContents(type.element) || !type.shape || !StaticDims(*type.shape)) return;
  const Dim count = Product(*type.shape);
  if (!count.is_constant() || count.value() > kMaxContents) return;
  type.contents = InferContents(node, type);
  // Sizes are taken to fit in an int32. Constants that do not would wrap around.
  const auto wraps = [&](const Dim& element) {
    return type.element == ElementType::kInt32 && element.value() != static_cast<int32_t>(element.value());
  };
  if (type.contents && (count != std::ssize(*type.contents) || std::ranges::any_of(*type.contents, wraps))) {
    type.contents.reset();
  }
}

// A runtime checks the element types that a file declares, but not the shapes, which may be stale.
void UseDeclaration(const Value& value, Type& type) {
  if (!Editor::Declared(value) || type.container || type.element != ElementType::kUnknown) return;
  const Type declared = InputType(Editor::Declared(value)->type());
  type.element = declared.element;
  type.container = declared.container;
}

std::vector<Dim*> NamedInputSizes(const Model& model) {
  std::vector<Dim*> sizes;
  for (Value* input : model.graph().inputs()) {
    if (!input->shape()) continue;
    for (Dim& size : *Editor::MutableType(*input).shape) {
      if (!size.is_constant() && !size.HasUnknown()) sizes.push_back(&size);
    }
  }
  return sizes;
}

}  // namespace

bool IsUnderstood(const Node& node) {
  return node.domain().empty() || node.domain() == kFusedDomain || FindRule(node) != nullptr;
}

void InferNode(Node& node) {
  if (node.output() != nullptr && node.output()->constant() != nullptr) return;
  Types types = OutputTypes(node);
  types.resize(node.outputs().size());
  for (Value* output : node.outputs()) {
    if (output == nullptr) continue;
    Type& type = types[output->index()];
    Sanitize(type);
    if (node.domain().empty() && node.outputs().size() == 1 && node.graph().model().opset() >= kOldestOpset)
      SetContents(node, type);
    UseDeclaration(*output, type);
    Editor::MutableType(*output) = std::move(type);
  }
}

void UnifyInputSizes(const Model& model) {
  const std::vector<Dim*> sizes = NamedInputSizes(model);
  const auto has_namesakes = [&] {
    absl::flat_hash_map<std::string, Dim> symbols;
    return std::ranges::any_of(sizes, [&](const Dim* size) {
      return symbols.try_emplace(size->ToString(), *size).first->second != *size;
    });
  };
  // Sizes that have become equal can show further meetings.
  for (int round = 0; round < kMaxUnifyRounds && has_namesakes(); ++round) {
    SizeMeetings meetings;
    InferGraph(model.graph());
    if (meetings.empty()) return;
    absl::flat_hash_map<Dim, Dim> firsts;
    for (Dim* size : sizes) *size = firsts.try_emplace(meetings.Representative(*size), *size).first->second;
  }
}

void InferGraph(const Graph& graph) {
  for (Node* node : graph.nodes()) InferNode(*node);
}

}  // namespace onnx_fuse
