#include "src/io/load.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "src/io/links.h"
#include "src/io/mapped_file.h"
#include "src/io/required_library.h"
#include "src/io/text.h"
#include "src/io/wire.h"

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;

// What people have in place of a model, told by its first bytes. Empty if it is none of them.
std::string_view MistakenFile(std::string_view bytes) {
  const std::string_view text = absl::StripLeadingAsciiWhitespace(WithoutBom(bytes.substr(0, 256)));
  if (bytes.empty()) return "the file is empty";
  if (text.starts_with("version https://git-lfs")) {
    return "it is a Git LFS pointer; fetch the real file with 'git lfs pull'";
  }
  for (const std::string_view start : {"<!doctype", "<html", "<head", "<?xml"}) {
    if (absl::StartsWithIgnoreCase(text, start))
      return "it is an HTML or XML page; download the raw file instead";
  }
  if (bytes.starts_with("PK\x03\x04"))
    return "it is a zip archive, such as a PyTorch checkpoint; export it to ONNX";
  if (bytes.starts_with("\x80\x02\x8a")) return "it is a PyTorch checkpoint; export it to ONNX";
  if (bytes.starts_with("\x1f\x8b")) return "it is compressed with gzip; unpack it first";
  if (bytes.starts_with("GGUF")) return "it is a GGUF file, not an ONNX model";
  if (bytes.starts_with("\xff\xfe") || bytes.starts_with("\xfe\xff"))
    return "it is UTF-16 text; save it as UTF-8";
  if (bytes.size() < 10) return "";
  if (bytes.substr(4, 4) == "ORTM")
    return "it is in ONNX Runtime's .ort format; use the .onnx file it was made from";
  if (bytes.substr(4, 4) == "TFL3") return "it is a TensorFlow Lite model; convert it to ONNX";
  if (bytes.substr(6, 4) == std::string_view("\0\0{\"", 4))
    return "it is a safetensors file, which holds no graph";
  return "";
}

absl::Status ExplainParseError(std::string_view bytes, const absl::Status& status) {
  if (absl::IsResourceExhausted(status)) {
    return absl::InvalidArgumentError(
        absl::StrCat("subgraphs are nested more than ", kMaxGraphDepth, " deep"));
  }
  // Serializers write ir_version first.
  if (bytes.starts_with('\x08')) {
    return absl::InvalidArgumentError(
        absl::IsOutOfRange(status)
            ? absl::StrCat("the file is truncated: it ends after ", bytes.size(), " bytes")
            : "the file is corrupt: it does not parse as an ONNX model");
  }
  if (bytes.substr(0, 256).find("ir_version") != std::string_view::npos) {
    return absl::InvalidArgumentError(
        "it is text, not a binary ONNX model; ONNX's text format is read from .onnxtxt files");
  }
  return absl::InvalidArgumentError("it is not an ONNX model");
}

// A link may also lead to where the model's own link leads.
bool BelongsToModel(const fs::path& data, const fs::path& model) {
  std::error_code ignored;
  return BelongsToFolder(data, fs::absolute(model, ignored).parent_path()) ||
         LiesIn(data, fs::canonical(model, ignored).parent_path());
}

class Reader {
 public:
  // Without a path, external data is refused.
  explicit Reader(fs::path path = {}) : path_(std::move(path)) {}

  absl::StatusOr<ModelFile> Read(const MappedFile& source, bool is_text) && {
    if (const std::string_view mistake = MistakenFile(source.bytes); !mistake.empty()) {
      return absl::InvalidArgumentError(mistake);
    }
    file_.bytes = std::ssize(source.bytes);
    if (!path_.empty()) file_.stamps.push_back(source.stamp);
    std::vector<std::pair<onnx::TensorProto*, std::string_view>> embedded;
    if (is_text) {
      ABSL_RETURN_IF_ERROR(ParseText(source.bytes, file_.proto));
    } else {
      const absl::Status status =
          ParseModel(source.bytes, file_.proto,
                     [&](auto& tensor, std::string_view data) { embedded.emplace_back(&tensor, data); });
      if (!status.ok()) return ExplainParseError(source.bytes, status);
    }
    ABSL_RETURN_IF_ERROR(CheckHeader());
    file_.requires_library = RestoreBody(file_.proto);
    absl::Status status;
    ForEachTensor(file_.proto, [&](onnx::TensorProto& tensor) {
      if (status.ok() && tensor.data_location() == onnx::TensorProto::EXTERNAL) status = ParkExternal(tensor);
    });
    ABSL_RETURN_IF_ERROR(status);
    for (const auto& [tensor, data] : embedded) ABSL_RETURN_IF_ERROR(Park(*tensor, {data, source.mapping}));
    return std::move(file_);
  }

 private:
  absl::Status CheckHeader() const {
    if (!file_.proto.has_graph())
      return absl::InvalidArgumentError("it holds no graph: it is truncated, or not an ONNX model");
    if (file_.proto.ir_version() <= 0)
      return absl::InvalidArgumentError("it has no IR version: it is not an ONNX model");
    if (file_.proto.opset_import().empty())
      return absl::InvalidArgumentError("it imports no opset: it is truncated, or older than IR version 3");
    return absl::OkStatus();
  }

