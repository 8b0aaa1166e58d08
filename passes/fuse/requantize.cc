#include "passes/fuse/requantize.h"

#include <algorithm>

namespace onnx_fuse::fuse {
namespace {

using program::Instruction;
using program::Op;
using program::Program;

bool IsIntegerProduct(Op op) { return op == Op::kMatMulInteger || op == Op::kConvInteger; }

// Works on the rewritten program, in which a value is made anew and its old form dies.
class ScaleFolding {
 public:
  ScaleFolding(const Program& program, std::span<const Source> sources)
      : program_(program), sources_(sources), readers_(program.instructions.size()) {
    for (const Instruction& instruction : program.instructions) {
      for (const int operand : instruction.operands) ++readers_[operand];
    }
    for (const program::Output& output : program.outputs) ++readers_[output.value];
  }

  Program Run() {
    return WithoutDeadCode(Rewrite(program_, [&](int value, Instruction instruction, Program& result) {
      result_ = &result;
      if (instruction.op == Op::kToUint8 || instruction.op == Op::kToInt8) FoldResultScale(instruction);
      if (instruction.op == Op::kDepthwise) FoldInputScale(instruction);
      return Add(std::move(instruction), readers_[value]);
    }));
  }

 private:
  struct Facts {
    int readers;
    bool is_constant;
    bool is_scale;  // One positive number, far enough from the ends of float32 for any weight to take it in.
  };

  Instruction At(int value) const { return result_->instructions[value]; }

  int Add(Instruction instruction, int readers = 1) {
    Facts facts{readers,
                std::ranges::all_of(instruction.operands, [&](int x) { return facts_[x].is_constant; })};
    const auto is_moderate = [](double scale) { return scale > 0x1p-40 && scale < 0x1p40; };
    if (instruction.op == Op::kInput) {
      const Tensor* tensor = sources_[next_source_++].value->constant();
      facts.is_constant = tensor != nullptr;
      facts.is_scale =
          tensor != nullptr && tensor->dims().empty() && is_moderate(tensor->ToScalar().value_or(0));
    }
    facts_.push_back(facts);
    return result_->Add(std::move(instruction));
  }

  // Unset unless the value comes from a product whose constants can take the scale.
  std::optional<int> Divided(int value, int scale) {
    Instruction instruction = At(value);
    std::vector<int>& operands = instruction.operands;
    if (facts_[value].readers > 1 || operands.empty()) return std::nullopt;
    const bool has_constant = operands.size() == 2 && facts_[operands[1]].is_constant;
    if (instruction.op == Op::kRelu || (instruction.op == Op::kAdd && has_constant)) {
      const std::optional<int> divided = Divided(operands[0], scale);
      if (!divided) return std::nullopt;
      operands[0] = *divided;
    } else if (!has_constant || (instruction.op != Op::kDepthwise &&
                                 (instruction.op != Op::kMul || !IsIntegerProduct(At(operands[0]).op)))) {
      return std::nullopt;
    }
    if (has_constant) operands[1] = Add({Op::kDiv, {operands[1], scale}});
    return Add(std::move(instruction));
  }

  void FoldResultScale(Instruction& rounding) {
    const Instruction division = At(rounding.operands[0]);
    if (division.op != Op::kDiv || facts_[rounding.operands[0]].readers > 1 ||
        !facts_[division.operands[1]].is_scale)
      return;
    rounding.operands[0] = Divided(division.operands[0], division.operands[1]).value_or(rounding.operands[0]);
  }

  // depthwise((q - zero) × s, w) → depthwise(q - zero, w × s)
  void FoldInputScale(Instruction& depthwise) {
    const Instruction product = At(depthwise.operands[0]);
    if (product.op != Op::kMul || facts_[depthwise.operands[0]].readers > 1 ||
        !facts_[product.operands[1]].is_scale || !facts_[depthwise.operands[1]].is_constant)
      return;
    depthwise.operands = {product.operands[0], Add({Op::kMul, {depthwise.operands[1], product.operands[1]}})};
  }

  const Program& program_;
  std::span<const Source> sources_;
  std::vector<int> readers_;
  size_t next_source_ = 0;
  Program* result_ = nullptr;
  std::vector<Facts> facts_;  // Of the result's values.
};

}  // namespace

Program WithScalesFolded(const Program& program, std::span<const Source> sources) {
  return ScaleFolding(program, sources).Run();
}

Program WithUnsignedOperands(const Program& program) {
  std::vector<bool> is_multiplied(program.instructions.size());
  for (const program::Instruction& instruction : program.instructions) {
    if (IsIntegerProduct(instruction.op) && instruction.integers.back() != 0)
      is_multiplied[instruction.operands[0]] =
          program.instructions[instruction.operands[0]].op == Op::kToInt8;
  }
  return WithoutDeadCode(Rewrite(program, [&](int value, program::Instruction instruction, Program& result) {
    const auto shifted = [&](Op op, int x) {
      return result.Add({op, {x, result.Add({Op::kConst, {}, {}, 128})}});
    };
    std::vector<int>& operands = instruction.operands;
    if (is_multiplied[value])
      return shifted(Op::kSub, result.Add({Op::kToUint8, {operands[0], shifted(Op::kAdd, operands[1])}}));
    if (IsIntegerProduct(instruction.op) && is_multiplied[program.instructions[value].operands[0]]) {
      operands[0] = result.instructions[operands[0]].operands[0];
      operands[2] = shifted(Op::kAdd, operands[2]);
      instruction.integers.back() = 0;
    }
    return result.Add(std::move(instruction));
  }));
}

}  // namespace onnx_fuse::fuse
