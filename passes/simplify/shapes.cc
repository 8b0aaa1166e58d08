// Shape(x) → Gather → Concat → Reshape   becomes   Reshape(constant)
// Shape(intermediate) → Gather           becomes   Shape(input) → Gather
#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "passes/simplify/scoped_table.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

// The earliest value that has a size.
struct Source {
  Value* value = nullptr;
  int64_t order = -1;
};

// Consecutive elements that come from one value's shape, or are constant if `source` is null.
struct Piece {
  Value* source = nullptr;
  std::vector<Dim> sizes;
};

bool Has(const Value& value, const Dim& size) { return std::ranges::count(*value.shape(), size) > 0; }

// The value whose sizes `value` reads directly.
const Value* ReadFrom(const Value& value) {
  const Node* pick = MadeBy(&value, {"Gather", "Slice"});
  const Node* shape = MadeBy(pick ? pick->input(0) : &value, {"Shape"});
  return shape ? shape->input(0) : nullptr;
}

Value* Build(Rewriter& rewriter, const Piece& piece, bool scalar) {
  if (piece.source == nullptr) return rewriter.Ints(*StaticDims(piece.sizes));
  const Shape& shape = *piece.source->shape();
  Value* all = rewriter.Op("Shape", {piece.source});
  if (!scalar && piece.sizes == shape) return all;
  std::vector<int64_t> axes;
  axes.reserve(piece.sizes.size());
  for (const Dim& size : piece.sizes) axes.push_back(std::ranges::find(shape, size) - shape.begin());
  return rewriter.Op("Gather",
                     {all, rewriter.Constant(scalar ? Tensor::Ints(axes).Reshaped({}) : Tensor::Ints(axes))});
}

// A 0 copies the size at its own position, so ones in front of a size keep it there. Returns where they are.
std::optional<std::vector<int64_t>> LineUp(const Shape& from, Shape& to) {
  std::vector<int64_t> ones;
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (to[axis].is_constant() || (axis < from.size() && from[axis] == to[axis])) continue;
    if (axis + 1 >= from.size()) return std::nullopt;
    to.insert(to.begin() + axis, 1);
    ones.push_back(static_cast<int64_t>(axis));
  }
  return ones;
}

// Repeated heads are merged behind the cache, whose length could only be read once it has been copied.
void MergeRepeatsByConstant(Node& node) {
  if (MadeBy(node.input(0), {"Expand", "Tile"}) == nullptr || !node.input(0)->shape()) return;
  Shape padded = *node.output()->shape();
  const auto ones = LineUp(*node.input(0)->shape(), padded);
  const auto target = ones ? ConstantReshape(node.input(0)->shape(), padded) : std::nullopt;
  if (!target || ones->empty()) return;
  Rewriter rewriter(node);
  Value* merged = rewriter.Op("Reshape", {node.input(0), rewriter.Ints(*target)});
  Rewriter::Replace(node.output(), WithAxes(rewriter, "Squeeze", merged, *ones));
}

void MakeReshapeConstant(Node& node, Target target_form) {
  if (!node.output()->shape()) return;
  const auto target = ConstantReshape(node.input(0)->shape(), *node.output()->shape(), NonzeroSizes(node));
  if (!target) {
    if (target_form == Target::kFused) MergeRepeatsByConstant(node);
    return;
  }
  Rewriter::SetInput(node, 1, Rewriter(node).Ints(*target));
  if (node.Int("allowzero", 0) != 0) Rewriter::SetAttribute(node, {"allowzero", 0});
}

// A size that the input has already may as well be 1.
void MakeExpandConstant(Node& node) {
  std::optional<std::vector<Dim>> sizes = node.input(1)->type().contents;
  if (!sizes || !node.input(0)->shape()) return;
  const Shape& input = *node.input(0)->shape();
  for (size_t i = 1; i <= std::min(sizes->size(), input.size()); ++i) {
    Dim& size = (*sizes)[sizes->size() - i];
    if (size == input[input.size() - i]) size = 1;
  }
  if (const auto target = StaticDims(*sizes)) Rewriter::SetInput(node, 1, Rewriter(node).Ints(*target));
}

