#include "onnx_fuse/fuse.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx_fuse/rewriter.h"
#include "passes/expand/passes.h"
#include "passes/fuse/spared.h"
#include "passes/loads.h"
#include "passes/manager.h"
#include "passes/prepare.h"
#include "src/io/load.h"
#include "src/io/mapped_file.h"
#include "src/io/required_library.h"
#include "src/ir/infer.h"

namespace onnx_fuse {
namespace {

// Cast knows bfloat16 from opset 13, and reductions take axes from the end from 11.
int OldestOpsetFor(const Options& options) {
  if ((options.precision == Precision::kBfloat16 && options.target == Target::kFused) ||
      options.precision == Precision::kInt4)
    return 13;
  return options.precision == Precision::kInt8 ? 11 : 0;
}

absl::Status Prepare(std::unique_ptr<Model>& model, const Options& options) {
  if (options.require_library && options.target == Target::kStandard)
    return absl::InvalidArgumentError("--target standard writes no node that could require the library");
  if (!options.input_shapes.empty()) {
    ABSL_RETURN_IF_ERROR(PinInputShapes(*model, options.input_shapes));
  }
  if (!options.outputs.empty()) {
    ABSL_RETURN_IF_ERROR(SelectOutputs(*model, options.outputs));
  }
  int opset = options.opset != 0 ? options.opset : model->opset();
  if (const int oldest = OldestOpsetFor(options); opset != 0 && opset < oldest) {
    if (options.opset != 0)
      return absl::InvalidArgumentError(absl::StrCat("this --precision needs opset ", oldest, " or newer"));
    opset = oldest;
  }
  if (options.opset == 0 && opset != 0 && options.target == Target::kStandard && HasBodilessNodes(*model))
    opset = std::max(opset, kOldestOpsetToExpand);
  ABSL_RETURN_IF_ERROR(fuse::CheckKeptNodes(*model, options));
  if (opset != model->opset()) {
    ABSL_ASSIGN_OR_RETURN(model, ConvertOpset(*model, opset));
  }
  return absl::OkStatus();
}

// Without an import, standard nodes mean what the runtime's newest opset says.
bool IsOptimizable(const Model& model) {
  if (model.opset() != 0) return model.opset() >= kOldestOpset;
  bool has_standard_nodes = false;
  model.ForEachNode([&](const Node& node) { has_standard_nodes |= node.domain().empty(); });
  return !has_standard_nodes;
}

absl::Status Transform(FuseResult& result, const Options& options, const Pipeline& pipeline) {
  ABSL_RETURN_IF_ERROR(Prepare(result.model, options));
  if (!IsOptimizable(*result.model)) return absl::OkStatus();
  PassContext context{options};
  ABSL_ASSIGN_OR_RETURN(result.passes, RunPipeline(pipeline, *result.model, context));
  if (!options.input_shapes.empty()) PinOutputShapes(*result.model);
  result.refusals = std::move(context.refusals);
  if (options.require_library || options.target == Target::kStandard)
    SetRequiresLibrary(*result.model, options.require_library);
  return absl::OkStatus();
}

void ForgetShapes(const Model& model) {
  model.ForEachNode([](const Node& node) {
    for (Value* value : node.outputs()) {
      if (value != nullptr && !value->is_output())
        Rewriter::SetType(*value, {.element = value->element_type(), .container = value->type().container});
    }
  });
}

// A runtime infers shapes as it loads a model, also in branches that never run and with some faulty rules.
// The more is static, the more it can object to. So the second try tells it no more than the original did.
absl::Status RetreatIfItDoesNotLoad(const runner::Runtime& runtime, FuseResult& result, const ModelFile& file,
                                    Options options, const Pipeline& pipeline) {
  // Its optimizer takes a branch as soon as the pinned sizes decide on it.
  const bool also_optimized = !options.input_shapes.empty() && result.model->graphs().size() > 1;
  const absl::Status refusal = CheckStillLoads(runtime, file, *result.model, also_optimized);
  if (refusal.ok()) return absl::OkStatus();
  const std::string problem = absl::StrCat("ONNX Runtime would not load the result: ", refusal.message());
  options.skip.insert(options.skip.end(),
                      {"fold-constants", "control-flow", "sequences", "shapes", "layouts", "round-trips"});
  ABSL_ASSIGN_OR_RETURN(result.model, Import(file.proto, file.tensors));
  ABSL_RETURN_IF_ERROR(Transform(result, options, pipeline));
  ForgetShapes(*result.model);
  if (!CheckStillLoads(runtime, file, *result.model, also_optimized).ok())
    return absl::FailedPreconditionError(problem);
  if (options.log) options.log("onnx-fuse: left the model's shapes as they were, since otherwise " + problem);
  return absl::OkStatus();
}

// Loading a very large graph takes ONNX Runtime far longer than optimizing it takes us.
bool IsWorthLoading(const Model& original, const Options& options) {
  constexpr int64_t kMostNodes = 10'000;
  return original.CountNodes() <= kMostNodes || options.opset != 0 || !options.input_shapes.empty();
}

absl::StatusOr<FuseResult> Optimize(const std::function<absl::StatusOr<ModelFile>()>& read,
                                    const Options& options, const Pipeline& pipeline) try {
  if (options.progress) options.progress("load");
  FuseResult result;
  ABSL_ASSIGN_OR_RETURN(std::optional<ModelFile> file, read());
  ABSL_ASSIGN_OR_RETURN(result.original, Import(file->proto, file->tensors));
  if (options.freeze_initializers) FreezeInitializers(*file->proto.mutable_graph());
  ABSL_ASSIGN_OR_RETURN(result.model, Import(file->proto, file->tensors));
  result.input_data = std::move(file->data_files);
  result.input_bytes = file->bytes;
  result.input_stamps = std::move(file->stamps);
  if (pipeline.empty() || !IsWorthLoading(*result.original, options)) {
    file.reset();
    ABSL_RETURN_IF_ERROR(Transform(result, options, pipeline));
    return result;
  }
  // It warms up while the passes run. The bundled one keeps a result from depending on the environment.
  ABSL_ASSIGN_OR_RETURN(const runner::Runtime runtime, runner::Runtime::Start({.library = "bundled"}));
  ABSL_RETURN_IF_ERROR(Transform(result, options, pipeline));
  if (options.progress) options.progress("try loading");
  ABSL_RETURN_IF_ERROR(RetreatIfItDoesNotLoad(runtime, result, *file, options, pipeline));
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
  ABSL_RETURN_IF_ERROR(CheckNotRewritten(result->input_stamps));
  result->input = input;
  return result;
}

absl::StatusOr<FuseResult> FuseBytes(std::string_view bytes, const Options& options,
                                     const Pipeline& pipeline) {
  ABSL_RETURN_IF_ERROR(CheckPassNames(pipeline, options));
  return Optimize([&] { return ReadModelBytes(bytes); }, options, pipeline);
}

}  // namespace onnx_fuse
