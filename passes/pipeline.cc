// Every pass, in the order they run.
#include "onnx_fuse/pass.h"
#include "passes/simplify/passes.h"

namespace onnx_fuse {

Pipeline DefaultPipeline() {
  const Stage simplify = {.passes = {LiftConstants(), RemoveDeadCode()}, .repeat = true};
  return {simplify};
}

}  // namespace onnx_fuse
