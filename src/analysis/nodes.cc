#include "src/analysis/nodes.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "onnx/onnx_pb.h"

namespace onnx_fuse::analysis {
namespace {

bool IsElementwiseOp(std::string_view domain, std::string_view op_type) {
  if (domain == kMicrosoftDomain) return op_type.ends_with("Gelu") && !op_type.starts_with("Gemm");
  static const auto* const kStandard = [] {
    auto* names = new absl::flat_hash_set<std::string_view>{
        "BitShift", "BitwiseAnd", "BitwiseNot", "BitwiseOr", "BitwiseXor", "Cast", "CastLike", "Mean", "Sum"};
    for (const program::OpInfo& op : program::ElementwiseOps()) names->insert(op.onnx_name);
    return names;
  }();
  return domain.empty() && kStandard->contains(op_type);
}

int64_t CountElementwiseInBody(const Node& call) {
  const onnx::FunctionProto* function = call.graph().model().FindFunction(call.domain(), call.op_type());
  if (function == nullptr) return 0;
  int64_t count = std::ranges::count_if(function->node(), [](const onnx::NodeProto& node) {
    return IsElementwiseOp(node.domain(), node.op_type()) && node.op_type() != "Identity";
  });
  // The Cast that widens a packed weight was no part of the model.
  if (const std::optional<program::Program> code = ProgramOf(call)) {
    count -= std::ranges::count_if(code->instructions, [&](const program::Instruction& step) {
      return step.op == program::Op::kMatMulPacked &&
             code->instructions[step.operands[1]].type == program::Type::kBF16;
    });
  }
  return std::max<int64_t>(count, 0);
}

// For each value of the program: which input it is, or -1.
std::vector<int> InputIndices(const program::Program& code) {
  std::vector<int> indices(code.instructions.size());
  int inputs = 0;
  std::ranges::transform(code.instructions, indices.begin(), [&](const program::Instruction& step) {
    return step.op == program::Op::kInput ? inputs++ : -1;
  });
  return indices;
}

}  // namespace

bool IsElementwise(const Node& node) {
  return node.output() && IsElementwiseOp(node.domain(), node.op_type());
}

bool IsElementwiseWork(const Node& node) {
  if (!IsElementwise(node) || node.Is("Identity")) return false;
  return !node.output()->type().contents.has_value();
}

std::optional<program::Program> ProgramOf(const Node& node) {
  if (!IsFused(node)) return std::nullopt;
  try {
    return program::Parse(node.String(program::kProgramAttribute));
  } catch (const program::Error&) {
    return std::nullopt;
  }
}

std::vector<std::pair<int, int>> GatheredInputs(const program::Program& code) {
  std::vector<std::pair<int, int>> gathers;
  const std::vector<int> input_of = InputIndices(code);
  for (const program::Instruction& step : code.instructions) {
    if (step.op == program::Op::kGather)
      gathers.emplace_back(input_of[step.operands[0]], input_of[step.operands[1]]);
    if (step.op == program::Op::kGatherPacked)
      gathers.emplace_back(input_of[step.operands[1]], input_of[step.operands[0]]);
  }
  return gathers;
}

std::vector<int> BlockScaleInputs(const program::Program& code) {
  std::vector<int> scales;
  const std::vector<int> input_of = InputIndices(code);
  for (const program::Instruction& step : code.instructions) {
    if (step.op == program::Op::kMatMulBlocked || step.op == program::Op::kGatherBlocked)
      scales.push_back(input_of[step.operands[2]]);
  }
  return scales;
}

std::string OpLabel(const Node& node) {
  if (node.domain().empty()) return node.op_type();
  return absl::StrCat(node.domain(), ".", IsFused(node) ? "Fused" : node.op_type());
}

std::string TypeText(const Type& type) {
  if (type.element == ElementType::kUnknown) return "unknown";
  return TypeName(type.element) + (type.shape ? ToString(*type.shape) : "[...]");
}

std::vector<const Node*> Consumers(const Value& value) {
  std::vector<const Node*> consumers;
  for (const Use& use : value.uses()) {
    const Node* node = use.node;
    while (&node->graph() != &value.graph()) node = node->graph().parent();
    consumers.push_back(node);
  }
  std::ranges::sort(consumers, {}, &Node::position);
  consumers.erase(std::unique(consumers.begin(), consumers.end()), consumers.end());
  return consumers;
}

Report::Coverage MeasureCoverage(const Model& model) {
  absl::flat_hash_map<std::string_view, int64_t> ops_in_body;
  Report::Coverage coverage;
  model.ForEachNode([&](const Node& node) {
    coverage.unfused += IsElementwiseWork(node);
    if (!IsFused(node)) return;
    const auto [entry, is_new] = ops_in_body.try_emplace(node.op_type());
    if (is_new) entry->second = CountElementwiseInBody(node);
    coverage.fused += entry->second;
  });
  return coverage;
}

}  // namespace onnx_fuse::analysis
