#include "passes/opset_changes.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_cat.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "src/ir/infer.h"

namespace onnx_fuse {
namespace {

absl::Status Changes(const Node& node, std::string_view what) {
  return absl::InvalidArgumentError(
      absl::StrCat("node '", node.name(), "' (", node.op_type(), ") would ", what));
}

bool IsSoftmaxLike(const Node& node) { return IsAnyOf(node, {"Softmax", "LogSoftmax", "Hardmax"}); }
bool IsLastAxis(const Node& node, int64_t axis) {
  return axis == -1 || (axis >= 0 && axis == node.input(0)->rank() - 1);
}

// The converter would send them through float32.
bool NeedsIntegersOfOpset9(const Node& node) {
  const Value* value = node.Is("Constant") ? node.output() : node.input(0);
  return IsAnyOf(node, {"Constant", "Flatten", "MatMul", "Gemm", "PRelu", "Greater", "Less"}) &&
         value != nullptr && !IsFloat(value->element_type());
}

bool UsesMissingMode(const Node& node, OpsetChange change) {
  const std::string coordinates = node.Is("Resize") ? node.String("coordinate_transformation_mode") : "";
  if (change.RisesTo(13) && coordinates == "tf_half_pixel_for_nn") return true;
  return change.FallsBelow(19) &&
         (coordinates == "half_pixel_symmetric" || (node.Is("Pad") && node.String("mode") == "wrap"));
}

// Before opset 11, Resize and Upsample sampled in a way that is no longer the default. They took the pixel
// before a position when enlarging, and the one after it when shrinking.
absl::Status KeepSampling(Node& node) {
  Rewriter::SetAttribute(node, {"coordinate_transformation_mode", "asymmetric"});
  if (node.String("mode", "nearest") != "nearest") return absl::OkStatus();
  const Tensor* operand = node.input(2) ? node.input(2)->constant() : nullptr;
  const std::vector<double> scales =
      operand ? operand->ToDoubles().value_or(std::vector<double>()) : std::vector<double>();
  const bool shrinks = std::ranges::any_of(scales, [](double scale) { return scale < 1; });
  const bool enlarges = std::ranges::any_of(scales, [](double scale) { return scale > 1; });
  if (shrinks && enlarges) return Changes(node, "round its positions differently");
  Rewriter::SetAttribute(node, {"nearest_mode", shrinks ? "ceil" : "floor"});
  return absl::OkStatus();
}

// The attributes of Clip and Pad were float32 for any data. As operands they have the data's type.
void RetypeOperands(Node& node) {
  const ElementType type = node.input(0)->element_type();
  if (type == ElementType::kFloat32 || type == ElementType::kUnknown) return;
  Rewriter rewriter(node);
  for (size_t i = node.Is("Clip") ? 1 : 2; i < 3; ++i) {
    Value* operand = node.input(i);
    if (operand == nullptr && node.Is("Clip")) {
      const float widest = std::numeric_limits<float>::max() * (i == 1 ? -1.F : 1.F);
      operand = FloatScalar(rewriter, widest);
    }
    if (operand != nullptr)
      Rewriter::SetInput(node, i, rewriter.Op("Cast", {operand}, {{"to", static_cast<int64_t>(type)}}));
  }
}

// Before opset 13 they worked on everything from the axis on.
void FlattenAround(Node& node, int opset) {
  const int64_t axis = node.Int("axis", 1);
  if (IsLastAxis(node, axis)) return Rewriter::SetAttribute(node, {"axis", -1});
  Rewriter rewriter(node);
  Value* rows = rewriter.Op(node.op_type(), {rewriter.Op("Flatten", {node.input(0)}, {{"axis", axis}})},
                            {{"axis", -1}});
  std::vector<Attribute> attributes;
  if (opset >= 14) attributes.push_back({"allowzero", 1});
  Rewriter::Replace(node.output(),
                    rewriter.Op("Reshape", {rows, rewriter.Op("Shape", {node.input(0)})}, attributes));
}

// Axes count from the end only from opset 11, but for OneHot's.
absl::Status CountFromStart(Node& node) {
  std::vector<int64_t> axes = *node.Ints("axes");
  const bool is_single = axes.empty();
  if (is_single) axes = {node.Int("axis", 0)};
  if (node.Is("OneHot") || std::ranges::min(axes) >= 0) return absl::OkStatus();
  if (!node.input(0)->shape()) return Changes(node, "count from the end of a shape of unknown rank");
  const int64_t rank = node.input(0)->rank() + (node.Is("Unsqueeze") ? std::ssize(axes) : 0);
  for (int64_t& axis : axes) axis += axis < 0 ? rank : 0;
  Rewriter::SetAttribute(node, is_single ? Attribute{"axis", axes[0]} : Attribute{"axes", axes});
  return absl::OkStatus();
}

// Before opset 21 the scale and the bias were for each group.
void RepeatForChannels(Node& node) {
  Rewriter rewriter(node);
  Value* channels = rewriter.Op("Shape", {node.input(0)}, {{"start", 1}, {"end", 2}});
  Value* repeats = rewriter.Op("Div", {channels, rewriter.Ints({node.Int("num_groups", 1)})});
  for (size_t i = 1; i < 3 && node.input(i) != nullptr; ++i) {
    Value* rows =
        rewriter.Op("Expand", {rewriter.Op("Reshape", {node.input(i), rewriter.Ints({-1, 1})}), repeats});
    Rewriter::SetInput(node, i, rewriter.Op("Reshape", {rows, rewriter.Ints({-1})}));
  }
}

}  // namespace

absl::Status CheckConvertible(const Node& node, OpsetChange change) {
  if (!node.domain().empty()) return absl::OkStatus();
  if (node.Is("Scan") && (change.RisesTo(9) || change.FallsBelow(9)))
    return Changes(node, "change its batch axis");
  const bool computes_operand = node.input(1) != nullptr && node.input(1)->constant() == nullptr;
  if (node.Is("Resize") && change.RisesTo(11) && node.String("mode", "nearest") == "nearest" &&
      computes_operand)
    return Changes(node, "round its positions differently, if its computed scales are below 1");
  if (IsSoftmaxLike(node) && change.FallsBelow(13) && HasOperands(node) &&
      !IsLastAxis(node, node.Int("axis", -1)))
    return Changes(node, "work on other axes");
  const bool becomes_attribute = IsAnyOf(node, {"ReduceSum", "Squeeze", "Unsqueeze", "Split"})
                                     ? change.FallsBelow(13)
                                     : node.op_type().starts_with("Reduce") && change.FallsBelow(18);
  if (becomes_attribute && computes_operand) return Changes(node, "need a constant as its second input");
  if (change.FallsBelow(9) && NeedsIntegersOfOpset9(node))
    return Changes(node, "work on integers, which needs opset 9");
  if (UsesMissingMode(node, change)) return Changes(node, "have a mode that the opset lacks");
  return absl::OkStatus();
}

bool IsConvertedHere(const Node& node, OpsetChange change) {
  // ONNX Runtime has these in opsets where ONNX does not.
  if (IsAnyOf(node, {"LayerNormalization", "SimplifiedLayerNormalization"})) return SinceVersion(node) == 0;
  return IsSoftmaxLike(node) ? change.RisesTo(13) : node.Is("GroupNormalization") && change.RisesTo(21);
}

absl::Status RestoreMeaning(Node& node, OpsetChange change) {
  if (!HasOperands(node) || !node.domain().empty()) return absl::OkStatus();
  if (change.FallsBelow(11)) return CountFromStart(node);
  if (node.Is("Resize") && change.RisesTo(11)) return KeepSampling(node);
  if (IsAnyOf(node, {"Clip", "Pad"}) && change.RisesTo(11)) RetypeOperands(node);
  if (node.Is("GroupNormalization") && change.RisesTo(21)) RepeatForChannels(node);
  if (IsSoftmaxLike(node) && change.RisesTo(13)) FlattenAround(node, change.to);
  return absl::OkStatus();
}

}  // namespace onnx_fuse
