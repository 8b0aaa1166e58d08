// A program → standard ops: the way back from passes/fuse/translate.h.
#ifndef ONNX_FUSE_PASSES_EXPAND_REBUILD_H_
#define ONNX_FUSE_PASSES_EXPAND_REBUILD_H_

#include <optional>
#include <vector>

#include "passes/expand/op_writer.h"
#include "src/program/program.h"

namespace onnx_fuse::expand {

// Throws program::Error where it needs a rank or a size that is not known.
class Rebuilder : public OpWriter {
 public:
  Rebuilder(Node& node, const program::Program& program, const std::vector<Value*>& inputs);

  // The program's outputs, in their types.
  std::vector<Value*> Outputs();

  const program::Program& program() const { return program_; }
  // Written when it is first asked for, in any type that holds its elements.
  Value* ValueOf(int value);
  Value* Operand(const program::Instruction& instruction, size_t index);
  Value* FloatOperand(const program::Instruction& instruction, size_t index) {
    return Float(Operand(instruction, index));
  }
  const program::Instruction& Source(const program::Instruction& instruction, size_t index) const {
    return program_.Source(instruction.operands[index]);
  }
  std::optional<float> ConstantOperand(const program::Instruction& instruction, size_t index) const;

 private:
  const program::Program& program_;
  std::vector<Value*> values_;
};

Value* RebuildElementwise(const program::Instruction& instruction, Rebuilder& out);
Value* RebuildProduct(const program::Instruction& instruction, Rebuilder& out);  // Also what contains one.
Value* RebuildImageOp(const program::Instruction& instruction, Rebuilder& out);
Value* RebuildDecoderOp(const program::Instruction& instruction, Rebuilder& out);

// Rounded and saturated to uint8 or int8, after adding `zero` if there is one.
Value* ToByte(Value* x, ElementType type, OpWriter& out, Value* zero = nullptr);

// A packed weight as [taps, depth, columns], or without the first axis if `taps` is not set. `depth` is a
// size.
Value* Unpacked(Value* packed, std::optional<int64_t> taps, Value* depth, int64_t columns, OpWriter& out);

}  // namespace onnx_fuse::expand

#endif  // ONNX_FUSE_PASSES_EXPAND_REBUILD_H_
