// Programs in words, for reports.

#include <algorithm>

#include "src/program/program.h"
#include "src/program/text.h"

namespace onnx_fuse::program {
namespace {

// Longer subexpressions get a line of their own.
constexpr size_t kLongestInline = 56;

struct Term {
  std::string text;
  int precedence = 3;  // 1 for sums, 2 for products, 3 for what never needs brackets.

  std::string AtLeast(int needed) const { return precedence >= needed ? text : "(" + text + ")"; }
};

Term Spell(const Instruction& instruction, const std::vector<Term>& terms) {
  const auto infix = [&](const char* symbol, int precedence) {
    return Term{terms[instruction.operands[0]].AtLeast(precedence) + symbol +
                    terms[instruction.operands[1]].AtLeast(precedence + 1),
                precedence};
  };
  switch (instruction.op) {
    case Op::kConst:
      return {FloatText(instruction.constant)};
    case Op::kAdd:
      return infix(" + ", 1);
    case Op::kSub:
      return infix(" - ", 1);
    case Op::kMul:
      return infix(" * ", 2);
    case Op::kDiv:
      return infix(" / ", 2);
    case Op::kMatMul:
    case Op::kMatMulBF16:
    case Op::kMatMulPacked:
      return infix(" @ ", 2);
    default:
      break;
  }
  std::string text(Info(instruction.op).text);
  const char* separator = "(";
  for (const int operand : instruction.operands) {
    text.append(separator).append(terms[operand].text);
    separator = ", ";
  }
  separator = ", [";
  for (const int64_t integer : instruction.integers) {
    text.append(separator).append(integer == INT64_MAX ? "end" : std::to_string(integer));
    separator = ", ";
  }
  return {text + (instruction.integers.empty() ? ")" : "])")};
}

bool Has(const Program& program, Op op) {
  return std::ranges::find(program.instructions, op, &Instruction::op) != program.instructions.end();
}

bool Has(const Program& program, OpClass op_class) {
  return std::ranges::any_of(program.instructions, [&](const auto& i) { return ClassOf(i.op) == op_class; });
}

std::string_view EpilogueKind(const Program& program) {
  if (Has(program, Op::kReduceMax) && Has(program, Op::kExp) && Has(program, Op::kSum)) return "softmax";
  if (Has(program, OpClass::kReduction)) {
    if (!Has(program, Op::kSqrt)) return "reduction";
    const auto means = std::ranges::count(program.instructions, Op::kMean, &Instruction::op);
    return means >= 2 && Has(program, Op::kSub) ? "layer norm" : "norm";
  }
  if (Has(program, Op::kGelu) || Has(program, Op::kGeluTanh)) return "gelu";
  if (Has(program, Op::kSwish)) return "swish";
  return {};
}

}  // namespace

std::string Formula(const Program& program) {
  std::vector<int> uses(program.instructions.size());
  for (const Instruction& instruction : program.instructions) {
    for (const int operand : instruction.operands) ++uses[operand];
  }
  std::string formula;
  std::vector<Term> terms;
  int inputs = 0;
  int temporaries = 0;
  for (const Instruction& instruction : program.instructions) {
    const int value = static_cast<int>(terms.size());
    Term term =
        instruction.op == Op::kInput ? Term{"x" + std::to_string(inputs++)} : Spell(instruction, terms);
    bool named = instruction.op == Op::kInput || instruction.op == Op::kConst;
    const auto name = [&](const std::string& as) {
      formula += as + " = " + term.text + "\n";
      term = {as};
      named = true;
    };
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      if (program.outputs[i].value == value) name("y" + std::to_string(i));
    }
    if (!named && (uses[value] > 1 || term.text.size() > kLongestInline)) {
      name("t" + std::to_string(temporaries++));
    }
    terms.push_back(std::move(term));
  }
  if (!formula.empty()) formula.pop_back();
  return formula;
}

std::string Kind(const Program& program) {
  const std::string epilogue(EpilogueKind(program));
  if (Has(program, Op::kAttention)) return "attention";
  if ((Has(program, Op::kMatMul) || Has(program, Op::kMatMulBF16)) && Has(program, OpClass::kReduction))
    return "attention";
  const std::string head =
      Has(program, OpClass::kRecurrent) ? "recurrent"
      : Has(program, Op::kConvInteger)  ? "int8 conv"
      : Has(program, OpClass::kConv) || Has(program, Op::kDepthwise) || Has(program, Op::kDepthwiseTranspose)
          ? "conv"
      : Has(program, Op::kMatMulInteger)                                   ? "int8 matmul"
      : Has(program, OpClass::kMatMul)                                     ? "matmul"
      : Has(program, OpClass::kGather) || Has(program, Op::kGatherBlocked) ? "gather"
      : Has(program, Op::kRotary)                                          ? "rotary"
                                                                           : "";
  if (head.empty()) return epilogue.empty() ? "elementwise" : epilogue;
  return epilogue.empty() ? head : head + " + " + epilogue;
}

}  // namespace onnx_fuse::program
