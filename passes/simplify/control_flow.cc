#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "src/ir/operands.h"

namespace onnx_fuse {
namespace {

// A graph's output keeps its name through an Identity, which older opsets lack for sequences.
bool MayNeedMissingIdentity(const Value* output) {
  return output && output->is_output() && !HasIdentity(*output);
}

void InlineIf(Node& node) {
  const std::optional<double> condition = UniformValue(node.input(0));
  Graph* const* branch =
      condition ? node.Find<Graph*>(*condition != 0 ? "then_branch" : "else_branch") : nullptr;
  if (branch && (*branch)->inputs().empty() && (*branch)->outputs().size() == node.outputs().size()) {
    Rewriter::Inline(node, **branch);
  }
}

// A body's inputs are the iteration, the condition and the carried values. Its outputs start with the
// condition.
void InlineSingleIteration(Node& node) {
  Graph* const* found = node.Find<Graph*>("body");
  if (!found || UniformValue(node.input(0)) != 1 || (node.input(1) && UniformValue(node.input(1)) != 1))
    return;
  Graph& body = **found;
  const size_t carried = node.outputs().size();
  if (node.inputs().size() != carried + 2 || body.inputs().size() != carried + 2 ||
      body.outputs().size() != carried + 1)
    return;
  Rewriter rewriter(node);
  // Exporters declare these two as scalars or as vectors of one, and runtimes follow the declaration.
  const auto dims = [&](size_t input) {
    return std::vector<int64_t>(body.inputs()[input]->rank() == 1 ? 1 : 0, 1);
  };
  std::vector<Value*> arguments = node.inputs();
  arguments[0] = rewriter.Constant(Tensor::Ints({0}).Reshaped(dims(0)));
  arguments[1] = rewriter.Constant(Tensor::FromBytes(ElementType::kBool, dims(1), "\1"));
  Rewriter::Inline(node, body, arguments);
}

}  // namespace

Pass InlineControlFlow() {
  return NodePass("control-flow", "Inline an If with a constant condition, and a Loop that runs once",
                  [](Node& node, PassContext&) {
                    if (std::ranges::any_of(node.outputs(), MayNeedMissingIdentity)) return;
                    if (node.Is("If")) InlineIf(node);
                    if (node.Is("Loop")) InlineSingleIteration(node);
                  });
}

}  // namespace onnx_fuse
