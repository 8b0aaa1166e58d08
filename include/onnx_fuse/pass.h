#ifndef ONNX_FUSE_PASS_H_
#define ONNX_FUSE_PASS_H_

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "onnx_fuse/graph.h"
#include "onnx_fuse/options.h"
#include "onnx_fuse/refusal.h"

namespace onnx_fuse {

// What passes may add to a model's constants, in bytes.
struct GrowthBudget {
  int64_t limit = 0;  // For all constants together.
  int64_t left = 0;
  bool inherited = false;  // An earlier run left the model with what remained of its budget.
};

struct PassContext {
  const Options& options;
  std::vector<Refusal> refusals;
  std::optional<GrowthBudget> growth;  // Set by the first pass that needs it.

  // One line of --debug output. Where it is costly to format, test `options.debug` first.
  void Trace(std::string_view line) const;
};

// A pass changes the model through a Rewriter, which counts the changes.
struct Pass {
  std::string name;
  std::string description;
  std::function<absl::Status(Model&, PassContext&)> run;
};

// A pass that calls `rewrite` on every node, as Model::ForEachNode does.
Pass NodePass(std::string name, std::string description, std::function<void(Node&, PassContext&)> rewrite);

struct Stage {
  std::vector<Pass> passes;
  bool repeat = false;  // Until the passes change nothing more.
};
using Pipeline = std::vector<Stage>;

Pipeline DefaultPipeline();

// The totals over all runs of one pass.
struct PassRecord {
  std::string name;
  int runs = 0;
  int64_t changes = 0;
  int64_t nodes_removed = 0;  // Net: negative if the pass added nodes.
  double seconds = 0;
};

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASS_H_
