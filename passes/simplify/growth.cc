#include "passes/simplify/growth.h"

#include <algorithm>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "onnx/onnx_pb.h"
#include "src/ir/editor.h"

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

auto& Metadata(Model& model) { return *Editor::Header(model).mutable_metadata_props(); }
auto FindNote(Model& model) {
  return std::ranges::find(Metadata(model), kLeftKey, &onnx::StringStringEntryProto::key);
}

}  // namespace

void RecountGrowth(Model& model, PassContext& context) {
  const int64_t bytes = ConstantBytes(model);
  const auto note = FindNote(model);
  const bool is_noted = note != Metadata(model).end();
  if (!context.growth) {
    uint32_t noted = 0;
    const bool inherited = is_noted && absl::SimpleAtoi(note->value(), &noted);
    const int64_t budget = BudgetFor(bytes);
    context.growth = {.limit = bytes + (inherited ? std::min<int64_t>(noted, budget) : budget),
                      .inherited = inherited};
  }
  if (is_noted && !context.growth->inherited) Metadata(model).erase(note);
  context.growth->left = std::max<int64_t>(context.growth->limit - bytes, 0);
}

bool Afford(Model& model, PassContext& context, int64_t bytes) {
  if (bytes <= 0) return true;
  if (!context.growth) RecountGrowth(model, context);
  if (bytes <= context.growth->left) {
    context.growth->left -= bytes;
    return true;
  }
  const auto note = FindNote(model);
  onnx::StringStringEntryProto& entry = note == Metadata(model).end() ? *Metadata(model).Add() : *note;
  entry.set_key(kLeftKey);
  entry.set_value(absl::StrCat(context.growth->left));
  return false;
}

}  // namespace onnx_fuse
