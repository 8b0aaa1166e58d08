// One walk infers each node's type again and folds it, so that shapes and constants uncover each other.
#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/evaluate.h"
#include "passes/simplify/growth.h"
#include "passes/simplify/lazy_results.h"
#include "passes/simplify/match.h"
#include "passes/simplify/passes.h"
#include "src/ir/infer.h"
#include "src/ir/type.h"

namespace onnx_fuse {
namespace {

// The largest result of a fold that adds to the model. Up to the size of a shape, results are not counted.
constexpr int64_t kMaxGrownBytes = 1 << 20;
constexpr int64_t kFreeBytes = kMaxContents * sizeof(int64_t);
// A result of this size is computed when the model is saved.
constexpr int64_t kLazyBytes = 64 << 10;
constexpr size_t kMaxLazyOutputs = 8;
constexpr size_t kBatchNodes = 512;
constexpr int64_t kBatchBytes = 32 << 20;

std::optional<int64_t> Bytes(const Value& value) {
  if (!value.shape()) return std::nullopt;
  const Dim bytes = Product(*value.shape()) * (BitWidth(value.element_type()) / 8);
  const bool is_sane = bytes.is_constant() && bytes.value() < int64_t{1} << 40 && StaticDims(*value.shape());
  return is_sane ? std::optional(bytes.value()) : std::nullopt;
}

// The size of the results, or a bound on it.
std::optional<int64_t> ResultBytes(const Node& node) {
  if (IsAnyOf(node, {"NonZero", "Unique", "Compress"}) && node.input(0) && node.input(0)->constant()) {
    return node.input(0)->constant()->size() * std::max(node.input(0)->rank(), 4) * int64_t{sizeof(int64_t)};
  }
  int64_t total = 0;
  for (const Value* output : node.outputs()) {
    const std::optional<int64_t> bytes = output ? Bytes(*output) : 0;
    if (!bytes) return std::nullopt;
    total += *bytes;
  }
  return total;
}

bool HasPlainTypes(const std::vector<Value*>& values) {
  return std::ranges::all_of(values, [](const Value* v) { return !v || BitWidth(v->element_type()) >= 8; });
}

// Integer division by 0, or of the lowest integer by -1, stops the process.
bool MayTrap(const Node& node) {
  if (!IsAnyOf(node, {"Div", "Mod"}) || node.input(1) == nullptr || !IsInteger(node.input(1)->element_type()))
    return false;
  const Tensor* divisor = node.input(1)->constant();
  return !divisor || std::ranges::any_of(*divisor->ToInts(), [](int64_t d) { return d == 0 || d == -1; });
}

bool FoldKnownContents(const Node& node) {
  Value* output = node.output();
  if (node.outputs().size() != 1 || output == nullptr || !output->type().contents || !node.domain().empty())
    return false;
  const std::optional<std::vector<int64_t>> values = StaticDims(*output->type().contents);
  if (!values) return false;
  std::string bytes;
  for (const int64_t& value : *values)
    bytes.append(reinterpret_cast<const char*>(&value), BitWidth(output->element_type()) / 8);
  Rewriter::ReplaceWithConstant(
      output, Tensor::FromBytes(output->element_type(), *StaticDims(*output->shape()), bytes));
  return true;
}

class Folder {
 public:
  Folder(PassContext& context, LazyResults& lazy) : context_(context), lazy_(lazy) {}

  void Visit(Node& node) {
    if (std::ranges::any_of(node.inputs(),
                            [&](const Value* input) { return IsPending(input) && IsNeededNow(*input); })) {
      Flush();
    }
    InferNode(node);
    if (IsAnyOf(node, {"Identity", "Constant"}) || FoldKnownContents(node) || !CanFold(node)) return;
    const std::optional<int64_t> bytes = ResultBytes(node);
    if (!bytes) return Refuse(node, "the size of its result is unknown");
    const int64_t growth = *bytes > kFreeBytes ? *bytes - FreedBytes(node, *bytes) : 0;
    const bool grows = growth > 0;
    // A widening Cast is how a model keeps its weights small.
    if (grows && (*bytes > (node.Is("Cast") ? kLazyBytes : kMaxGrownBytes) ||
                  !Afford(node.graph().model(), context_, growth))) {
      return Refuse(node, absl::StrCat("it would add ", growth, " bytes to the model"));
    }
    if (FoldView(node)) return;
    if (*bytes >= kLazyBytes && node.outputs().size() <= kMaxLazyOutputs && HasStaticOutputs(node)) {
      return FoldLazily(node);
    }
    batch_.push_back(&node);
    pending_.insert(&node);
    batch_bytes_ += *bytes;
    if (batch_.size() >= kBatchNodes || batch_bytes_ >= kBatchBytes) Flush();
  }

  // Starting a session costs far more than a small node does, so nodes run in batches.
  void Flush() {
    std::vector<Node*> batch = std::exchange(batch_, {});
    std::erase_if(batch, [](const Node* node) { return node->removed(); });
    const bool folded = batch.size() > 1 && Fold(batch).ok();
    pending_.clear();
    batch_bytes_ = 0;
    if (folded) return;
    for (Node* node : batch) {
      if (node->removed() || !CanFold(*node)) continue;
      if (const absl::Status status = Fold({node}); !status.ok()) Refuse(*node, status.message());
    }
  }

