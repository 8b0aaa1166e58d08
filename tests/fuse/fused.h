#ifndef ONNX_FUSE_TESTS_FUSE_FUSED_H_
#define ONNX_FUSE_TESTS_FUSE_FUSED_H_

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "onnx_fuse/ops_library.h"
#include "src/program/program.h"
#include "tests/support/models.h"

namespace onnx_fuse::testing {

// Also expects the original's results with the library.
inline FuseResult Fused(std::string_view text, Trial trial = {}) {
  trial.ops_library = OpsLibrary().value();
  return OptimizeRepeatably(text, trial);
}

inline FuseResult AllFused(std::string_view text, Trial trial = {}) {
  trial.options.fuse_all = true;
  return Fused(text, std::move(trial));
}

inline program::Program ProgramOf(const Node& node) {
  return program::Parse(node.String(program::kProgramAttribute, ""));
}

inline int64_t WeightBytes(const FuseResult& result) {
  int64_t bytes = 0;
  for (const Graph* graph : result.model->graphs()) {
    for (const Value* value : graph->initializers()) bytes += value->constant()->byte_size();
  }
  return bytes;
}

// The main graph's nodes: a fused one by its kind, any other with the reason why it is not.
// "<layer norm> Conv:unsupported-op"
inline std::string Outline(const FuseResult& result) {
  return absl::StrJoin(result.model->graph().nodes(), " ", [&](std::string* out, const Node* node) {
    absl::StrAppend(out,
                    node->domain() == kFusedDomain ? "<" + Kind(ProgramOf(*node)) + ">" : node->op_type());
    for (const Refusal& refusal : result.refusals) {
      if (refusal.node == node->name()) absl::StrAppend(out, ":", refusal.reason);
    }
  });
}

}  // namespace onnx_fuse::testing

#endif  // ONNX_FUSE_TESTS_FUSE_FUSED_H_
