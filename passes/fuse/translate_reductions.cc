#include <numeric>

#include "passes/fuse/translate.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;
using Axes = std::vector<int64_t>;

Reason UnknownRank() { return UnknownOperand("The rank of its input is not known."); }

// The axes from `first` to the last.
std::optional<Axes> AxesFrom(int64_t first, int rank) {
  if (first >= 0) first -= rank;
  if (first >= 0 || first < -(rank >= 0 ? rank : program::kMaxRank)) return std::nullopt;
  Axes axes(-first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Objection Reduce(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node, 1)) return objection;
  const std::string_view op_type = node.op_type();
  const bool global = op_type.starts_with("Global");
  std::optional<Axes> axes = global ? Axes() : node.Ints("axes", 1);
  if (!axes) return UnknownOperand("Its axes are not constant.");
  if (axes->empty() && node.Int("noop_with_empty_axes", 0) != 0)
    return UnsupportedOp("It reduces over no axis.");
  if (axes->empty()) axes = AxesFrom(global ? 2 : 0, node.input(0)->rank());
  if (!axes || axes->size() > program::kMaxRank) return UnknownRank();
  if (!AreDistinct(*axes, node.input(0)->rank())) return UnsupportedOp("It may name an axis twice.");

  int x = builder.Read(node.input(0));
  if (op_type == "ReduceL1") x = builder.Emit(Op::kAbs, {x});
  if (op_type == "ReduceL2" || op_type == "ReduceSumSquare") x = builder.Emit(Op::kSquare, {x});
  const Op op = op_type == "ReduceMean" || op_type == "GlobalAveragePool" ? Op::kMean
                : op_type == "ReduceMax" || op_type == "GlobalMaxPool"    ? Op::kReduceMax
                : op_type == "ReduceMin"                                  ? Op::kReduceMin
                                                                          : Op::kSum;
  x = builder.Emit(op, {x}, *axes);
  if (op_type == "ReduceL2") x = builder.Emit(Op::kSqrt, {x});
  if (op_type == "ReduceLogSum") x = builder.Emit(Op::kLog, {x});
  return Defined(node, builder, node.Int("keepdims", 1) != 0 ? x : builder.Emit(Op::kSqueeze, {x}, *axes));
}

Objection Softmax(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  // Before opset 13 it flattens everything from the axis on.
  const std::optional<Axes> axes = node.graph().model().opset() >= 13
                                       ? Axes{node.Int("axis", -1)}
                                       : AxesFrom(node.Int("axis", 1), node.input(0)->rank());
  if (!axes) return UnknownRank();
  const int x = builder.Read(node.input(0));
  const int shifted = builder.Emit(Op::kSub, {x, builder.Emit(Op::kReduceMax, {x}, *axes)});
  const int power = builder.Emit(Op::kExp, {shifted});
  const int total = builder.Emit(Op::kSum, {power}, *axes);
  return Defined(node, builder,
                 node.Is("Softmax") ? builder.Emit(Op::kMul, {power, builder.Emit(Op::kReciprocal, {total})})
                                    : builder.Emit(Op::kSub, {shifted, builder.Emit(Op::kLog, {total})}));
}

struct Normalized {
  int value;
  int mean;
  int inverse_deviation;
};

// Centres before it squares: E[x²] - E[x]² loses every digit when the mean is large.
Normalized Normalize(Builder& builder, int x, const Axes& axes, float epsilon, bool centre) {
  const int mean = centre ? builder.Emit(Op::kMean, {x}, axes) : -1;
  if (centre) x = builder.Emit(Op::kSub, {x, mean});
  const int variance = builder.Emit(Op::kMean, {builder.Emit(Op::kSquare, {x})}, axes);
  const int deviation =
      builder.Emit(Op::kSqrt, {builder.Emit(Op::kAdd, {variance, builder.Constant(epsilon)})});
  const int inverse = builder.Emit(Op::kReciprocal, {deviation});
  return {builder.Emit(Op::kMul, {x, inverse}), mean, inverse};
}

int Apply(Builder& builder, Op op, int x, Value* optional) {
  return optional == nullptr ? x : builder.Emit(op, {x, builder.Read(optional)});
}

