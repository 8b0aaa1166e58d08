#include "passes/expand/runtime_fusions.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/str_split.h"
#include "passes/expand/op_writer.h"
#include "passes/simplify/match.h"
#include "src/program/ops.h"

namespace onnx_fuse::expand {
namespace {

Value* NumberLike(float number, const Value* x, OpWriter& out) {
  return out.Cast(out.Number(number), x->element_type());
}

// FusedMatMul(a, b) → alpha × MatMul(Transpose(a), Transpose(b))
bool UndoMatMul(Node& node) {
  const auto flag = [&](const std::string& name, int input) { return node.Int(name + "AB"[input], 0) != 0; };
  for (const int i : {0, 1}) {
    if ((flag("trans", i) || flag("transBatch", i)) && node.input(i)->rank() < 0) return false;
  }
  OpWriter out(node);
  std::vector<Value*> inputs = {node.input(0), node.input(1)};
  for (const int i : {0, 1}) {
    if (flag("transBatch", i) && inputs[i]->rank() > 2) {
      Integers order(inputs[i]->rank());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin(), order.begin() + 1, order.end() - 1);
      inputs[i] = out.Transpose(inputs[i], order);
    }
    if (flag("trans", i)) inputs[i] = out.SwapLastAxes(inputs[i]);
  }
  Value* y = out.Op("MatMul", inputs);
  const float alpha = node.Float("alpha", 1);
  return Rewriter::Replace(node.output(), alpha == 1 ? y : out.Times(y, NumberLike(alpha, y, out)));
}

// FusedConv lists its activation's attributes in ONNX's order, and FusedGemm names them.
std::vector<Attribute> ActivationAttributes(const Node& node, const program::OpInfo& activation) {
  const auto* listed = node.Find<std::vector<float>>("activation_params");
  std::vector<Attribute> attributes;
  for (const std::string_view entry : absl::StrSplit(activation.attributes, ' ', absl::SkipEmpty())) {
    const std::string name(entry.substr(0, entry.find('=')));
    if (const auto* named = node.Find<float>("activation_" + name)) attributes.push_back({name, *named});
    if (listed != nullptr && attributes.size() < listed->size())
      attributes.push_back({name, (*listed)[attributes.size()]});
  }
  return attributes;
}

// FusedConv(x, w, b, z) → activation(Conv(x, w, b) + z), and the same for FusedGemm
bool UndoActivated(Node& node, const char* op_type) {
  const std::string name = node.String("activation", "Identity");
  const auto activation = std::ranges::find(program::ElementwiseOps(), name, &program::OpInfo::onnx_name);
  const auto* bounds = node.Find<std::vector<float>>("activation_params");
  if (name.empty() || activation == program::ElementwiseOps().end()) return false;
  if (name == "Clip" && (bounds == nullptr || bounds->size() != 2)) return false;

  OpWriter out(node);
  std::vector<Attribute> attributes = node.attributes();
  std::erase_if(attributes,
                [](const Attribute& attribute) { return attribute.name.starts_with("activation"); });
  std::vector<Value*> inputs = {node.input(0), node.input(1)};
  if (node.input(2) != nullptr) inputs.push_back(node.input(2));
  Value* y = out.Op(op_type, inputs, std::move(attributes));
  inputs = {node.input(3) != nullptr ? out.Plus(y, node.input(3)) : y};
  if (name == "Clip")
    inputs.insert(inputs.end(), {NumberLike((*bounds)[0], y, out), NumberLike((*bounds)[1], y, out)});
  return Rewriter::Replace(node.output(), out.Op(name, inputs, ActivationAttributes(node, *activation)));
}

Value* Normalized(Value* x, Value* scale, Value* bias, float epsilon, OpWriter& out) {
  constexpr int kFirstWithLayerNormalization = 17;
  if (out.opset() >= kFirstWithLayerNormalization)
    return out.Op("LayerNormalization", {x, scale, bias}, {{"axis", int64_t{-1}}, {"epsilon", epsilon}});
  Value* centred = out.Minus(out.Float(x), out.Reduce("ReduceMean", out.Float(x), {-1}));
  Value* variance = out.Reduce("ReduceMean", out.Times(centred, centred), {-1});
  Value* unit = out.Op("Div", {centred, out.Op("Sqrt", {out.Plus(variance, out.Number(epsilon))})});
  Value* scaled = out.Times(unit, out.Float(scale));
  return out.Cast(out.Plus(scaled, out.Float(bias)), x->element_type());
}

// EmbedLayerNormalization → LayerNormalization(words[ids] + positions[0, 1, 2...] + segments[kinds])
bool UndoEmbedding(Node& node) {
  enum Input : uint8_t { kIds, kKinds, kWords, kPositions, kSegments, kScale, kBias, kMask, kPositionIds };
  const auto is_given = [&](Input input) { return node.input(input) != nullptr; };
  if (!std::ranges::all_of(std::array{kWords, kPositions, kScale, kBias}, is_given) ||
      is_given(kKinds) != is_given(kSegments))
    return false;
  OpWriter out(node);
  Value* ids = node.input(kIds);
  const auto rows = [&](Input table, Value* indices) {
    return out.Op("Gather", {node.input(table), indices});
  };
  Value* sum = rows(kWords, ids);
  sum = out.Plus(
      sum, rows(kPositions, is_given(kPositionIds) ? node.input(kPositionIds) : out.Count(out.Size(ids, 1))));
  if (is_given(kKinds)) sum = out.Plus(sum, rows(kSegments, node.input(kKinds)));
  Value* y = Normalized(sum, node.input(kScale), node.input(kBias), node.Float("epsilon", 1e-12f), out);
  // The runtime counts the ones. Without a mask it gives zeros.
  Value* is_one =
      is_given(kMask) ? out.Op("Equal", {node.input(kMask), NumberLike(1, ids, out)}) : out.Minus(ids, ids);
  Value* lengths = out.Squeeze(out.Reduce("ReduceSum", out.Cast(is_one, ElementType::kInt32), {1}), {1});
  ReplaceUsedOutputs(node, {y, lengths, sum});
  return true;
}

}  // namespace

bool UndoRuntimeFusion(Node& node) {
  if (node.domain() != kMicrosoftDomain || !HasOperands(node)) return false;
  const std::string& op_type = node.op_type();
  if (op_type == "EmbedLayerNormalization") return UndoEmbedding(node);
  if (node.input(1) == nullptr) return false;
  if (op_type == "FusedMatMul" || op_type == "TransposeMatMul") return UndoMatMul(node);
  if (op_type == "FusedGemm") return UndoActivated(node, "Gemm");
  return op_type == "FusedConv" && UndoActivated(node, "Conv");
}

}  // namespace onnx_fuse::expand
