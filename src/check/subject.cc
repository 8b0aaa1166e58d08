#include "src/check/subject.h"

#include <exception>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "onnx/checker.h"
#include "passes/simplify/functions.h"
#include "src/analysis/nodes.h"
#include "src/inputs/containers.h"

namespace onnx_fuse::check {
namespace {

namespace fs = std::filesystem;

constexpr char kRuntimeDomain[] = "onnxruntime.private";

// ONNX Runtime's optimizer writes two operators of its own without their domain.
// Returns whether there are any.
bool MoveRuntimeOps(google::protobuf::RepeatedPtrField<onnx::NodeProto>& nodes, int opset) {
  constexpr int kFirstWithLayerNormalization = 17;
  bool moved = false;
  for (onnx::NodeProto& node : nodes) {
    const bool is_private = node.op_type() == "SimplifiedLayerNormalization" ||
                            (node.op_type() == "LayerNormalization" && opset < kFirstWithLayerNormalization);
    if (is_private && node.domain().empty()) {
      node.set_domain(kRuntimeDomain);
      moved = true;
    }
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) moved |= MoveRuntimeOps(*attribute.mutable_g()->mutable_node(), opset);
    }
  }
  return moved;
}

void ImportRuntimeDomain(auto& model_or_function) {
  onnx::OperatorSetIdProto& opset = *model_or_function.add_opset_import();
  opset.set_domain(kRuntimeDomain);
  opset.set_version(1);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> ImportExpanded(const ModelFile& file) try {
  ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Model> model, Import(file.proto, file.tensors));
  // Any other function that a runtime may have a kernel for stays a call, as it does when the model runs.
  const auto& functions = model->header().functions();
  const bool is_fused = std::ranges::count(functions, kFusedDomain, &onnx::FunctionProto::domain) > 0;
  ABSL_RETURN_IF_ERROR(InlineLocalFunctions(*model, /*keep_kernels=*/!is_fused));
  return model;
} catch (const std::exception& error) {
  return absl::InvalidArgumentError(error.what());
}

absl::StatusOr<Subject> Subject::Load(const fs::path& path, const runner::Runtime& runtime) {
  absl::StatusOr<ModelFile> file = ReadModelFile(path);
  if (!file.ok()) return NameFile(path, absl::InvalidArgumentError(file.status().message()));
  return Make(path, *std::move(file), runtime);
}

absl::StatusOr<Subject> Subject::Edited(const Edit& edit) const {
  ModelFile file;
  file.proto = Export(*model_, file.tensors);
  ABSL_RETURN_IF_ERROR(edit(file));
  ABSL_ASSIGN_OR_RETURN(Subject edited, Make(path_, std::move(file), runtime_));
  edited.is_edited_ = true;
  return edited;
}

absl::StatusOr<Subject> Subject::Make(const fs::path& path, ModelFile file, const runner::Runtime& runtime) {
  Subject subject;
  subject.runtime_ = runtime;
  subject.path_ = path;
  absl::StatusOr<std::unique_ptr<Model>> model = Import(file.proto, file.tensors);
  if (!model.ok()) return NameFile(path, absl::DataLossError(model.status().message()));
  subject.file_ = std::move(file);
  subject.expanded_ = subject.model_ = *std::move(model);
  if (!subject.file_.proto.functions().empty()) {
    // If a function is broken, ONNX Runtime will say how.
    if (auto expanded = ImportExpanded(subject.file_); expanded.ok())
      subject.expanded_ = *std::move(expanded);
  }
  subject.traits_ = std::make_unique<ModelTraits>(*subject.expanded_, *subject.model_);
  return subject;
}

bool Subject::has_fused_nodes() const {
  bool found = false;
  model_->ForEachNode([&](const Node& node) { found |= analysis::IsFused(node); });
  return found;
}

absl::Status Subject::Validate() const {
  try {
    onnx::ModelProto proto = file_.proto;
    if (model_->opset(kMicrosoftDomain) > 0) {
      ImportRuntimeDomain(proto);
      MoveRuntimeOps(*proto.mutable_graph()->mutable_node(), model_->opset());
      for (onnx::FunctionProto& function : *proto.mutable_functions()) {
        if (MoveRuntimeOps(*function.mutable_node(), model_->opset())) ImportRuntimeDomain(function);
      }
    }
    onnx::checker::check_model(proto);
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrJoin(absl::StrSplit(error.what(), '\n', absl::SkipWhitespace()), " "));
  }
}

absl::StatusOr<runner::RemoteSession> Subject::Open(const runner::SessionOptions& options,
                                                    const std::vector<Edit>& edits) const {
  const bool lacks_library = file_.requires_library && options.ops_library.empty();
  if (edits.empty() && !is_edited_ && !IsTextModel(path_) && !lacks_library) {
    absl::StatusOr<runner::RemoteSession> session = runtime_.Open(path_, options);
    // ONNX Runtime refuses data behind symbolic links, which is how Hugging Face's cache stores it.
    const auto is_link = [](const fs::path& data) { return fs::is_symlink(data); };
    if (session.ok() || std::ranges::none_of(file_.data_files, is_link)) return session;
  }
  ModelFile edited = file_;
  for (const Edit& edit : edits) ABSL_RETURN_IF_ERROR(edit(edited));
  ABSL_ASSIGN_OR_RETURN(const fs::path path, variants_.Write(file_, edited));
  return runtime_.Open(path, options);
}

absl::StatusOr<fs::path> LibraryFor(const Subject& subject, const fs::path& library) {
  if (!subject.has_fused_nodes()) return fs::path();
  std::error_code ignored;
  if (fs::exists(library, ignored)) return fs::absolute(library);
  return absl::FailedPreconditionError(
      absl::StrCat(subject.path().string(), " has fused nodes, but the ops library was not found"));
}

std::vector<runner::Input> ArgumentsFor(const Model& model, const inputs::Feed& feed,
                                        const std::vector<std::string>& further_inputs) {
  using Kind = inputs::Contents::Kind;
  std::vector<runner::Input> arguments;
  const auto add = [&](const std::string& name, const Tensor& tensor, Kind kind) {
    arguments.push_back(
        {name,
         {static_cast<int32_t>(tensor.type()), tensor.dims(), tensor.bytes(), tensor.strings()},
         kind == Kind::kSequence ? runner::Container::kSequence
         : kind == Kind::kMap    ? runner::Container::kMap
                                 : runner::Container::kNone});
  };
  for (const Value* input : model.graph().inputs()) {
    for (const std::string& part : inputs::PartsIn(feed, *input))
      add(input->name(), feed.at(part), inputs::ContentsOf(*input).kind);
  }
  for (const std::string& name : further_inputs) add(name, feed.at(name), Kind::kTensor);
  return arguments;
}

absl::StatusOr<Outputs> Run(runner::RemoteSession& session, const std::vector<runner::Input>& arguments) {
  ABSL_ASSIGN_OR_RETURN(auto values, session.RunFlattened(arguments));
  Outputs outputs;
  for (size_t i = 0; i < values.size(); ++i) {
    std::vector<Tensor> tensors;
    for (runner::Tensor& tensor : values[i]) {
      const auto type = static_cast<ElementType>(tensor.type);
      tensors.push_back(type == ElementType::kString
                            ? Tensor::FromStrings(tensor.shape, std::move(tensor.strings))
                            : Tensor::FromBytes(type, tensor.shape, std::move(tensor.bytes)));
    }
    outputs[session.output_names()[i]] = std::move(tensors);
  }
  return outputs;
}

}  // namespace onnx_fuse::check
