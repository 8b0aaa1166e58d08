#ifndef ONNX_FUSE_SRC_PROGRAM_INTEGER_NAMES_H_
#define ONNX_FUSE_SRC_PROGRAM_INTEGER_NAMES_H_

// Functions with integer products have op names of their own. Where ONNX Runtime multiplies bytes faster than
// the kernels do, the ops library leaves these names out, and the bodies run.

#include <algorithm>
#include <string>

#include "src/program/program.h"

namespace onnx_fuse::program {

// Further ones take the other names.
inline constexpr int kIntegerOpNames = 48;
inline std::string IntegerOpName(int index) { return "FusedInteger" + std::to_string(index); }

inline bool HasIntegerProducts(const Program& program) {
  return std::ranges::any_of(program.instructions, [](const Instruction& instruction) {
    return instruction.op == Op::kMatMulInteger || instruction.op == Op::kConvInteger;
  });
}

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_INTEGER_NAMES_H_
