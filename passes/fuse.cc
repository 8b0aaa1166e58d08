#include "onnx_fuse/fuse.h"

#include <exception>
#include <utility>

#include "absl/status/status_macros.h"
#include "passes/manager.h"
#include "src/io/load.h"

namespace onnx_fuse {
namespace {

// Older opsets broadcast differently, and no current runtime has all their operators.
constexpr int kOldestOpset = 7;

absl::StatusOr<FuseResult> Optimize(const std::function<absl::StatusOr<ModelFile>()>& read,
                                    const Options& options, const Pipeline& pipeline) try {
  if (options.progress) options.progress("load");
  FuseResult result;
  {
    ABSL_ASSIGN_OR_RETURN(ModelFile file, read());
    ABSL_ASSIGN_OR_RETURN(result.original, Import(file.proto, file.tensors));
    ABSL_ASSIGN_OR_RETURN(result.model, Import(file.proto, file.tensors));
    result.input_data = std::move(file.data_files);
    result.input_bytes = file.bytes;
  }
  if (result.model->opset() < kOldestOpset) return result;
  PassContext context{options};
  ABSL_ASSIGN_OR_RETURN(result.passes, RunPipeline(pipeline, *result.model, context));
  result.refusals = std::move(context.refusals);
  return result;
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

}  // namespace

absl::StatusOr<FuseResult> Fuse(const std::filesystem::path& input, const Options& options,
                                const Pipeline& pipeline) {
  ABSL_RETURN_IF_ERROR(CheckPassNames(pipeline, options));
  absl::StatusOr<FuseResult> result = Optimize([&] { return ReadModelFile(input); }, options, pipeline);
  if (!result.ok()) return NameFile(input, result.status());
  result->input = input;
  return result;
}

absl::StatusOr<FuseResult> FuseBytes(std::string_view bytes, const Options& options,
                                     const Pipeline& pipeline) {
  ABSL_RETURN_IF_ERROR(CheckPassNames(pipeline, options));
  return Optimize([&] { return ReadModelBytes(bytes); }, options, pipeline);
}

}  // namespace onnx_fuse
