#include "src/report/regions.h"

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "src/analysis/nodes.h"
#include "src/program/text.h"

namespace onnx_fuse::report {
namespace {

using program::Op;
using program::OpClass;

std::string_view Role(Op op) {
  switch (program::ClassOf(op)) {
    case OpClass::kLeaf:
      return op == Op::kInput ? "input" : "constant";
    case OpClass::kElementwise:
      return "elementwise";
    case OpClass::kReduction:
      return "reduction";
    default:
      return program::IsRoutine(op) && ClassOf(op) != OpClass::kGather ? "matmul" : "view";
  }
}

std::vector<Report::Step> Steps(const program::Program& code) {
  std::vector<Report::Step> steps;
  int inputs = 0;
  for (const program::Instruction& instruction : code.instructions) {
    std::string label(program::Info(instruction.op).text);
    if (instruction.op == Op::kInput) label = fmt::format("x{}", inputs++);
    if (instruction.op == Op::kConst) label = program::FloatText(instruction.constant);
    if (!instruction.integers.empty()) label += fmt::format(" [{}]", fmt::join(instruction.integers, ","));
    steps.emplace_back(label, instruction.operands, std::string(Role(instruction.op)));
  }
  for (size_t i = 0; i < code.outputs.size(); ++i) {
    steps.push_back({fmt::format("y{}", i), {code.outputs[i].value}, "output"});
  }
  return steps;
}

std::vector<std::string> Types(const std::vector<Value*>& values) {
  std::vector<std::string> types;
  types.reserve(values.size());
  for (const Value* value : values) types.push_back(analysis::TypeText(value ? value->type() : Type()));
  return types;
}

}  // namespace

Report::Region DescribeRegion(const Node& node) {
  Report::Region region{.kind = "unknown", .inputs = Types(node.inputs()), .outputs = Types(node.outputs())};
  if (const std::optional<program::Program> code = analysis::ProgramOf(node)) {
    region.kind = program::Kind(*code);
    region.formula = program::Formula(*code);
    region.steps = Steps(*code);
  }
  return region;
}

}  // namespace onnx_fuse::report
