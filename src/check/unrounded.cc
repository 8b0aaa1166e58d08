#include "src/check/unrounded.h"

#include <algorithm>
#include <cstring>

#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "hwy/base.h"
#include "onnx_fuse/rewriter.h"
#include "passes/simplify/match.h"
#include "src/check/edits.h"
#include "src/ir/editor.h"

namespace onnx_fuse::check {
namespace {

using Fingerprints = absl::flat_hash_set<size_t>;

template <typename T>
T Read(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof(value));
  return value;
}

// Calls visit with each element of a float32 or bfloat16 tensor, rounded to bfloat16.
template <typename Visit>
void ForEachRounded(const Tensor& tensor, Visit visit) {
  const std::string_view bytes = tensor.bytes();
  const size_t width = BitWidth(tensor.type()) / 8;
  for (size_t at = 0; at < bytes.size(); at += width) {
    if (tensor.type() == ElementType::kBfloat16) {
      visit(hwy::F32FromBF16(Read<hwy::bfloat16_t>(&bytes[at])));
    } else {
      visit(hwy::F32FromBF16(hwy::BF16FromF32(Read<float>(&bytes[at]))));
    }
  }
}

// Neither the order of the elements nor padding with zeros changes it.
size_t Fingerprint(const Tensor& tensor) {
  size_t sum = 0;
  ForEachRounded(tensor, [&](float x) { sum += x == 0 ? 0 : absl::HashOf(x); });
  return sum;
}

Tensor RoundedAsFloat32(const Tensor& tensor) {
  std::vector<float> elements;
  elements.reserve(tensor.size());
  ForEachRounded(tensor, [&](float x) { elements.push_back(x); });
  return Tensor::From(ElementType::kFloat32, tensor.dims(), elements);
}

std::vector<Value*> ConstantsOf(const Model& model, ElementType type) {
  std::vector<Value*> constants;
  absl::flat_hash_set<const Value*> seen;
  model.ForEachNode([&](const Node& node) {
    for (Value* input : node.inputs()) {
      if (input != nullptr && input->constant() != nullptr && input->element_type() == type &&
          seen.insert(input).second)
        constants.push_back(input);
    }
  });
  return constants;
}

Fingerprints FingerprintsOf(const Model& model, ElementType type) {
  Fingerprints all;
  for (const Value* constant : ConstantsOf(model, type)) all.insert(Fingerprint(*constant->constant()));
  return all;
}

void RoundWeights(Model& model, const Fingerprints& rounded) {
  for (Value* weight : ConstantsOf(model, ElementType::kFloat32)) {
    if (!rounded.contains(Fingerprint(*weight->constant()))) continue;
    Tensor data = RoundedAsFloat32(*weight->constant());
    weight->producer() != nullptr ? Rewriter::ReplaceWithConstant(weight, std::move(data))
                                  : Editor::SetData(*weight, std::move(data));
  }
}

// Takes out each Cast from bfloat16, with the Cast or the weight before it.
void UndoRounding(Model& model) {
  model.ForEachNode([](Node& node) {
    if (!node.Is("Cast") || !HasOperands(node) || node.input(0)->element_type() != ElementType::kBfloat16 ||
        node.output()->element_type() != ElementType::kFloat32)
      return;
    const Node* rounding = MadeBy(node.input(0), {"Cast"});
    if (const Tensor* weight = node.input(0)->constant()) {
      Rewriter::ReplaceWithConstant(node.output(), RoundedAsFloat32(*weight));
    } else if (rounding != nullptr && rounding->input(0)->element_type() == ElementType::kFloat32) {
      Rewriter::Replace(node.output(), rounding->input(0));
    }
  });
}

}  // namespace

std::optional<Unrounded> WithoutRounding(const Subject& original, const Subject& candidate) {
  // Both are then held in memory.
  constexpr int64_t kMostBytes = int64_t{2} << 30;
  if (original.bytes() > kMostBytes) return std::nullopt;
  const Fingerprints rounded = FingerprintsOf(candidate.expanded(), ElementType::kBfloat16);
  const Fingerprints known = FingerprintsOf(original.expanded(), ElementType::kFloat32);
  if (!std::ranges::all_of(rounded, [&](size_t weight) { return known.contains(weight); }))
    return std::nullopt;
  const auto round = [&](Model& model) { RoundWeights(model, rounded); };
  absl::StatusOr<Subject> before = original.Edited(Rewriting(round));
  // A weight may have a twin that stays float32, as an embedding does beside a head.
  absl::StatusOr<Subject> after = candidate.Edited(Rewriting([&](Model& model) {
    round(model);
    UndoRounding(model);
  }));
  if (!before.ok() || !after.ok()) return std::nullopt;
  return Unrounded{*std::move(before), *std::move(after)};
}

}  // namespace onnx_fuse::check
