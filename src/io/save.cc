#include <algorithm>
#include <climits>
#include <exception>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "onnx_fuse/fuse.h"
#include "src/io/data_files.h"
#include "src/io/load.h"
#include "src/io/mapped_file.h"
#include "src/io/required_library.h"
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
  onnx::ModelProto proto = ExportForFile(model, table);
  return {proto, table};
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

absl::Status WriteEncoding(const Encoding& encoding, const std::string& name, Staging& staging) {
  if (encoding.size() > kMaxMessageBytes)
    return absl::OutOfRangeError("the graph alone is larger than 2 GiB");
  return staging.Write(name, [&](const Staging::Sink& sink) { encoding.Stream(sink); });
}

// The files of one model, in the hidden folder beside its place.
class StagedModel {
 public:
  StagedModel(const FuseResult& result, fs::path output)
      : result_(result),
        output_(std::move(output)),
        name_(output_.filename()),
        staging_(output_.parent_path()) {}

  fs::path path() const { return staging_.StagedPath(name_); }

  // Returns the size of the files.
  absl::StatusOr<int64_t> Write(bool external) {
    if (IsTextModel(output_)) {
      ABSL_ASSIGN_OR_RETURN(const std::string text, PrintText(*result_.model));
      ABSL_RETURN_IF_ERROR(staging_.Write(name_, [&](const Staging::Sink& sink) { sink(text); }));
      return std::ssize(text);
    }
    std::optional<Encoding> encoding;
    if (!external) encoding = Encode(*result_.model);
    int64_t data_bytes = 0;
    if (external || encoding->size() > kMaxMessageBytes) {
      TensorTable table;
      onnx::ModelProto proto = ExportForFile(*result_.model, table);
      if (!table.empty()) {
        ABSL_RETURN_IF_ERROR(staging_.Write(DataFileName(name_, 0), [&](const Staging::Sink& sink) {
          data_bytes = MoveDataOut(proto, table, DataFileName(name_, 0), sink);
        }));
        external_ = proto;
      }
      encoding.emplace(proto, table);
    }
    ABSL_RETURN_IF_ERROR(WriteEncoding(*encoding, name_, staging_));
    return encoding->size() + data_bytes;
  }

  absl::Status Commit() {
    const FolderLock lock(output_.parent_path());
    if (ReplacesInput() && !result_.input_stamps.empty() && HasChanged(result_.input_stamps.front()))
      return absl::AbortedError("it changed during the run");
    if (!external_) return staging_.Commit({name_, name_});
    std::vector<fs::path> spared = ReplacesInput() ? std::vector<fs::path>() : result_.input_data;
    if (!ReplacesInput()) spared.push_back(result_.input);
    return CommitWithData(staging_, output_, spared,
                          [this](const std::string& data) { return Restage(data); });
  }

 private:
  bool ReplacesInput() const {
    const auto entry = [](const fs::path& path) {
      return fs::weakly_canonical(fs::absolute(path).parent_path()) / path.filename();
    };
    return !result_.input.empty() && entry(result_.input) == entry(output_);
  }

  // The staged name of the model as it is with its weights in the file `data`.
  absl::StatusOr<std::string> Restage(const std::string& data) {
    if (data == DataFileName(name_, 0)) return name_;
    onnx::ModelProto proto = *external_;
    SetDataFile(proto, data);
    std::string name = absl::StrCat(name_, ".", ++restaged_);
    ABSL_RETURN_IF_ERROR(WriteEncoding({proto, {}}, name, staging_));
    return name;
  }

  const FuseResult& result_;
  fs::path output_;
  std::string name_;
  Staging staging_;
  std::optional<onnx::ModelProto> external_;  // The model, if its weights are in a data file.
  int restaged_ = 0;
};

}  // namespace

absl::StatusOr<int64_t> Save(const FuseResult& result, const fs::path& output, const SaveOptions& options) {
  const auto named = [&](const absl::Status& status) {
    return absl::Status(status.code(),
                        absl::StrCat("cannot write ", output.string(), ": ", status.message()));
  };
  try {
    ABSL_RETURN_IF_ERROR(named(CheckReplaceable(output)));
    std::error_code ignored;
    const auto is_output = [&](const fs::path& data) { return fs::equivalent(data, output, ignored); };
    if (std::ranges::any_of(result.input_data, is_output))
      return named(absl::InvalidArgumentError("it holds the weights of the input"));
    StagedModel staged(result, output);
    absl::StatusOr<int64_t> bytes = staged.Write(options.external_data || !result.input_data.empty());
    // First, since it may be why the write failed.
    ABSL_RETURN_IF_ERROR(named(CheckNotRewritten(result.input_stamps)));
    ABSL_RETURN_IF_ERROR(named(bytes.status()));
    if (options.check) {
      ABSL_RETURN_IF_ERROR(options.check(staged.path()));
    }
    if (options.before_commit) {
      ABSL_RETURN_IF_ERROR(options.before_commit(*bytes));
    }
    ABSL_RETURN_IF_ERROR(named(staged.Commit()));
    return bytes;
  } catch (const std::exception& error) {
    return named(absl::InternalError(error.what()));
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
