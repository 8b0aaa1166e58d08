// Fused nodes without a body, and ONNX Runtime's own ops → standard ops. The latter take the way through a
// program, so that what they mean is written down once.

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "passes/expand/passes.h"
#include "passes/expand/rebuild.h"
#include "passes/expand/runtime_fusions.h"
#include "passes/expand/split_attention.h"
#include "passes/fuse/lower.h"
#include "passes/fuse/packing.h"
#include "passes/fuse/translate.h"
#include "src/ir/editor.h"
#include "src/ir/infer.h"
#include "src/ir/proto.h"

namespace onnx_fuse {
namespace expand {
namespace {

bool IsBodiless(const Node& node) {
  return node.domain() == kFusedDomain &&
         node.graph().model().FindFunction(node.domain(), node.op_type()) == nullptr;
}

bool IsRuntimeOp(const Node& node) {
  // It writes these two without its domain.
  return node.domain() == kMicrosoftDomain || node.Is("SimplifiedLayerNormalization") ||
         (node.Is("LayerNormalization") && node.graph().model().opset() < 17);
}

// In standard ops, a 4-bit weight would become a float one, and a cache would be copied at each step.
bool IsWorthKeeping(const Node& node) {
  return node.op_type() == "MatMulNBits" || node.op_type() == "GatherBlockQuantized" ||
         node.op_type() == "GroupQueryAttention";
}

// The ops that the kernels do not take whole.
bool TakeApart(Node& node) { return UndoRuntimeFusion(node) || SpellOutAttention(node); }

void ReplaceOutputs(const std::vector<Value*>& outputs, const std::vector<Value*>& results) {
  if (outputs.size() != results.size()) throw program::Error("its outputs do not match its program");
  std::vector<std::pair<Value*, Value*>> changes;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i] == nullptr || !outputs[i]->is_used()) continue;
    // Each gets a value of its own, in the declared type: ONNX Runtime may have widened a float16 node.
    const ElementType type = outputs[i]->element_type();
    const auto to = static_cast<int64_t>(type != ElementType::kUnknown ? type : results[i]->element_type());
    changes.emplace_back(outputs[i],
                         Rewriter(*outputs[i]->producer()).Op("Cast", {results[i]}, {{"to", to}}));
  }
  for (const auto& [output, result] : changes) Rewriter::Replace(output, result);
}

absl::Status RebuildBody(Node& node) try {
  const program::Program program = program::Parse(node.String(program::kProgramAttribute));
  ReplaceOutputs(node.outputs(), Rebuilder(node, program, node.inputs()).Outputs());
  return absl::OkStatus();
} catch (const program::Error& error) {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot rebuild the body of node '", node.name(), "': ", error.what()));
}

// Rebuilding must not fail halfway, so the shapes that it may ask for have to be known first.
fuse::Objection ObjectToExpanding(Node& node) {
  const Options exact;
  fuse::Builder builder(exact);
  if (fuse::Objection objection = fuse::Translate(node, builder)) return objection;
  if (std::ranges::any_of(node.inputs(),
                          [](const Value* input) { return input != nullptr && !input->shape(); }))
    return fuse::UnknownOperand("The rank of an input is not known.");
  const auto is_open = [](const Value* table) {
    return table->rank() != 2 || !table->shape()->back().is_constant();
  };
  if (node.op_type() == "RotaryEmbedding" && is_open(node.input(2)))
    return fuse::UnknownOperand("The width of its tables is not fixed.");
  return std::nullopt;
}

void ExpandThroughProgram(Node& node, PassContext& context) {
  if (const fuse::Objection objection = ObjectToExpanding(node)) {
    if (context.options.debug) context.Trace(absl::StrCat("left ", node.name(), ": ", objection->detail));
    return;
  }
  const fuse::Lowered lowered = fuse::Lower({&node}, {});
  std::vector<Value*> inputs;
  inputs.reserve(lowered.inputs.size());
  for (const fuse::Source& source : lowered.inputs)
    inputs.push_back(source.is_packed() ? Rewriter(node).Constant(Pack(source), source.value->name())
                                        : source.value);
  ReplaceOutputs(lowered.outputs, Rebuilder(node, lowered.program, inputs).Outputs());
}

// ONNX Runtime imports all its domains into a model that it saves, and other runtimes may refuse them.
void DropUnusedImports(Model& model) {
  if (!model.header().functions().empty()) return;
  std::set<std::string> used = {"", "ai.onnx"};
  model.ForEachNode([&](const Node& node) { used.insert(node.domain()); });
  google::protobuf::erase_if(*Editor::Header(model).mutable_opset_import(),
                             [&](const auto& opset) { return !used.contains(opset.domain()); });
}

absl::Status Run(Model& model, PassContext& context) {
  if (context.options.target != Target::kStandard) {
    if (model.opset() >= kOldestOpsetToExpand) model.ForEachNode(TakeApart);
    return absl::OkStatus();
  }
  if (model.opset() < kOldestOpsetToExpand && HasBodilessNodes(model))
    return absl::InvalidArgumentError(
        absl::StrCat("rebuilding bodies needs opset ", kOldestOpsetToExpand, " or newer"));
  const int64_t changes = model.change_count();
  absl::Status status;
  model.ForEachNode([&](Node& node) {
    if (!status.ok()) return;
    // What has been expanded gives shapes to the nodes after it.
    if (model.change_count() != changes) InferNode(node);
    if (IsBodiless(node)) {
      status = RebuildBody(node);
    } else if (IsRuntimeOp(node) && !IsWorthKeeping(node) && model.opset() >= kOldestOpsetToExpand &&
               !TakeApart(node)) {
      ExpandThroughProgram(node, context);
    }
  });
  if (model.change_count() != changes) DropUnusedImports(model);
  return status;
}

}  // namespace
}  // namespace expand

Pass ExpandToStandardOps() {
  return {"expand", "Spell out ONNX Runtime's own ops, and with --target standard fused nodes without a body",
          expand::Run};
}

bool HasBodilessNodes(const Model& model) {
  bool found = false;
  model.ForEachNode([&](const Node& node) { found = found || expand::IsBodiless(node); });
  return found;
}

}  // namespace onnx_fuse