  absl::Status Park(onnx::TensorProto& proto, const MappedFile& data) {
    ABSL_RETURN_IF_ERROR(CheckRawSize(proto, std::ssize(data.bytes)));
    const auto type = static_cast<ElementType>(proto.data_type());
    std::vector<int64_t> dims(proto.dims().begin(), proto.dims().end());
    file_.tensors.Park(data.mapping ? Tensor::Mapped(type, std::move(dims), data.bytes, data.mapping)
                                    : Tensor::FromBytes(type, std::move(dims), std::string(data.bytes)),
                       proto);
    return absl::OkStatus();
  }

  absl::Status ParkExternal(onnx::TensorProto& proto) {
    std::map<std::string_view, std::string_view> entries;
    for (const auto& entry : proto.external_data()) entries[entry.key()] = entry.value();
    const std::string location(entries["location"]);
    const auto error = [&](std::string_view problem) {
      return absl::InvalidArgumentError(
          absl::StrCat("the external data '", location, "' of tensor '", proto.name(), "': ", problem));
    };
    const absl::StatusOr<MappedFile> file = DataFile(location);
    if (!file.ok()) return error(file.status().message());
    ABSL_ASSIGN_OR_RETURN(uint64_t length, RawSize(proto));
    uint64_t offset = 0;
    if ((entries.contains("offset") && !absl::SimpleAtoi(entries["offset"], &offset)) ||
        (entries.contains("length") && !absl::SimpleAtoi(entries["length"], &length))) {
      return error("its offset or length is not a number");
    }
    if (offset > file->bytes.size() || length > file->bytes.size() - offset) {
      if (file->bytes.starts_with("version https://git-lfs")) return error(MistakenFile(file->bytes));
      return error(absl::StrCat("the file is too short: it has ", file->bytes.size(),
                                " bytes, and the tensor takes ", length, " from offset ", offset));
    }
    return Park(proto, {file->bytes.substr(offset, length), file->mapping});
  }

  absl::StatusOr<MappedFile> DataFile(const std::string& location) {
    if (path_.empty()) return absl::InvalidArgumentError("a model given as bytes must hold its own data");
    const fs::path relative = fs::path(location).lexically_normal();
    if (location.empty() || location.find('\0') != std::string::npos)
      return absl::InvalidArgumentError("it is not a file name");
    if (relative.is_absolute()) return absl::InvalidArgumentError("an absolute location is refused");
    if (*relative.begin() == "..")
      return absl::InvalidArgumentError("a location outside the model's folder is refused");
    if (const auto it = data_.find(relative); it != data_.end()) return it->second;
    const fs::path path = path_.parent_path() / relative;
    ABSL_ASSIGN_OR_RETURN(MappedFile file, MapFile(path));
    if (!BelongsToModel(path, path_)) {
      return absl::InvalidArgumentError("a symbolic link that leads out of the model's folder is refused");
    }
    file_.data_files.push_back(path);
    file_.stamps.push_back(file.stamp);
    file_.bytes += std::ssize(file.bytes);
    return data_[relative] = std::move(file);
  }

  fs::path path_;
  std::map<fs::path, MappedFile> data_;
  ModelFile file_;
};

}  // namespace

bool IsTextModel(const fs::path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".onnxtxt");
}

absl::Status NameFile(const fs::path& path, const absl::Status& status) {
  return {status.code(), absl::StrCat(path.string(), ": ", status.message())};
}

absl::StatusOr<ModelFile> ReadModelFile(const fs::path& path) {
  ABSL_ASSIGN_OR_RETURN(const MappedFile file, MapFile(path));
  absl::StatusOr<ModelFile> model = Reader(path).Read(file, IsTextModel(path));
  // The data that was opened after it may belong to the model that has taken its place.
  if (HasChanged(file.stamp)) return absl::AbortedError("it changed while it was read");
  return model;
}

std::set<fs::path> NamedDataFiles(const fs::path& model) {
  const absl::StatusOr<MappedFile> file = MapFile(model);
  onnx::ModelProto proto;
  if (!file.ok() || !(IsTextModel(model) ? ParseText(file->bytes, proto)
                                         : ParseModel(file->bytes, proto, [](auto&, std::string_view) {}))
                         .ok()) {
    return {};
  }
  std::set<fs::path> files;
  ForEachTensor(proto, [&](const onnx::TensorProto& tensor) {
    for (const auto& entry : tensor.external_data()) {
      if (entry.key() == "location") files.insert((model.parent_path() / entry.value()).lexically_normal());
    }
  });
  return files;
}

absl::StatusOr<ModelFile> ReadModelBytes(std::string_view bytes) { return Reader().Read({bytes}, false); }
absl::StatusOr<ModelFile> ReadModelText(std::string_view text) { return Reader().Read({text}, true); }

absl::StatusOr<std::unique_ptr<Model>> LoadModel(const fs::path& path) {
  const absl::StatusOr<ModelFile> file = ReadModelFile(path);
  absl::StatusOr<std::unique_ptr<Model>> model =
      file.ok() ? Import(file->proto, file->tensors) : file.status();
  if (!model.ok()) return NameFile(path, model.status());
  return model;
}

}  // namespace onnx_fuse
