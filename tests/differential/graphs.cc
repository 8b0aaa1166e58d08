// Strings moves together into graphs and subgraphs.

#include "tests/differential/moves.h"

namespace onnx_fuse::differential {
namespace {

using Move = Value (*)(Draft&, const Value&);

Value AnyIf(Draft& draft, const Value& x);
Value AnyLoop(Draft& draft, const Value& x);

Value SquareProduct(Draft& draft, const Value& x) {
  return x->rank() < 2 || x->dims.back() > 64 ? x : Linear(draft, x, x->dims.back());
}

// Adds moves that keep the shape of x to a new subgraph.
Graph Subgraph(Draft& draft, Value x) {
  const size_t visible = draft.pool.size();
  draft.scopes.emplace_back();
  for (int64_t moves = draft.Between(1, 4); moves > 0; --moves) {
    const bool nests = draft.scopes.size() < 3 && draft.Chance(10);
    x = (nests
             ? draft.OneOf<Move>({AnyIf, AnyLoop})
             : draft.OneOf<Move>({AnyUnary, AnyUnary, AnyArithmeticInPlace, AnyArithmeticInPlace, AnySoftmax,
                                  AnyActivation, AnySelection, AnyNormalization, SquareProduct}))(draft, x);
  }
  // An output must be made within the subgraph.
  if (draft.scopes.back().nodes.empty() || draft.Chance(20)) x = Unary(draft, "Identity", x);
  Graph graph = std::move(draft.scopes.back());
  graph.outputs = {x};
  draft.scopes.pop_back();
  draft.pool.resize(visible);
  return graph;
}

Value AnyIf(Draft& draft, const Value& x) {
  const bool taken = draft.Chance(50);
  const Value condition = draft.InputOrConstant(Type::kBool, Array::Scalar(taken ? 1 : 0));
  const auto yes = std::make_shared<const Graph>(Subgraph(draft, x));
  const auto no = std::make_shared<const Graph>(Subgraph(draft, x));
  return draft.Emit("If", {condition}, {{"then_branch", yes}, {"else_branch", no}}, x->type,
                    *(taken ? yes : no)->outputs[0]);
}

Value AnyLoop(Draft& draft, const Value& x) {
  const int64_t turns = draft.Between(0, 3);
  const Value count = draft.InputOrConstant(Type::kI64, Array::Scalar(static_cast<double>(turns)));
  const Value go_on = draft.Scalar(Type::kBool, 1);
  const Value turn = draft.Name(Type::kI64, Array::Scalar(0));
  const Value condition = draft.Name(Type::kBool, Array::Scalar(1));
  const Value next_condition = draft.Name(Type::kBool, Array::Scalar(1));
  const Value carried = draft.Name(x->type, *x);
  Value result = carried;
  for (int64_t i = 0; i < turns; ++i) {
    Draft replay = draft;
    result = Subgraph(replay, result).outputs[0];
  }
  Graph body = Subgraph(draft, carried);
  body.inputs = {{turn}, {condition}, {carried, std::vector<std::string>(x->rank(), "?")}};
  body.nodes.push_back({"Identity", {condition}, {}, {next_condition}});
  body.outputs.insert(body.outputs.begin(), next_condition);
  return draft.Emit("Loop", {count, go_on, x}, {{"body", std::make_shared<const Graph>(std::move(body))}},
                    x->type, *result);
}

Move LayoutMove(Draft& draft) {
  return draft.OneOf<Move>({AnyReshape, AnyReshape, AnyReshape, AnyTranspose, AnyTranspose, AnyTranspose,
                            AnySlice, AnySlice, AnySplit, AnyConcat, AnyExpand, AnyGather});
}

Move AnyMove(Draft& draft, Type type, int layout_percent) {
  if (draft.Chance(layout_percent)) return LayoutMove(draft);
  if (!IsFloat(type)) return draft.OneOf<Move>({AnyCast, AnyCast, AnyComparison});
  if (draft.Chance(16)) {
    return draft.OneOf<Move>({AnyImageLayers, AnyImageLayers, AnyImageLayers, AnyImageLayers, AnyImageLayers,
                              AnyQuantizedProduct, AnyQuantizedProduct, AnyMicrosoftOp, AnyEinsum, AnyPad,
                              AnyResize});
  }
  if (draft.Chance(50))
    return draft.OneOf<Move>({AnyUnary, AnyUnary, AnyArithmetic, AnyArithmetic, AnyArithmetic});
  if (draft.Chance(5)) return draft.OneOf<Move>({AnyIf, AnyLoop});
  return draft.OneOf<Move>({AnyActivation, AnySelection, AnyComparison, AnyCast, AnyReduction, AnyReduction,
                            AnyReduction, AnySoftmax, AnyNormalization, AnyChannelNormalization,
                            AnySpelledNormalization, AnyRotation, AnyProduct, AnyProduct, AnyGemm});
}

}  // namespace

Graph RandomGraph(Draft draft, int most_moves) {
  const Type type = draft.Chance(80) ? Type::kF32
                                     : draft.OneOf({Type::kF16, Type::kF16, Type::kF16, Type::kBool,
                                                    Type::kU8, Type::kI8, Type::kI32, Type::kI64});
  const Dims dims =
      draft.Shape(draft.OneOf({0, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 3, 3, 3, 4, 4, 4, 4, 5}), draft.budget);
  Value last = draft.pool.emplace_back(draft.Input(type, draft.Data(type, dims)));
  const int layout_percent = draft.OneOf({0, 20, 35, 60});
  const int64_t attention_at = draft.Chance(8) ? draft.Between(0, 1) : -1;
  const int64_t moves = std::min<int64_t>(draft.Between(2, 9), most_moves);
  std::vector<Value> outputs;
  for (int64_t move = 0; move < moves; ++move) {
    const Value x = draft.Chance(80) ? last : draft.pool[draft.Between(0, std::ssize(draft.pool) - 1)];
    if (x != last || draft.Chance(8)) outputs.push_back(last);
    last = (move == attention_at && IsFloat(x->type) ? AnyAttention
                                                     : AnyMove(draft, x->type, layout_percent))(draft, x);
    // A move may start afresh from an input of its own, and what came before must still be compared.
    const auto reads_x = [&](const Node& node) { return std::ranges::count(node.inputs, x) > 0; };
    if (x != last && std::ranges::none_of(draft.scopes.front().nodes, reads_x)) outputs.push_back(x);
  }
  outputs.push_back(last);
  if (draft.Chance(20)) outputs.push_back(draft.pool[draft.Between(0, std::ssize(draft.pool) - 1)]);
  for (const Value& output : outputs) draft.Expose(output);
  return std::move(draft.scopes.front());
}

}  // namespace onnx_fuse::differential
