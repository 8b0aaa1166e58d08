#ifndef ONNX_FUSE_SRC_ENGINE_LOOPS_STAGES_H_
#define ONNX_FUSE_SRC_ENGINE_LOOPS_STAGES_H_

// Once shapes are known, some instructions are best computed in several stages, and some runs of instructions
// in one. A stage is a routine that no stored program can name.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "src/engine/loops/routine.h"

namespace onnx_fuse::engine {

// A normalized program with the shape of each value. The operands of what a stage stands in for remain.
class StagedProgram {
 public:
  // Adds what stands for the instruction and returns its value, or returns nothing to leave it as it is.
  using Rule = std::optional<int> (*)(const program::Instruction& instruction, const Dims& shape,
                                      StagedProgram& staged);

  StagedProgram(const program::Program& program, std::span<const Dims> shapes, const Machine& machine,
                std::span<const Rule> rules);

  const program::Program& program() const { return program_; }
  const std::vector<Dims>& shapes() const { return shapes_; }
  const Machine& machine() const { return machine_; }
  const program::Instruction& At(int value) const { return program_.instructions[value]; }
  Dims Shape(int value) const { return shapes_[value]; }
  // The instruction that a stage stands in for, or else the value's own.
  const program::Instruction& Unstaged(int value) const;
  // What a routine reads through the copy that Normalize made.
  int Operand(const program::Instruction& routine, int index) const {
    return At(routine.operands[index]).operands[0];
  }
  // The instructions and outputs of the whole original that read the value's elements.
  int Readers(int value) const { return readers_[value]; }
  // The number of the instruction that the value is, or is a part of. It is the same at all shapes.
  int Origin(int value) const { return origins_[value]; }

  int Add(program::Instruction instruction, Dims shape);
  int Reshape(int value, const Dims& shape) { return Add({Op::kReshape, {value}}, shape); }
  int AddStage(std::vector<int> operands, Dims shape, RoutineFactory factory);
  // As AddStage, but made only once for each operand and name.
  int SharedStage(int operand, std::string name, Dims shape, RoutineFactory factory);

  RoutineLoop MakeStage(const Request& request) const {
    return factories_[request.instruction().integers[0]](request);
  }

 private:
  const Machine& machine_;
  program::Program program_;
  std::vector<Dims> shapes_;
  std::vector<int> readers_;
  std::vector<int> origins_;
  std::vector<RoutineFactory> factories_;
  std::map<std::pair<int, std::string>, int> shared_;
  std::map<int, program::Instruction> replaced_;
  int origin_ = 0;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_LOOPS_STAGES_H_
