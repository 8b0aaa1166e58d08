// GRU and LSTM: one product for the inputs of all steps, and then the steps.

#include <onnx/onnx_pb.h>

#include <algorithm>

#include "absl/strings/match.h"
#include "passes/fuse/translate.h"
#include "src/program/recurrence.h"

namespace onnx_fuse::fuse {
namespace {

using program::Direction;
using program::Op;

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kState, kCell, kPeepholes };

bool IsOwnWeight(const Value& weight) {
  return weight.constant() != nullptr && weight.rank() == 3 && weight.constant()->size() > 0 &&
         weight.uses().size() == 1 && !weight.is_output();
}

// Some exporters spell them out.
bool HasDefaultActivations(const Node& node) {
  std::vector<std::string> defaults;
  for (int i = 0; i < (node.String("direction", "") == "bidirectional" ? 2 : 1); ++i) {
    defaults.emplace_back("Sigmoid");
    defaults.insert(defaults.end(), node.Is("LSTM") ? 2 : 1, "Tanh");
  }
  const auto* given = node.Find<Attribute::Opaque>("activations");
  return given != nullptr && std::ranges::equal((*given)->strings(), defaults, absl::EqualsIgnoreCase);
}

bool IsPlain(const Node& node) {
  return node.input(kLengths) == nullptr && node.input(kPeepholes) == nullptr &&
         std::ranges::all_of(node.attributes(), [&](const Attribute& attribute) {
           const std::string& name = attribute.name;
           return name == "hidden_size" || name == "direction" || name == "linear_before_reset" ||
                  (name == "activations" && HasDefaultActivations(node)) ||
                  ((name == "layout" || name == "input_forget") && node.Int(name, 0) == 0);
         });
}

Objection Recurrent(Node& node, Builder& builder) {
  if (!IsPlain(node))
    return UnsupportedOp(
        "Lengths, peepholes, clipping, other activations and the other layout have no kernel.");
  const auto is_float32 = [](const Value* input) {
    return input == nullptr || input->element_type() == ElementType::kFloat32;
  };
  if (!std::ranges::all_of(node.inputs(), is_float32)) return UnsupportedType("Only float32 has a kernel.");
  if (!IsOwnWeight(*node.input(kW)) || !IsOwnWeight(*node.input(kR)))
    return SharedWeight("Its weights are not constants of its own.");
  const std::vector<int64_t>& dims = node.input(kR)->constant()->dims();
  const int64_t units = dims[2];
  if (node.input(kW)->constant()->dims()[0] != dims[0] || node.input(kW)->constant()->dims()[1] != dims[1] ||
      dims[1] % units != 0)
    return UnknownOperand("Its weights do not fit each other.");
  const int64_t columns = dims[0] * dims[1];
  const auto packed = [&](Input input) {
    return builder.Input({node.input(input), Source::Form::kPackedStack, ElementType::kFloat32});
  };
  const auto read = [&](Input input) {
    return node.input(input) != nullptr ? builder.Read(node.input(input)) : builder.Constant(0);
  };
  // Each direction has the inputs' bias and then the state's.
  const int biases = node.input(kBias) != nullptr
                         ? read(kBias)
                         : builder.Emit(Op::kExpand, {read(kBias)}, {dims[0], 2 * dims[1]});
  const auto bias = [&](int64_t half) {
    return builder.Emit(Op::kReshape,
                        {builder.Emit(Op::kSlice, {biases}, {1, half * dims[1], (half + 1) * dims[1], 1})},
                        {columns});
  };
  const int inputs =
      builder.Emit(Op::kAdd, {builder.Emit(Op::kMatMulPacked, {read(kX), packed(kW)}, {columns}), bias(0)});
  const std::string way = node.String("direction", "forward");
  const auto direction = static_cast<int64_t>(way == "forward"   ? Direction::kForward
                                              : way == "reverse" ? Direction::kReverse
                                                                 : Direction::kBoth);
  const bool is_lstm = node.Is("LSTM");
  const int all = is_lstm ? builder.Emit(Op::kLstm, {inputs, packed(kR), bias(1), read(kState), read(kCell)},
                                         {units, direction})
                          : builder.Emit(Op::kGru, {inputs, packed(kR), bias(1), read(kState)},
                                         {units, direction, node.Int("linear_before_reset", 0)});
  const auto entry = [&](int64_t from_end) {
    return builder.Emit(
        Op::kSqueeze,
        {builder.Emit(Op::kSlice, {all}, {0, -from_end, from_end == 1 ? INT64_MAX : 1 - from_end, 1})}, {0});
  };
  const int64_t finals = is_lstm ? 2 : 1;
  builder.Define(node.output(1), entry(finals));
  if (is_lstm) builder.Define(node.output(2), entry(1));
  return Defined(node, builder, builder.Emit(Op::kSlice, {all}, {0, 0, -finals, 1}));
}

}  // namespace

void AddRecurrentTranslations(Translations& table) {
  table.insert({{"GRU", {Family::kRecurrent, 3, Recurrent}}, {"LSTM", {Family::kRecurrent, 3, Recurrent}}});
}

}  // namespace onnx_fuse::fuse
