#include "src/engine/loops/hoist.h"

#include <algorithm>

namespace onnx_fuse::engine {
namespace {

using program::Dims;
using program::Instruction;
using program::Op;
using program::OpClass;
using program::Program;

// What is kept sits in memory beside the model's own copy.
constexpr int64_t kMostKeptElements = 1 << 18;

enum class State : uint8_t { kVaries, kLiteral, kStored, kComputed };

// A program's constant values, and a program of those alone, whose other values are all 0.
std::vector<State> FindConstants(const Program& program, std::span<const std::optional<Dims>> inputs,
                                 Program& constants) {
  std::vector<State> states;
  auto next_input = inputs.begin();
  constants = Rewrite(program, [&](int /*value*/, Instruction instruction, Program& result) {
    State state = State::kLiteral;
    for (const int operand : instruction.operands)
      state = state == State::kVaries || states[operand] == State::kVaries ? State::kVaries
                                                                           : std::max(state, states[operand]);
    if (instruction.op == Op::kInput) {
      const std::optional<Dims>& dims = *next_input++;
      state = dims && (DecidesShapes(instruction.type) || program::ElementCount(*dims) <= kMostKeptElements)
                  ? State::kStored
                  : State::kVaries;
    } else if (IsRoutine(instruction.op) || instruction.op == Op::kExpand ||
               instruction.op == Op::kExpandTo) {
      state = State::kVaries;
    } else if (state != State::kVaries && instruction.op != Op::kConst &&
               ClassOf(instruction.op) != OpClass::kReshape) {
      state = State::kComputed;
    }
    states.push_back(state);
    return result.Add(state == State::kVaries && instruction.op != Op::kInput ? Instruction{Op::kConst}
                                                                              : std::move(instruction));
  });
  constants.outputs.clear();
  return states;
}

}  // namespace

std::optional<Hoisted> HoistConstants(const Program& program, std::span<const std::optional<Dims>> shapes) {
  Hoisted parts{.rest = program};
  const std::vector<State> states = FindConstants(program, shapes, parts.constants);
  std::vector<Dims> inputs;
  for (const std::optional<Dims>& dims : shapes) inputs.push_back(dims.value_or(Dims()));
  const std::vector<Dims> sizes = InferShapes(parts.constants, inputs);
  std::vector<int> order;
  std::vector<int> kept_as(states.size(), -1);
  for (int value = 0; value < std::ssize(states); ++value) {
    if (program.instructions[value].op == Op::kInput) order.push_back(value);
  }
  for (int value = 0; value < std::ssize(states); ++value) {
    const Instruction& reader = program.instructions[value];
    for (int i = 0; states[value] == State::kVaries && i < DataOperands(reader); ++i) {
      const int operand = reader.operands[i];
      // A routine reads even a literal from memory.
      const bool is_work =
          states[operand] == State::kComputed || (states[operand] == State::kLiteral && IsRoutine(reader.op));
      if (!is_work || program::ElementCount(sizes[operand]) > kMostKeptElements) continue;
      if (kept_as[operand] < 0) {
        order.push_back(kept_as[operand] = parts.rest.Add({Op::kInput}));
        parts.constants.outputs.push_back({operand, program::Type::kF32});
      }
      parts.rest.instructions[value].operands[i] = kept_as[operand];
    }
  }
  if (parts.constants.outputs.empty()) return std::nullopt;
  parts.rest = WithInputsFirst(parts.rest, std::move(order));
  return parts;
}

}  // namespace onnx_fuse::engine
