#include "onnx_fuse/rewriter.h"
#include "passes/simplify/passes.h"

namespace onnx_fuse {

Pass RemoveDeadCode() {
  return {"dead-code", "Remove nodes and weights that no output needs", [](Model& model, PassContext&) {
            model.ForEachNode(Rewriter::RemoveIfUnused);
            for (Graph* graph : model.graphs()) Rewriter::DropUnusedInitializers(*graph);
            return absl::OkStatus();
          }};
}

}  // namespace onnx_fuse
