#ifndef ONNX_FUSE_SRC_PROGRAM_PROGRAM_H_
#define ONNX_FUSE_SRC_PROGRAM_PROGRAM_H_

// What a fused node computes: a short list of tensor instructions with ONNX's broadcasting, free of shapes.
// docs/format.md defines the stored text.

#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "src/program/ops.h"

namespace onnx_fuse::program {

// The newest. A program is written in the oldest format that can say it.
inline constexpr int kFormatVersion = 3;
inline constexpr char kDomain[] = "onnx_fuse";
inline constexpr char kProgramAttribute[] = "program";

// ONNX Runtime finds a kernel by op name, and each distinct function body needs a name of its own. The ops
// library registers this many; nodes with later names run through their bodies.
inline constexpr int kRegisteredOpNames = 256;
inline std::string OpName(int index) { return "Fused" + std::to_string(index); }

inline constexpr int kMaxInstructions = 1024;
inline constexpr int kMaxRank = 12;

// A bad program, or shapes that do not fit it. This module and the kernels throw it because the ops library
// cannot link Abseil; callers turn it into their own status.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Defines the value whose number is its position in the program.
struct Instruction {
  Op op;
  std::vector<int> operands;
  std::vector<int64_t> integers;  // Axes, dimensions and the like.
  float constant = 0;             // Of kConst.
  Type type = Type::kF32;         // Of kInput. The n-th kInput is the node's n-th input.
};

struct Output {
  int value;
  Type type;
};

struct Program {
  std::vector<Instruction> instructions;
  std::vector<Output> outputs;

  // Appends an instruction and returns its value.
  int Add(Instruction instruction) {
    instructions.push_back(std::move(instruction));
    return static_cast<int>(instructions.size()) - 1;
  }
  std::vector<Type> InputTypes() const;
  bool IsInputOf(int value, std::initializer_list<Type> types) const;
  // The instruction that gives a value, seen through copies.
  const Instruction& Source(int value) const;
};

// How many of the first operands supply elements. The rest supply only a shape.
int DataOperands(const Instruction& instruction);

// Parses and validates untrusted text. Throws Error.
Program Parse(std::string_view text);
std::string Print(const Program& program);

int OldestFormat(const Program& program);

// Throws Error unless the program is well formed.
void Validate(const Program& program);

// Copies a program, an instruction at a time and by default in order. `emit` gets each with its old number
// and its operands renumbered, adds whatever stands for it to the result, and returns the new number.
using Emitter = std::function<int(int value, Instruction instruction, Program& result)>;
Program Rewrite(const Program& program, const Emitter& emit, std::span<const int> order = {});

// Moves the inputs to the front, in this order.
Program WithInputsFirst(const Program& program, std::vector<int> order);

// Drops the instructions that no output needs. Inputs stay.
Program WithoutDeadCode(const Program& program);

// One line for each named value, such as "y0 = gelu(x0 + x1)". Inputs are x0, x1...; outputs are y0, y1...
std::string Formula(const Program& program);

// A word or two for summaries, such as "attention", "matmul + gelu", "layer norm" or "elementwise".
std::string Kind(const Program& program);

// Whether a product rounds its operands to bfloat16.
bool UsesBFloat16Products(const Program& program);

}  // namespace onnx_fuse::program

#endif  // ONNX_FUSE_SRC_PROGRAM_PROGRAM_H_
