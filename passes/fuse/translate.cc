#include "passes/fuse/translate.h"

#include <fmt/format.h>

#include <algorithm>

#include "passes/fuse/spared.h"
#include "passes/fuse/weighted.h"
#include "src/ir/operands.h"

namespace onnx_fuse::fuse {
namespace {

const Translation* Find(const Node& node) {
  static const Translations& table = *[] {
    auto* all = new Translations;
    AddElementwiseTranslations(*all);
    AddAttentionTranslations(*all);
    AddBlockedTranslations(*all);
    AddReductionTranslations(*all);
    AddLayoutTranslations(*all);
    AddProductTranslations(*all);
    AddEinsumTranslation(*all);
    AddRecurrentTranslations(*all);
    AddImageTranslations(*all);
    AddQuantizedTranslations(*all);
    return all;
  }();
  const auto found =
      node.domain().empty() ? table.find(node.op_type()) : table.find(node.domain() + "." + node.op_type());
  return found == table.end() ? nullptr : &found->second;
}

Objection ObjectToValue(const Value* value) {
  if (value == nullptr) return std::nullopt;
  if (value->element_type() == ElementType::kUnknown)
    return UnknownOperand("The type of a value is not known.");
  if (!StoredAs(value->element_type())) {
    return UnsupportedType(fmt::format("The kernels do not handle {}.", TypeName(value->element_type())));
  }
  if (value->rank() > program::kMaxRank)
    return OverLimit(fmt::format("A value has more than {} axes.", program::kMaxRank));
  return std::nullopt;
}

// ONNX Runtime inlines SequenceMap as a function, and loses the types that fused nodes in its body need.
bool IsInSequenceMap(const Node& node) {
  const Node* parent = node.graph().parent();
  return parent != nullptr && (parent->Is("SequenceMap") || IsInSequenceMap(*parent));
}

}  // namespace

std::optional<Family> FamilyOf(const Node& node) {
  const Translation* translation = Find(node);
  if (translation == nullptr) return std::nullopt;
  // A Gather of one fixed position is a slice.
  if (translation->family == Family::kLookup && node.input(1) && node.input(1)->constant() &&
      node.input(1)->rank() == 0) {
    return Family::kView;
  }
  return IsRotation(node) ? Family::kElementwise : translation->family;
}

Objection Defined(const Node& node, Builder& builder, int result) {
  builder.Define(node.output(), result);
  return std::nullopt;
}

int PerChannel(Builder& builder, int vector, int rank) {
  std::vector<int64_t> dims(rank - 1, 1);
  dims[0] = -1;
  return rank == 2 ? vector : builder.Emit(program::Op::kReshape, {vector}, dims);
}

bool AreDistinct(const std::vector<int64_t>& axes, int rank) {
  const auto from_end = std::ranges::count_if(axes, [](int64_t axis) { return axis < 0; });
  if (rank < 0 && from_end != 0 && from_end != std::ssize(axes)) return false;
  return NormalizeAxes(axes, rank < 0 ? program::kMaxRank : rank).has_value();
}

Objection RequireFloats(const Node& node, size_t count) {
  for (size_t i = 0; i < std::min(count, node.inputs().size()); ++i) {
    if (node.input(i) == nullptr || IsFloat(node.input(i)->element_type())) continue;
    return UnsupportedType(fmt::format("It computes in {}, and the kernels compute in float32.",
                                       TypeName(node.input(i)->element_type())));
  }
  return std::nullopt;
}

Objection Translate(Node& node, Builder& builder) {
  const Translation* translation = Find(node);
  if (translation == nullptr) return UnsupportedOp("No kernel computes this op.");
  if (node.graph().model().opset() < 7) return UnsupportedOp("Broadcasting before opset 7 is not NumPy's.");
  if (IsInSequenceMap(node)) return UnsupportedOp("ONNX Runtime cannot load a fused node in a SequenceMap.");
  for (int i = 0; i < translation->inputs; ++i) {
    if (node.input(i) == nullptr) return UnknownOperand("A required input is missing.");
  }
  if (node.output() == nullptr) return UnknownOperand("The first output is missing.");
  for (const Value* value : node.inputs()) {
    if (Objection objection = ObjectToValue(value)) return objection;
  }
  builder.set_precision(PrecisionOf(node, builder.options()));
  if (Objection objection = translation->emit(node, builder)) return objection;
  for (const Value* value : node.outputs()) {
    if (value == nullptr || !value->is_used()) continue;
    if (Objection objection = ObjectToValue(value)) return objection;
    if (!builder.Defines(value)) return UnsupportedOp("The kernels do not give one of its optional outputs.");
  }
  return std::nullopt;
}

}  // namespace onnx_fuse::fuse
