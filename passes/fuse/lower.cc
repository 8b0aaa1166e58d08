#include "passes/fuse/lower.h"

#include <algorithm>
#include <stdexcept>

#include "passes/fuse/channels_last.h"
#include "passes/fuse/requantize.h"
#include "passes/fuse/weighted.h"
#include "passes/simplify/match.h"

namespace onnx_fuse::fuse {
namespace {

using program::Op;
using program::OpClass;
using program::Program;

// Whether the first output can overwrite this input: each of its elements leads only to the same position
// there.
bool FlowsInPlace(const Program& program, int input) {
  const int output = program.outputs[0].value;
  std::vector<bool> reached(program.instructions.size());
  reached[input] = true;
  for (int value = input + 1; value < std::ssize(reached); ++value) {
    const program::Instruction& instruction = program.instructions[value];
    const OpClass op_class = ClassOf(instruction.op);
    const auto operands = std::span(instruction.operands).first(DataOperands(instruction));
    if (value == output || !std::ranges::any_of(operands, [&](int operand) { return reached[operand]; }))
      continue;
    if (value > output || (op_class != OpClass::kElementwise && op_class != OpClass::kReshape &&
                           op_class != OpClass::kReduction)) {
      return false;
    }
    reached[value] = true;
  }
  const OpClass last = ClassOf(program.instructions[output].op);
  return last == OpClass::kElementwise || last == OpClass::kReshape;
}

// ONNX Runtime lets the first output take the first input's memory if they have one shape and nothing else
// needs it. Puts first an input for which that is a gain, or else one that it cannot happen to.
void ChooseFirstInput(Lowered& lowered, std::vector<int>& input_values) {
  const Value& output = *lowered.outputs[0];
  const auto rank = [&](size_t i) {
    const Value& input = *lowered.inputs[i].value;
    const bool reusable = input.producer() != nullptr && !input.is_output() &&
                          BitWidth(input.element_type()) == BitWidth(output.element_type()) &&
                          (input.rank() < 0 || output.rank() < 0 || input.rank() == output.rank());
    if (!reusable) return 1;
    if (SameShape(input, output)) return FlowsInPlace(lowered.program, input_values[i]) ? 2 : 0;
    return input.shape() && output.shape() && StaticDims(*input.shape()) ? 1 : 0;
  };
  size_t best = 0;
  for (size_t i = 1; i < lowered.inputs.size(); ++i) best = rank(i) > rank(best) ? i : best;
  if (rank(best) == 0) {
    // A value that is passed twice counts as needed elsewhere.
    lowered.inputs.push_back(lowered.inputs[best]);
    input_values.push_back(lowered.program.Add(lowered.program.instructions[input_values[best]]));
  }
  std::rotate(lowered.inputs.begin(), lowered.inputs.begin() + best, lowered.inputs.begin() + best + 1);
  std::rotate(input_values.begin(), input_values.begin() + best, input_values.begin() + best + 1);
}

bool WidensPackedWeight(const Node& node) {
  if (!IsRecomputed(node)) return false;
  const Node* before = node.input(0)->producer();
  const Value* stored = before != nullptr && IsRecomputed(*before) ? before->input(0) : node.input(0);
  bool is_packed = stored->constant() != nullptr;
  ForEachUse(*node.output(), [&](const Use& use) {
    const std::optional<Weighted> product = WeightedOf(*use.node);
    is_packed = is_packed && product && product->weight == stored &&
                (product->kind != Weighted::Kind::kMatMul || stored->rank() == 2);
  });
  return is_packed;
}

std::vector<int> RanksOf(const std::vector<Source>& inputs) {
  std::vector<int> ranks;
  for (const auto& input : inputs) {
    const bool has_length = input.value->rank() == 1 && input.value->shape()->front().is_constant();
    const int length = has_length ? static_cast<int>(input.value->shape()->front().value()) : -1;
    ranks.push_back(input.form == Source::Form::kShape ? length : input.value->rank());
  }
  return ranks;
}

}  // namespace

Lowered Lower(const Region& region, const Options& options) {
  Builder builder(options);
  for (Node* node : region) {
    // Its readers take the packed weight.
    if (WidensPackedWeight(*node)) {
      builder.Define(node->output(), builder.Constant(0));
      continue;
    }
    if (const Objection objection = Translate(*node, builder))
      throw std::logic_error("planned to fuse '" + node->name() + "': " + objection->detail);
  }
  for (const Node* node : region) {
    for (Value* input : node->inputs()) {
      if (input == nullptr || builder.Defines(input)) continue;
      // The body holds the constants that the program has absorbed, but Constant gives only floats before
      // opset 9. ONNX Runtime also wants at least one input.
      const bool body_can_hold = input->constant() != nullptr &&
                                 (IsFloat(input->element_type()) || node->graph().model().opset() >= 9);
      if (builder.sources().empty() ||
          (!body_can_hold && std::ranges::count(builder.sources(), input, &Source::value) == 0)) {
        builder.Input({input});
      }
    }
  }
  Lowered lowered{builder.program(), builder.sources(), OutputsOf(region)};
  for (Value* output : lowered.outputs)
    lowered.program.outputs.push_back({builder.Read(output), *StoredAs(output->element_type())});
  lowered.program = WithoutDeadCode(lowered.program);
  if (HasImageOp(region)) lowered.program = KeepChannelsLast(lowered.program, RanksOf(lowered.inputs));
  lowered.program = WithUnsignedOperands(WithScalesFolded(lowered.program, lowered.inputs));

  std::vector<int> input_values;
  for (int value = 0; value < std::ssize(lowered.program.instructions); ++value) {
    if (lowered.program.instructions[value].op == Op::kInput) input_values.push_back(value);
  }
  ChooseFirstInput(lowered, input_values);
  lowered.program = WithInputsFirst(lowered.program, std::move(input_values));
  Validate(lowered.program);
  return lowered;
}

}  // namespace onnx_fuse::fuse