bool PassesScoresOn(const Node& node) { return IsElementwise(node) || node.Is("Reshape"); }

// Whether the value lies a few steps before or after a Softmax, as attention's scores do.
bool IsNearSoftmax(const Value* value) {
  constexpr int kMostSteps = 6;
  const Value* earlier = value;
  for (int step = 0; step < kMostSteps; ++step) {
    const Node* producer = earlier != nullptr ? earlier->producer() : nullptr;
    if (producer != nullptr && producer->Is("Softmax")) return true;
    earlier = producer != nullptr && PassesScoresOn(*producer) ? producer->input(0) : nullptr;
    const Node* reader = nullptr;
    for (const Use& use : value != nullptr ? std::span(value->uses()) : std::span<const Use>()) {
      if (use.node->Is("Softmax")) return true;
      if (PassesScoresOn(*use.node) && IsFloat(value->element_type())) reader = use.node;
    }
    value = reader != nullptr ? reader->output() : nullptr;
  }
  return false;
}

class ShapeSimplifier {
 public:
  ShapeSimplifier(const Model& model, Target target) : target_(target) {
    for (Value* input : model.graph().inputs()) {
      Offer(input);
      if (input->shape()) inputs_by_shape_.try_emplace(*input->shape(), input);
    }
  }

  void Visit(Node& node) {
    if (node.graph().parent() != nullptr && entered_.insert(&node.graph()).second) {
      for (Value* input : node.graph().inputs()) Offer(input);
    }
    for (Value* output : node.outputs()) Offer(output);
    if (!HasOperands(node)) return;
    if (node.input(1) != nullptr && node.input(1)->constant() == nullptr) {
      if (node.Is("Reshape")) MakeReshapeConstant(node, target_);
      if (node.Is("Expand")) MakeExpandConstant(node);
    }
    if (node.removed() || !OnlyMovesSizes(node)) return;
    sizes_.insert(node.output());
    if (node.output()->element_type() != ElementType::kInt64 || node.output()->rank() > 1) return;
    if (target_ != Target::kFused || !AddUpCacheLength(node)) Rebuild(node);
  }

 private:
  const Source* SourceOf(const Graph& graph, const Dim& size) const {
    const Source* source = sources_.Find(graph, size);
    const Node* producer = source ? source->value->producer() : nullptr;
    return producer && producer->removed() ? nullptr : source;
  }

  void Offer(Value* value) {
    if (value == nullptr || !value->shape()) return;
    for (const Dim& size : *value->shape()) {
      if (size.is_constant() || SourceOf(value->graph(), size)) continue;
      // Scores are never stored, unless their shape is asked for.
      if (target_ == Target::kFused && value->rank() > 2 && value->producer() != nullptr &&
          IsNearSoftmax(value))
        return;
      sources_.Set(value->graph(), size, {value, ++count_});
    }
  }

  // Whether the node's output holds only constants, and sizes that a Shape node read.
  bool OnlyMovesSizes(const Node& node) const {
    if (!node.output()->type().contents) return false;
    return node.Is("Shape") ||
           (IsAnyOf(node,
                    {"Gather", "Slice", "Squeeze", "Unsqueeze", "Reshape", "Concat", "Cast", "Where"}) &&
            std::ranges::all_of(node.inputs(),
                                [&](const Value* v) { return !v || v->constant() || sizes_.contains(v); }));
  }