 private:
  bool IsPending(const Value* value) const {
    return value != nullptr && pending_.contains(value->producer());
  }
  bool IsKnown(const Value* value) const { return value == nullptr || value->constant() || IsPending(value); }

  // Shapes depend on small integers. And within one session, ONNX Runtime skips the rounding to float16.
  static bool IsNeededNow(const Value& value) {
    const std::optional<int64_t> bytes = Bytes(value);
    return !bytes || value.element_type() == ElementType::kFloat16 ||
           (HasContents(value.element_type()) && Product(*value.shape()).value() <= kMaxContents);
  }

  static bool HasStaticOutputs(const Node& node) {
    return std::ranges::all_of(node.outputs(), [](const Value* output) { return !output || Bytes(*output); });
  }

  bool ReadsOnlyKnown(const Node& node) const {
    return std::ranges::all_of(node.inputs(), [&](const Value* input) { return IsKnown(input); });
  }

  // Dequantized weights would be four times as large. Attention differs between ONNX Runtime's releases.
  bool CanFold(const Node& node) const {
    return ReadsOnlyKnown(node) && IsDeterministic(node) &&
           !IsAnyOf(node, {"DequantizeLinear", "Attention"}) && node.output() != nullptr &&
           HasPlainTypes(node.inputs()) && HasPlainTypes(node.outputs()) && SinceVersion(node) > 0 &&
           !MayTrap(node);
  }

  // An operand goes once all its readers are folded. Several share it by the size of their results, but only
  // if it pays for them all: otherwise the budget may leave one of them, and the operand with it.
  int64_t FreedBytes(const Node& node, int64_t result_bytes) const {
    constexpr size_t kMaxSharers = 64;
    int64_t freed = 0;
    for (const Value* input : absl::flat_hash_set<const Value*>(node.inputs().begin(), node.inputs().end())) {
      if (input == nullptr || input->is_output() || input->uses().size() > kMaxSharers) continue;
      absl::flat_hash_set<const Node*> readers;
      for (const Use& use : input->uses()) readers.insert(use.node);
      const int64_t bytes = Bytes(*input).value_or(0);
      int64_t results = 0;
      for (const Node* reader : readers)
        results += CanFold(*reader) ? ResultBytes(*reader).value_or(bytes + 1) : bytes + 1;
      if (readers.size() == 1) {
        freed += bytes;
      } else if (results <= bytes) {
        freed += result_bytes;
      }
    }
    return freed;
  }

  static bool FoldView(const Node& node) {
    if (!IsAnyOf(node, {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}) || !HasOperands(node)) return false;
    const Tensor* data = node.input(0)->constant();
    if (data == nullptr || Product(*node.output()->shape()) != data->size()) return false;
    Rewriter::ReplaceWithConstant(node.output(), data->Reshaped(*StaticDims(*node.output()->shape())));
    return true;
  }

  void FoldLazily(Node& node) {
    if (std::ranges::any_of(node.inputs(), [&](const Value* input) { return IsPending(input); })) Flush();
    if (!CanFold(node)) return;
    if (const absl::Status status = lazy_.Fold(node); !status.ok()) Refuse(node, status.message());
  }

  // Only the values that are read from outside `nodes` become constants.
  static absl::Status Fold(const std::vector<Node*>& nodes) {
    const absl::flat_hash_set<const Node*> inside(nodes.begin(), nodes.end());
    std::vector<Value*> results;
    for (const Node* node : nodes) {
      std::ranges::copy_if(node->outputs(), std::back_inserter(results), [&](const Value* output) {
        return output && (output->is_output() || std::ranges::any_of(output->uses(), [&](const Use& use) {
                            return !inside.contains(use.node);
                          }));
      });
    }
    if (results.empty()) return absl::OkStatus();
    const absl::StatusOr<std::vector<Tensor>> tensors = Evaluation(nodes, results).Run();
    for (size_t i = 0; tensors.ok() && i < results.size(); ++i)
      Rewriter::ReplaceWithConstant(results[i], (*tensors)[i]);
    return tensors.status();
  }

  void Refuse(const Node& node, std::string_view reason) const {
    context_.Trace(absl::StrCat("fold-constants: kept ", node.name(), ": ", reason));
  }

  PassContext& context_;
  LazyResults& lazy_;
  std::vector<Node*> batch_;
  absl::flat_hash_set<const Node*> pending_;
  int64_t batch_bytes_ = 0;
};

}  // namespace

Pass FoldConstants() {
  return {"fold-constants", "Infer shapes, and compute what does not depend on the inputs",
          [](Model& model, PassContext& context) {
            UnifyInputSizes(model);
            RecountGrowth(model, context);
            LazyResults lazy;
            Folder folder(context, lazy);
            model.ForEachNode([&](Node& node) { folder.Visit(node); });
            folder.Flush();
            lazy.MergeEqual(model);
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
