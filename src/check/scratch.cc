#include "src/check/scratch.h"

#include <cerrno>
#include <climits>
#include <fstream>

#include "absl/status/status_macros.h"
#include "src/io/wire.h"

namespace onnx_fuse::check {
namespace {

namespace fs = std::filesystem;

constexpr char kTemporaryFolder[] = "the temporary folder";
constexpr char kWeightsFile[] = "weights";
// ONNX Runtime's shape inference cannot read an external tensor, and one this large is no shape.
constexpr int64_t kFewestSharedBytes = 1 << 16;
constexpr int64_t kPageSize = 4096;

const Tensor* SharedWeight(const ModelFile& file, const onnx::TensorProto& proto) {
  const Tensor* tensor = file.tensors.Find(proto);
  const bool is_shared = tensor != nullptr && tensor->byte_size() >= kFewestSharedBytes &&
                         tensor->type() != ElementType::kString && !tensor->is_lazy();
  return is_shared ? tensor : nullptr;
}

std::pair<const char*, size_t> Identity(const Tensor& tensor) {
  return {tensor.bytes().data(), tensor.bytes().size()};
}

absl::Status Close(std::ofstream& stream) {
  stream.close();
  return stream ? absl::OkStatus() : NameFile(kTemporaryFolder, absl::ErrnoToStatus(errno, "cannot write"));
}

}  // namespace

absl::StatusOr<fs::path> ScratchFolder::Make() {
  std::error_code error;
  staging_ = std::make_unique<Staging>(fs::temp_directory_path(error));
  const absl::Status status =
      error ? absl::NotFoundError(error.message()) : staging_->Write("scratch", [](const Staging::Sink&) {});
  if (!status.ok()) return NameFile(kTemporaryFolder, status);
  return staging_->StagedPath("scratch").parent_path();
}

absl::Status Variants::WriteWeights(const ModelFile& model) {
  ABSL_ASSIGN_OR_RETURN(const fs::path folder, scratch_.Make());
  std::ofstream stream(folder / kWeightsFile, std::ios::binary);
  int64_t offset = 0;
  for (const onnx::TensorProto& proto : model.proto.graph().initializer()) {
    const Tensor* weight = SharedWeight(model, proto);
    if (weight == nullptr) continue;
    offsets_[Identity(*weight)] = offset;
    stream.seekp(offset);
    weight->Stream([&](std::string_view piece) { stream << piece; });
    offset += (weight->byte_size() + kPageSize - 1) / kPageSize * kPageSize;
  }
  ABSL_RETURN_IF_ERROR(Close(stream));
  folder_ = folder;
  return absl::OkStatus();
}

absl::StatusOr<fs::path> Variants::Write(const ModelFile& model, ModelFile& variant) {
  if (folder_.empty()) {
    ABSL_RETURN_IF_ERROR(WriteWeights(model));
  }
  for (onnx::TensorProto& proto : *variant.proto.mutable_graph()->mutable_initializer()) {
    const Tensor* weight = SharedWeight(variant, proto);
    const auto found = weight == nullptr ? offsets_.end() : offsets_.find(Identity(*weight));
    if (found != offsets_.end()) SetExternalData(proto, kWeightsFile, found->second, weight->byte_size());
  }
  const Encoding encoding(variant.proto, variant.tensors);
  if (encoding.size() > INT_MAX)
    return absl::ResourceExhaustedError("it holds over 2 GiB outside the main graph's initializers");
  fs::path path = folder_ / "model.onnx";
  std::ofstream stream(path, std::ios::binary);
  encoding.Stream([&](std::string_view piece) { stream << piece; });
  ABSL_RETURN_IF_ERROR(Close(stream));
  return path;
}

}  // namespace onnx_fuse::check
