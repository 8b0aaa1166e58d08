#include "src/engine/loops/stages.h"

namespace onnx_fuse::engine {

using program::Instruction;
using program::Program;

StagedProgram::StagedProgram(const Program& program, std::span<const Dims> shapes, const Machine& machine,
                             std::span<const Rule> rules)
    : machine_(machine) {
  std::vector<int> readers(shapes.size());
  for (const Instruction& instruction : program.instructions) {
    for (const int operand : std::span(instruction.operands).first(DataOperands(instruction)))
      ++readers[operand];
  }
  for (const program::Output& output : program.outputs) ++readers[output.value];
  const auto emit = [&](int value, Instruction instruction, Program& /*unused*/) {
    origin_ = value;
    std::optional<int> result;
    if (instruction.op != Op::kInput && program::ElementCount(shapes[value]) > 0) {
      for (size_t i = 0; i < rules.size() && !result; ++i)
        result = rules[i](instruction, shapes[value], *this);
    }
    if (result) {
      replaced_.emplace(*result, std::move(instruction));
    } else {
      result = Add(std::move(instruction), shapes[value]);
    }
    readers_[*result] = readers[value];
    return *result;
  };
  program_.outputs = Rewrite(program, emit).outputs;
}

const Instruction& StagedProgram::Unstaged(int value) const {
  const auto found = replaced_.find(value);
  return found == replaced_.end() ? At(value) : found->second;
}

int StagedProgram::Add(Instruction instruction, Dims shape) {
  shapes_.push_back(std::move(shape));
  readers_.push_back(1);
  origins_.push_back(origin_);
  return program_.Add(std::move(instruction));
}

int StagedProgram::AddStage(std::vector<int> operands, Dims shape, RoutineFactory factory) {
  for (int& operand : operands) operand = Add({Op::kCopy, {operand}}, shapes_[operand]);
  factories_.push_back(std::move(factory));
  return Add({Op::kStage, std::move(operands), {std::ssize(factories_) - 1}}, std::move(shape));
}

int StagedProgram::SharedStage(int operand, std::string name, Dims shape, RoutineFactory factory) {
  const auto [found, is_new] = shared_.try_emplace({operand, std::move(name)});
  if (is_new) found->second = AddStage({operand}, std::move(shape), std::move(factory));
  return found->second;
}

}  // namespace onnx_fuse::engine
