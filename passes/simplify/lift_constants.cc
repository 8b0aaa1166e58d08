#include "onnx_fuse/rewriter.h"
#include "passes/simplify/passes.h"

namespace onnx_fuse {

Pass LiftConstants() {
  return NodePass("lift-constants", "Turn Constant nodes into initializers", [](Node& node, PassContext&) {
    if (!node.Is("Constant") || node.output() == nullptr || node.output()->constant() == nullptr) return;
    Rewriter::ReplaceWithConstant(node.output(), *node.output()->constant());
  });
}

}  // namespace onnx_fuse