  // Empty if a size has no source.
  std::vector<Piece> Plan(const Graph& graph, const std::vector<Dim>& sizes) const {
    std::vector<Piece> pieces;
    Source latest;
    for (const Dim& size : sizes) {
      const Source* source = size.is_constant() ? nullptr : SourceOf(graph, size);
      if (source == nullptr && !size.is_constant()) return {};
      if (source != nullptr && source->order > latest.order) latest = *source;
      Value* value = source ? source->value : nullptr;
      if (pieces.empty() || pieces.back().source != value) pieces.emplace_back().source = value;
      pieces.back().sizes.push_back(size);
    }
    if (latest.value == nullptr) return {};
    if (const auto input = inputs_by_shape_.find(sizes); input != inputs_by_shape_.end())
      latest.value = input->second;
    if (std::ranges::all_of(sizes, [&](const Dim& size) { return Has(*latest.value, size); })) {
      pieces.assign(1, {latest.value, sizes});
    }
    return pieces;
  }

  bool Improves(const Node& node, const std::vector<Piece>& pieces) const {
    const Value* read = ReadFrom(*node.output());
    if (pieces.size() == 1 && read == pieces[0].source) return false;
    // More nodes pay only where they let a fused region keep the intermediate out of memory.
    if (node.Is("Shape")) {
      const bool one_node = pieces.size() == 1 && pieces[0].sizes == pieces[0].source->shape();
      return one_node || (target_ == Target::kFused && read->producer() != nullptr);
    }
    if (node.Is("Concat")) return pieces.size() < node.inputs().size();
    return pieces.size() == 1 || IsAnyOf(node, {"Cast", "Where"});
  }

  // Attention can copy a cache as it reads it, unless something before it asks for the copy's length.
  bool AddUpCacheLength(Node& node) {
    const Value* cache = ReadFrom(*node.output());
    const Node* concat = cache != nullptr ? cache->producer() : nullptr;
    if (concat == nullptr || !GrowsCache(*concat) || concat->input(1)->rank() != cache->rank()) return false;
    const std::optional<int64_t> axis = NormalizeAxis(concat->Int("axis", 0), cache->rank());
    if (!axis || *node.output()->type().contents != Shape{(*cache->shape())[*axis]}) return false;
    const Dim past = (*concat->input(0)->shape())[*axis];
    const Dim added = (*concat->input(1)->shape())[*axis];
    const std::vector<Piece> terms[] = {Plan(node.graph(), {past}), Plan(node.graph(), {added})};
    if (terms[0].empty() || (terms[1].empty() && !added.is_constant())) return false;
    Rewriter rewriter(node);
    const bool is_scalar = node.output()->rank() == 0;
    Value* first = Build(rewriter, terms[0][0], is_scalar);
    Value* second = added.is_constant() ? rewriter.Constant(Tensor::Ints({added.value()}).Reshaped({}))
                                        : Build(rewriter, terms[1][0], is_scalar);
    return Rewriter::Replace(node.output(), rewriter.Op("Add", {first, second}));
  }

  void Rebuild(Node& node) {
    const std::vector<Piece> pieces = Plan(node.graph(), *node.output()->type().contents);
    if (pieces.empty() || !Improves(node, pieces)) return;
    Rewriter rewriter(node);
    std::vector<Value*> parts;
    parts.reserve(pieces.size());
    for (const Piece& piece : pieces) parts.push_back(Build(rewriter, piece, node.output()->rank() == 0));
    Value* rebuilt = parts[0];
    if (parts.size() > 1) rebuilt = rewriter.Op("Concat", parts, {{"axis", 0}});
    sizes_.insert(rebuilt);
    Rewriter::Replace(node.output(), rebuilt);
  }

  Target target_;
  ScopedTable<Dim, Source> sources_;
  absl::flat_hash_map<Shape, Value*> inputs_by_shape_;
  absl::flat_hash_set<const Value*> sizes_;
  absl::flat_hash_set<const Graph*> entered_;
  int64_t count_ = 0;
};

}  // namespace

Pass SimplifyShapes() {
  return {"shapes", "Make computed shapes constant, or read them from the earliest value that has them",
          [](Model& model, PassContext& context) {
            ShapeSimplifier simplifier(model, context.options.target);
            model.ForEachNode([&](Node& node) { simplifier.Visit(node); });
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
