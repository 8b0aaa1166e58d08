#include "src/engine/loops/normalize.h"

namespace onnx_fuse::engine {

using program::Instruction;
using program::Op;
using program::Program;

Program Normalize(const Program& program) {
  return Rewrite(WithoutDeadCode(program), [](int /*value*/, Instruction instruction, Program& result) {
    if (IsRoutine(instruction.op)) {
      for (int& operand : std::span(instruction.operands).first(DataOperands(instruction)))
        operand = result.Add({Op::kCopy, {operand}});
    } else if (instruction.op == Op::kMean) {
      const int sum = result.Add({Op::kSum, instruction.operands, instruction.integers});
      instruction = {Op::kDiv, {sum, result.Add({Op::kCount, instruction.operands, instruction.integers})}};
    }
    return result.Add(std::move(instruction));
  });
}

}  // namespace onnx_fuse::engine
