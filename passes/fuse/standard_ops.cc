// Spelled-out GELU, LayerNorm and RMSNorm → the standard op, where the opset has it.

#include <algorithm>

#include "onnx_fuse/rewriter.h"
#include "passes/fuse/idioms.h"
#include "passes/fuse/passes.h"

namespace onnx_fuse {
namespace {

void UseGelu(Node& node) {
  const std::optional<fuse::Activation> match = fuse::MatchActivation(node);
  if (!match || (match->op != program::Op::kGelu && match->op != program::Op::kGeluTanh)) return;
  std::vector<Attribute> attributes;
  if (match->op == program::Op::kGeluTanh) attributes.push_back({"approximate", std::string("tanh")});
  Rewriter::Replace(node.output(), Rewriter(node).Op("Gelu", {match->input}, std::move(attributes)));
}

// If all that reads `result` is this op with a constant of exactly these dimensions, moves `result` past it
// and returns the constant.
Value* TakeWeight(Value*& result, std::string_view op_type, const std::vector<int64_t>& dims) {
  const Node* reader = result->sole_consumer();
  if (reader == nullptr || !reader->Is(op_type) || reader->output() == nullptr) return nullptr;
  Value* weight = reader->input(reader->input(0) == result ? 1 : 0);
  if (weight == nullptr || weight->constant() == nullptr || weight->constant()->dims() != dims)
    return nullptr;
  result = reader->output();
  return weight;
}

void UseNormalization(Node& node, int opset) {
  const std::optional<fuse::Normalization> match = fuse::MatchNormalization(node);
  if (!match || opset < (match->centred ? 17 : 23)) return;
  const auto dims = StaticDims(std::span(*match->input->shape()).last(-match->axis));
  if (!dims || std::ranges::min(*dims) == 0) return;
  Value* result = node.output();
  Value* scale = TakeWeight(result, "Mul", *dims);
  // The op needs a scale. Ones are written only for float32, and only for a row of reasonable length.
  const int64_t count = Product(std::span(*match->input->shape()).last(-match->axis)).value();
  if (scale == nullptr && (result->element_type() != ElementType::kFloat32 || count > 65536)) return;
  Value* bias = match->centred ? TakeWeight(result, "Add", *dims) : nullptr;
  Rewriter rewriter(*result->producer());
  if (scale == nullptr)
    scale = rewriter.Constant(Tensor::From(ElementType::kFloat32, *dims, std::vector(count, 1.0f)));
  std::vector<Value*> inputs = {match->input, scale};
  if (bias != nullptr) inputs.push_back(bias);
  Rewriter::Replace(result,
                    rewriter.Op(match->centred ? "LayerNormalization" : "RMSNormalization", std::move(inputs),
                                {{"axis", int64_t{match->axis}}, {"epsilon", match->epsilon}}));
}

}  // namespace

Pass UseStandardOps() {
  return NodePass("standard-ops", "With --target standard, use Gelu, LayerNormalization and RMSNormalization",
                  [](Node& node, PassContext& context) {
                    if (context.options.target != Target::kStandard || node.output() == nullptr) return;
                    // The normalizations compute in float32, which would cost float64 its precision.
                    const ElementType type = node.output()->element_type();
                    if (type != ElementType::kFloat32 && type != ElementType::kFloat16) return;
                    const int opset = node.graph().model().opset();
                    if (opset >= 20) UseGelu(node);
                    if (!node.removed()) UseNormalization(node, opset);
                  });
}

}  // namespace onnx_fuse
