#include "passes/simplify/growth.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "src/ir/metadata.h"

namespace onnx_fuse {
namespace {

constexpr std::string_view kLeftKey = "onnx_fuse.growth_left";

// A file may grow by 10% and 1 MiB. A quarter of that is kept for value_info, function bodies and padding.
int64_t BudgetFor(int64_t constant_bytes) { return (constant_bytes / 10 + (1 << 20)) / 4 * 3; }

int64_t ConstantBytes(const Model& model) {
  int64_t bytes = 0;
  for (const Graph* graph : model.graphs()) {
    for (const Value* value : graph->initializers())
      bytes += value->constant() ? value->constant()->byte_size() : 0;
  }
  return bytes;
}

}  // namespace

void RecountGrowth(Model& model, PassContext& context) {
  const int64_t bytes = ConstantBytes(model);
  const std::string* note = FindMetadata(model, kLeftKey);
  if (!context.growth) {
    uint32_t noted = 0;
    const bool inherited = note != nullptr && absl::SimpleAtoi(*note, &noted);
    const int64_t budget = BudgetFor(bytes);
    context.growth = {.limit = bytes + (inherited ? std::min<int64_t>(noted, budget) : budget),
                      .inherited = inherited};
  }
  if (!context.growth->inherited) EraseMetadata(model, kLeftKey);
  context.growth->left = std::max<int64_t>(context.growth->limit - bytes, 0);
}

bool Afford(Model& model, PassContext& context, int64_t bytes) {
  if (bytes <= 0) return true;
  if (!context.growth) RecountGrowth(model, context);
  if (bytes <= context.growth->left) {
    context.growth->left -= bytes;
    return true;
  }
  MetadataEntry(model, kLeftKey) = absl::StrCat(context.growth->left);
  return false;
}

}  // namespace onnx_fuse
