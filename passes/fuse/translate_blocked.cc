// Microsoft's ops on weights that are quantized in blocks.

#include <algorithm>

#include "passes/fuse/blocked_weights.h"
#include "passes/fuse/translate.h"
#include "passes/simplify/match.h"
#include "src/program/blocked.h"

namespace onnx_fuse::fuse {
namespace {

using program::Blocked;
using program::Op;

struct Weight {
  Blocked layout;
  Value* codes;
  Value* scales;
  Value* zeros;
};

bool IsConstantOf(const Value* value, int64_t elements) {
  return value != nullptr && value->constant() != nullptr && value->constant()->size() == elements;
}

bool IsOnlyReadPacked(const Value& codes) {
  return !codes.is_output() && std::ranges::all_of(codes.uses(), [](const Use& use) {
    if (use.node->Is("Reshape") && use.node->output() != nullptr)
      return IsOnlyReadPacked(*use.node->output());
    return use.node->Is("MatMulNBits", kMicrosoftDomain) ||
           use.node->Is("GatherBlockQuantized", kMicrosoftDomain);
  });
}

// The constant that a lookup's table is, or is a Reshape of.
Value* StoredCodes(Value* table) {
  const Node* reshape = MadeBy(table, {"Reshape"});
  return reshape != nullptr ? reshape->input(0) : table;
}

Objection ObjectToWeight(const Weight& weight) {
  const auto& [layout, codes, scales, zeros] = weight;
  if (!layout.IsValid()) return UnsupportedOp("The kernels take 4 or 8 bits, in blocks of 16 to 256.");
  if (zeros != nullptr && zeros->element_type() != ElementType::kUint8)
    return UnsupportedType("Its zero points are floats.");
  if (!IsConstantOf(StoredCodes(codes), layout.columns * layout.Words() * Blocked::kWordBytes) ||
      codes->element_type() != ElementType::kUint8 || !codes->shape() || !StaticDims(*codes->shape()) ||
      !IsConstantOf(scales, layout.columns * layout.Blocks()) ||
      (zeros != nullptr && !IsConstantOf(zeros, layout.columns * layout.ZeroBytes()))) {
    return UnknownOperand("Its weight, scales or zero points are not constants of the sizes that it names.");
  }
  if (scales->element_type() != ElementType::kFloat32 && scales->element_type() != ElementType::kFloat16)
    return UnsupportedType("Its scales are not float or float16.");
  if (!IsOnlyReadPacked(*StoredCodes(codes)))
    return SharedWeight("Another node reads the weight as it is, and packing would store it twice.");
  return std::nullopt;
}

std::vector<int> WithWeight(int first, const Weight& weight, Builder& builder) {
  const int64_t columns = weight.layout.columns;
  Source codes = InPanels(StoredCodes(weight.codes), columns, Blocked::kWordBytes);
  codes.value = weight.codes;
  std::vector<int> operands = {first, builder.Input(codes),
                               builder.Input(ScalesInPanels(weight.scales, columns))};
  if (weight.zeros != nullptr) operands.push_back(builder.Input(InPanels(weight.zeros, columns, 1)));
  return operands;
}

Objection MatMulNBits(Node& node, Builder& builder) {
  enum Input : uint8_t { kRows, kCodes, kScales, kZeros, kGroupIndices, kBias };
  if (Objection objection = RequireFloats(node, 1)) return objection;
  if (node.input(kGroupIndices) != nullptr) return UnsupportedOp("Its blocks are not consecutive.");
  if (node.Int("weight_prepacked", 0) != 0) return UnsupportedOp("Its weight is laid out for a GPU.");
  if (node.input(kRows)->rank() < 2) return UnknownOperand("Its first operand is not known to be a matrix.");
  const Weight weight{{node.Int("K", 0), node.Int("N", 0), node.Int("bits", 4), node.Int("block_size", 0)},
                      node.input(kCodes),
                      node.input(kScales),
                      node.input(kZeros)};
  if (Objection objection = ObjectToWeight(weight)) return objection;
  // The lower levels allow 16-bit floats, which are no quicker.
  constexpr int64_t kInt8Level = 4;
  std::vector<int64_t> integers = weight.layout.Integers();
  integers.push_back(node.Int("accuracy_level", 0) == kInt8Level ? 1 : 0);
  const int product = builder.Emit(
      Op::kMatMulBlocked, WithWeight(builder.Read(node.input(kRows)), weight, builder), std::move(integers));
  Value* bias = node.input(kBias);
  return Defined(node, builder,
                 bias == nullptr ? product : builder.Emit(Op::kAdd, {product, builder.Read(bias)}));
}

Objection GatherBlockQuantized(Node& node, Builder& builder) {
  Value* indices = node.input(1);
  if (indices->element_type() != ElementType::kInt32 && indices->element_type() != ElementType::kInt64)
    return UnsupportedType("Its indices are not int32 or int64.");
  if (indices->constant() != nullptr)
    return RuntimeDoesBetter("ONNX Runtime computes it once, when it loads the model.");
  const Value& table = *node.input(0);
  const std::optional<std::vector<int64_t>> dims =
      table.rank() == 2 ? StaticDims(*table.shape()) : std::nullopt;
  const int64_t bits = std::max<int64_t>(node.Int("bits", 4), 1);
  if (!dims || node.Int("gather_axis", 0) != 0 || std::abs(node.Int("quantize_axis", 1)) != 1)
    return UnsupportedOp("It does not look up the rows of a matrix whose blocks lie along them.");
  const Weight weight{{dims->back() * (8 / bits), dims->front(), bits, node.Int("block_size", 128)},
                      node.input(0),
                      node.input(2),
                      node.input(3)};
  if (Objection objection = ObjectToWeight(weight)) return objection;
  return Defined(node, builder,
                 builder.Emit(Op::kGatherBlocked, WithWeight(builder.Input({indices}), weight, builder),
                              weight.layout.Integers()));
}

}  // namespace

void AddBlockedTranslations(Translations& table) {
  table.insert({{"com.microsoft.MatMulNBits", {Family::kBlockedProduct, 3, MatMulNBits}},
                {"com.microsoft.GatherBlockQuantized", {Family::kLookup, 3, GatherBlockQuantized}}});
}

}  // namespace onnx_fuse::fuse
