#include <algorithm>
#include <numeric>

#include "passes/fuse/translate.h"
#include "passes/simplify/match.h"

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

// Normalizes groups of an image's channels without reshaping the image, which then stays channels-last.
class ImageGroups {
 public:
  ImageGroups(Builder& builder, const Value* image, int64_t groups)
      : builder_(builder), rank_(image->rank()), groups_(groups) {
    const bool among_convolutions =
        std::ranges::any_of(builder.program().instructions, program::IsImageOp, &program::Instruction::op);
    if (among_convolutions && (rank_ == 3 || rank_ == 4) && groups > 0 &&
        (*image->shape())[1].is_constant() && (*image->shape())[1].value() % groups == 0)
      size_ = (*image->shape())[1].value() / groups;
  }

  bool Suit() const { return size_ > 0; }

  int Normalized(int x, float epsilon) const {
    x = builder_.Emit(Op::kSub, {x, ForChannels(Mean(x))});
    const int variance =
        builder_.Emit(Op::kAdd, {Mean(builder_.Emit(Op::kSquare, {x})), builder_.Constant(epsilon)});
    return builder_.Emit(
        Op::kMul, {x, ForChannels(builder_.Emit(Op::kReciprocal, {builder_.Emit(Op::kSqrt, {variance})}))});
  }

  // With a scale and a bias for each group.
  int Scaled(const Node& node, int x) const {
    const auto read = [&](int index) {
      return ForChannels(builder_.Emit(Op::kReshape, {builder_.Read(node.input(index))}, {1, groups_, 1}));
    };
    return builder_.Emit(Op::kAdd, {builder_.Emit(Op::kMul, {x, read(1)}), read(2)});
  }

 private:
  int Mean(int x) const {
    const int of_channels = builder_.Emit(Op::kMean, {x}, *AxesFrom(2, rank_));
    return builder_.Emit(Op::kMean, {builder_.Emit(Op::kReshape, {of_channels}, {0, groups_, size_})}, {2});
  }

  int ForChannels(int of_groups) const {
    Axes dims = {0, groups_ * size_};
    dims.resize(rank_, 1);
    return builder_.Emit(Op::kReshape, {builder_.Emit(Op::kExpand, {of_groups}, {size_})}, dims);
  }

  Builder& builder_;
  int rank_;
  int64_t groups_;
  int64_t size_ = 0;
};

// PyTorch spells GroupNorm as Reshape to [batch, groups, -1], InstanceNormalization, and Reshape back.
std::optional<int> SpelledGroupNorm(const Node& node, Builder& builder) {
  const Value* grouped = node.input(0);
  const Node* reshape =
      builder.Defines(grouped) && grouped->rank() == 3 ? MadeBy(grouped, {"Reshape"}) : nullptr;
  if (reshape == nullptr || reshape->input(0)->rank() < 3 || !(*grouped->shape())[1].is_constant() ||
      (*grouped->shape())[0] != (*reshape->input(0)->shape())[0])
    return std::nullopt;
  const ImageGroups groups(builder, reshape->input(0), (*grouped->shape())[1].value());
  if (!groups.Suit()) return std::nullopt;
  const int y =
      groups.Scaled(node, groups.Normalized(builder.Read(reshape->input(0)), node.Float("epsilon", 1e-5f)));
  return builder.Emit(Op::kReshapeLike, {y, builder.Read(node.input(0))});
}

Objection InstanceNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  const int rank = node.input(0)->rank();
  const std::optional<Axes> axes = AxesFrom(2, rank);
  if (!axes) return UnknownRank();
  if (const std::optional<int> y = SpelledGroupNorm(node, builder)) return Defined(node, builder, *y);
  const Normalized y =
      Normalize(builder, builder.Read(node.input(0)), *axes, node.Float("epsilon", 1e-5f), true);
  return Defined(node, builder, ScaleChannels(node, builder, y.value, rank));
}

Objection GroupNormalization(Node& node, Builder& builder) {
  if (Objection objection = RequireFloats(node)) return objection;
  const int rank = node.input(0)->rank();
  if (rank < 2) return UnknownRank();
  const int x = builder.Read(node.input(0));
  // Until opset 21 the scale and the bias are for each group.
  const bool per_group = node.graph().model().opset() < 21;
  if (const ImageGroups image(builder, node.input(0), node.Int("num_groups", 1)); image.Suit()) {
    const int y = image.Normalized(x, node.Float("epsilon", 1e-5f));
    return Defined(node, builder, per_group ? image.Scaled(node, y) : ScaleChannels(node, builder, y, rank));
  }
  const int groups = builder.Emit(Op::kReshape, {x}, {0, node.Int("num_groups", 1), -1});
  int y = Normalize(builder, groups, {-1}, node.Float("epsilon", 1e-5f), true).value;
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