Objection LayerNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  const std::optional<Axes> axes = AxesFrom(node.Int("axis", -1), node.input(0)->rank());
  if (!axes) return UnknownRank();
  if (node.Int("stash_type", 1) != 1) return UnsupportedType("It asks for statistics that are not float32.");
  // ONNX Runtime also takes a flat scale for several axes, which does not broadcast.
  for (const Value* weight : {node.input(1), node.input(2)}) {
    if (axes->size() > 1 && weight != nullptr && weight->rank() < std::ssize(*axes)) {
      return UnknownOperand("Its scale or bias has fewer axes than it normalizes.");
    }
  }
  const bool centre = node.Is("LayerNormalization");
  const Normalized y =
      Normalize(builder, builder.Read(node.input(0)), *axes, node.Float("epsilon", 1e-5f), centre);
  if (centre) {
    builder.Define(node.output(1), y.mean);
    builder.Define(node.output(2), y.inverse_deviation);
  }
  return Defined(node, builder,
                 Apply(builder, Op::kAdd, Apply(builder, Op::kMul, y.value, node.input(1)), node.input(2)));
}

// Microsoft's LayerNorm or RMSNorm of input + skip + bias. The fourth output is that sum.
Objection SkipLayerNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  const bool centre = node.op_type() == "SkipLayerNormalization";
  const int sum =
      Apply(builder, Op::kAdd, Apply(builder, Op::kAdd, builder.Read(node.input(0)), node.input(1)),
            node.input(centre ? 4 : 3));
  builder.Define(node.output(3), sum);
  const Normalized y = Normalize(builder, sum, {-1}, node.Float("epsilon", 1e-12f), centre);
  return Defined(node, builder,
                 Apply(builder, Op::kAdd, Apply(builder, Op::kMul, y.value, node.input(2)),
                       centre ? node.input(3) : nullptr));
}

int ScaleChannels(const Node& node, Builder& builder, int x, int rank) {
  x = builder.Emit(Op::kMul, {x, PerChannel(builder, builder.Read(node.input(1)), rank)});
  return builder.Emit(Op::kAdd, {x, PerChannel(builder, builder.Read(node.input(2)), rank)});
}

Objection InstanceNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  const int rank = node.input(0)->rank();
  const std::optional<Axes> axes = AxesFrom(2, rank);
  if (!axes) return UnknownRank();
  const Normalized y =
      Normalize(builder, builder.Read(node.input(0)), *axes, node.Float("epsilon", 1e-5f), true);
  return Defined(node, builder, ScaleChannels(node, builder, y.value, rank));
}

Objection GroupNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  const int rank = node.input(0)->rank();
  if (rank < 2) return UnknownRank();
  const int x = builder.Read(node.input(0));
  const int groups = builder.Emit(Op::kReshape, {x}, {0, node.Int("num_groups", 1), -1});
  int y = Normalize(builder, groups, {-1}, node.Float("epsilon", 1e-5f), true).value;
  // Until opset 21 the scale and the bias are for each group.
  const bool per_group = node.graph().model().opset() < 21;
  if (per_group) y = ScaleChannels(node, builder, y, 3);
  y = builder.Emit(Op::kReshapeLike, {y, x});
  return Defined(node, builder, per_group ? y : ScaleChannels(node, builder, y, rank));
}

// A vector of zeros stays one.
Objection LpNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  const bool euclidean = node.Int("p", 2) == 2;
  const int x = builder.Read(node.input(0));
  int norm =
      builder.Emit(Op::kSum, {builder.Emit(euclidean ? Op::kSquare : Op::kAbs, {x})}, {node.Int("axis", -1)});
  if (euclidean) norm = builder.Emit(Op::kSqrt, {norm});
  return Defined(node, builder,
                 builder.Emit(Op::kWhere, {builder.Emit(Op::kToBool, {norm}), builder.Divide(x, norm),
                                           builder.Constant(0)}));
}

}  // namespace

void AddReductionTranslations(Translations& table) {
  const auto add = [&](std::initializer_list<std::string_view> names, int inputs,
                       decltype(Translation::emit) emit) {
    for (const std::string_view name : names) table[name] = {Family::kReduction, inputs, emit};
  };
  add({"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare",
       "ReduceLogSum", "GlobalAveragePool", "GlobalMaxPool"},
      1, Reduce);
  add({"Softmax", "LogSoftmax"}, 1, Softmax);
  add({"LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"}, 2, LayerNormalization);
  add({"com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization"}, 3,
      SkipLayerNormalization);
  add({"InstanceNormalization"}, 3, InstanceNormalization);
  add({"GroupNormalization"}, 3, GroupNormalization);
  add({"LpNormalization"}, 1, LpNormalization);
}

}  // namespace onnx_fuse::fuse
