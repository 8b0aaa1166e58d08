#ifndef ONNX_FUSE_PASSES_MANAGER_H_
#define ONNX_FUSE_PASSES_MANAGER_H_

#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/pass.h"

namespace onnx_fuse {

// Fails if the options name a pass that the pipeline does not have.
absl::Status CheckPassNames(const Pipeline& pipeline, const Options& options);

// Runs the passes that the options select. Returns one record for each that ran.
absl::StatusOr<std::vector<PassRecord>> RunPipeline(const Pipeline& pipeline, Model& model,
                                                    PassContext& context);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_PASSES_MANAGER_H_
