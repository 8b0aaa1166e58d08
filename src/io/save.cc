#include <algorithm>
#include <climits>
#include <exception>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx_fuse/fuse.h"
#include "src/io/load.h"
#include "src/io/staging.h"
#include "src/io/text.h"
#include "src/io/wire.h"

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMaxMessageBytes = INT_MAX;
constexpr int64_t kDataAlignment = 4096;

Encoding Encode(const Model& model) {
  TensorTable table;
  onnx::ModelProto proto = Export(model, table);
  return {proto, table};
}

// OUTPUT.data, unless the input lives on and keeps its own weights there.
std::string DataFileName(const FuseResult& result, const fs::path& output) {
  std::error_code ignored;
  const auto entry = [&](const fs::path& path) {
    return fs::weakly_canonical(fs::absolute(path).parent_path(), ignored) / path.filename();
  };
  const bool replaces_input = !result.input.empty() && entry(result.input) == entry(output);
  const auto is_taken = [&](const fs::path& path) {
    const auto is_same = [&](const fs::path& other) { return fs::equivalent(path, other, ignored); };
    return !replaces_input && (is_same(result.input) || std::ranges::any_of(result.input_data, is_same));
  };
  fs::path path = output.string() + ".data";
  for (int i = 1; is_taken(path); ++i) path = absl::StrCat(output.string(), ".", i, ".data");
  return path.filename().string();
}

// Streams the parked tensors and points them at their places. Returns the size of the data.
int64_t MoveDataOut(onnx::ModelProto& proto, const TensorTable& table, const std::string& name,
                    const Tensor::Sink& sink) {
  int64_t offset = 0;
  ForEachTensor(proto, [&](onnx::TensorProto& parked) {
    const Tensor* tensor = table.Find(parked);
    if (tensor == nullptr) return;
    const int64_t padding = -offset & (kDataAlignment - 1);
    sink(std::string(padding, '\0'));
    tensor->Stream(sink);
    SetExternalData(parked, name, offset + padding, tensor->byte_size());
    offset += padding + tensor->byte_size();
  });
  return offset;
}

absl::StatusOr<int64_t> WriteFiles(const FuseResult& result, const fs::path& output, bool external,
                                   Staging& staging) {
  const std::string name = output.filename().string();
  if (name.empty()) return absl::InvalidArgumentError("it is not a file name");
  if (IsTextModel(output)) {
    ABSL_ASSIGN_OR_RETURN(const std::string text, PrintText(*result.model));
    ABSL_RETURN_IF_ERROR(staging.Write(name, [&](const Staging::Sink& sink) { sink(text); }));
    return std::ssize(text);
  }
  std::optional<Encoding> encoding;
  if (!external) encoding = Encode(*result.model);
  int64_t data_bytes = 0;
  if (external || encoding->size() > kMaxMessageBytes) {
    TensorTable table;
    onnx::ModelProto proto = Export(*result.model, table);
    const std::string data_name = DataFileName(result, output);
    if (!table.empty()) {
      ABSL_RETURN_IF_ERROR(staging.Write(data_name, [&](const Staging::Sink& sink) {
        data_bytes = MoveDataOut(proto, table, data_name, sink);
      }));
    }
    encoding.emplace(proto, table);
  }
  if (encoding->size() > kMaxMessageBytes)
    return absl::OutOfRangeError("the graph alone is larger than 2 GiB");
  ABSL_RETURN_IF_ERROR(staging.Write(name, [&](const Staging::Sink& sink) { encoding->Stream(sink); }));
  return encoding->size() + data_bytes;
}

}  // namespace

absl::StatusOr<int64_t> Save(const FuseResult& result, const fs::path& output, const SaveOptions& options) {
  const auto failure = [&](const absl::Status& status) {
    return absl::Status(status.code(),
                        absl::StrCat("cannot write ", output.string(), ": ", status.message()));
  };
  try {
    std::error_code ignored;
    const auto is_output = [&](const fs::path& data) { return fs::equivalent(data, output, ignored); };
    if (std::ranges::any_of(result.input_data, is_output)) {
      return failure(absl::InvalidArgumentError("it holds the weights of the input"));
    }
    Staging staging(output.parent_path());
    absl::StatusOr<int64_t> bytes =
        WriteFiles(result, output, options.external_data || !result.input_data.empty(), staging);
    if (!bytes.ok()) return failure(bytes.status());
    if (options.check) {
      ABSL_RETURN_IF_ERROR(options.check(staging.StagedPath(output.filename().string())));
    }
    if (const absl::Status status = staging.Commit(); !status.ok()) return failure(status);
    return bytes;
  } catch (const std::exception& error) {
    return failure(absl::InternalError(error.what()));
  }
}

absl::StatusOr<std::string> Serialize(const Model& model) {
  try {
    const Encoding encoding = Encode(model);
    if (encoding.size() > kMaxMessageBytes) {
      return absl::OutOfRangeError("the model is larger than 2 GiB, so it must be saved to a file");
    }
    std::string bytes;
    bytes.reserve(encoding.size());
    encoding.Stream([&](std::string_view piece) { bytes += piece; });
    return bytes;
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

int64_t SerializedSize(const Model& model) { return Encode(model).size(); }

}  // namespace onnx_fuse
