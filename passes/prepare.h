// The options that change what a model is, applied before any pass.
#ifndef ONNX_FUSE_PASSES_PREPARE_H_
#define ONNX_FUSE_PASSES_PREPARE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/graph.h"

namespace onnx_fuse {

// Takes the initializers off the list of inputs, so that they are constants.
void FreezeInitializers(onnx::GraphProto& graph);

// Also pins the sizes of other inputs that are known to be the same.
absl::Status PinInputShapes(Model& model, const std::map<std::string, std::vector<int64_t>>& shapes);
// Writes the sizes that have become constant into the declarations of the outputs.
void PinOutputShapes(Model& model);

// The names may also be those of intermediate values.
absl::Status SelectOutputs(Model& model, const std::vector<std::string>& names);

absl::StatusOr<std::unique_ptr<Model>> ConvertOpset(Model& model, int opset);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_PREPARE_H_
