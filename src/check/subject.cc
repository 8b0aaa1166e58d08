#include "src/check/subject.h"

#include <climits>
#include <exception>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "onnx/checker.h"
#include "onnx_fuse/fuse.h"
#include "src/analysis/nodes.h"
#include "src/io/wire.h"

namespace onnx_fuse::check {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<runner::Session> OpenThroughFiles(const ModelFile& file,
                                                 const runner::SessionOptions& options) {
  FuseResult copy;
  ABSL_ASSIGN_OR_RETURN(copy.model, Import(file.proto, file.tensors));
  ScratchFolder scratch;
  ABSL_ASSIGN_OR_RETURN(const fs::path folder, scratch.Make());
  ABSL_RETURN_IF_ERROR(Save(copy, folder / "model.onnx").status());
  return runner::Session::FromFile(folder / "model.onnx", options);
}

// ONNX Runtime's optimizer writes two operators of its own without their domain.
void MoveRuntimeOps(onnx::GraphProto& graph, int opset) {
  constexpr int kFirstWithLayerNormalization = 17;
  for (onnx::NodeProto& node : *graph.mutable_node()) {
    const bool is_private = node.op_type() == "SimplifiedLayerNormalization" ||
                            (node.op_type() == "LayerNormalization" && opset < kFirstWithLayerNormalization);
    if (is_private && node.domain().empty()) node.set_domain(kMicrosoftDomain);
    for (onnx::AttributeProto& attribute : *node.mutable_attribute()) {
      if (attribute.has_g()) MoveRuntimeOps(*attribute.mutable_g(), opset);
    }
  }
}

}  // namespace

absl::StatusOr<Subject> Subject::Load(const fs::path& path) {
  Subject subject;
  subject.path_ = path;
  absl::StatusOr<ModelFile> file = ReadModelFile(path);
  if (!file.ok()) return NameFile(path, absl::InvalidArgumentError(file.status().message()));
  absl::StatusOr<std::unique_ptr<Model>> model = Import(file->proto, file->tensors);
  if (!model.ok()) return NameFile(path, absl::DataLossError(model.status().message()));
  subject.file_ = *std::move(file);
  subject.model_ = *std::move(model);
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
    if (model_->opset(kMicrosoftDomain) > 0) MoveRuntimeOps(*proto.mutable_graph(), model_->opset());
    onnx::checker::check_model(proto);
    return absl::OkStatus();
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrJoin(absl::StrSplit(error.what(), '\n', absl::SkipWhitespace()), " "));
  }
}

absl::StatusOr<runner::Session> Subject::Open(const runner::SessionOptions& options,
                                              const std::vector<Edit>& edits) const {
  if (edits.empty() && !IsTextModel(path_)) {
    absl::StatusOr<runner::Session> session = runner::Session::FromFile(path_, options);
    // ONNX Runtime refuses data behind symbolic links, which is how Hugging Face's cache stores it.
    const auto is_link = [](const fs::path& data) { return fs::is_symlink(data); };
    if (session.ok() || std::ranges::none_of(file_.data_files, is_link)) return session;
  }
  ModelFile edited = file_;
  for (const Edit& edit : edits) edit(edited);
  onnx::ModelProto parts = edited.proto;
  const Encoding encoding(parts, edited.tensors);
  if (encoding.size() > INT_MAX) return OpenThroughFiles(edited, options);
  std::string bytes;
  bytes.reserve(encoding.size());
  encoding.Stream([&](std::string_view piece) { bytes += piece; });
  return runner::Session::FromBytes(bytes, options);
}

absl::StatusOr<fs::path> LibraryFor(const Subject& subject, const fs::path& library) {
  if (!subject.has_fused_nodes()) return fs::path();
  std::error_code ignored;
  if (fs::exists(library, ignored)) return fs::absolute(library);
  return absl::FailedPreconditionError(
      absl::StrCat(subject.path().string(), " has fused nodes, but the ops library was not found"));
}

std::vector<runner::Input> ToRunnerInputs(const inputs::Feed& feed) {
  std::vector<runner::Input> views;
  for (const auto& [name, tensor] : feed) {
    views.push_back(
        {name, {static_cast<int32_t>(tensor.type()), tensor.dims(), tensor.bytes(), tensor.strings()}});
  }
  return views;
}

absl::StatusOr<Outputs> Run(runner::Session& session, const inputs::Feed& feed) {
  ABSL_ASSIGN_OR_RETURN(auto values, session.RunFlattened(ToRunnerInputs(feed)));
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

absl::StatusOr<fs::path> ScratchFolder::Make() {
  std::error_code error;
  staging_ = std::make_unique<Staging>(fs::temp_directory_path(error));
  const absl::Status status =
      error ? absl::NotFoundError(error.message()) : staging_->Write("scratch", [](const Staging::Sink&) {});
  if (!status.ok()) return NameFile("the temporary folder", status);
  return staging_->StagedPath("scratch").parent_path();
}

}  // namespace onnx_fuse::check
