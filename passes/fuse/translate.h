#ifndef ONNX_FUSE_PASSES_FUSE_TRANSLATE_H_
#define ONNX_FUSE_PASSES_FUSE_TRANSLATE_H_

// ONNX nodes → program instructions. What translates is legal to fuse.

#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "passes/fuse/builder.h"
#include "passes/fuse/reason.h"

namespace onnx_fuse::fuse {

// Appends the node's instructions and defines its outputs. After an objection the builder is of no use.
Objection Translate(Node& node, Builder& builder);

enum class Family : uint8_t {
  kElementwise,
  kReduction,
  kReshape,
  kView,
  kLookup,
  kProduct,
  kConv,
  kWindow,
  kBlockedProduct,
  kRotary,
  kAttention,
  kRecurrent
};

// Unset for an op that never translates.
std::optional<Family> FamilyOf(const Node& node);

struct Translation {
  Family family;
  int inputs;  // How many of the first inputs must be present.
  Objection (*emit)(Node& node, Builder& builder);
};

// By op type, with the domain and a dot in front of those that are not standard.
using Translations = absl::flat_hash_map<std::string_view, Translation>;
void AddElementwiseTranslations(Translations& table);
void AddAttentionTranslations(Translations& table);
void AddBlockedTranslations(Translations& table);
void AddReductionTranslations(Translations& table);
void AddLayoutTranslations(Translations& table);
void AddProductTranslations(Translations& table);
void AddEinsumTranslation(Translations& table);
void AddRecurrentTranslations(Translations& table);
void AddImageTranslations(Translations& table);
void AddQuantizedTranslations(Translations& table);

// Ends a translation: defines the node's first output, and raises no objection.
Objection Defined(const Node& node, Builder& builder, int result);

// Lines a vector up with axis 1 of a tensor of this rank.
int PerChannel(Builder& builder, int vector, int rank);

// Whether no axis can be named twice, which ONNX Runtime lets pass and a program does not. The rank may be
// -1.
bool AreDistinct(const std::vector<int64_t>& axes, int rank);

// For the ops that compute in floats: objects unless the first `count` inputs that are present are floats.
Objection RequireFloats(const Node& node, size_t count = SIZE_MAX);

}  // namespace onnx_fuse::fuse

#endif  // ONNX_FUSE_PASSES_FUSE_TRANSLATE_H_
