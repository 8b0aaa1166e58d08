#include "src/io/data_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "src/io/load.h"
#include "src/io/mapped_file.h"

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;

bool HaveSameBytes(const fs::path& a, const fs::path& b) {
  const auto mapped = [](const MappedFile& file) {
    return Tensor::Mapped(ElementType::kUint8, {std::ssize(file.bytes)}, file.bytes, file.mapping);
  };
  const absl::StatusOr<MappedFile> first = MapFile(a);
  const absl::StatusOr<MappedFile> second = MapFile(b);
  if (!first.ok() || !second.ok() || first->bytes.size() != second->bytes.size()) return false;
  // In pieces, so that neither file stays in memory.
  constexpr size_t kPiece = 4 << 20;
  for (size_t at = 0; at < first->bytes.size(); at += kPiece) {
    const Tensor x = mapped({first->bytes.substr(at, kPiece), first->mapping});
    const Tensor y = mapped({second->bytes.substr(at, kPiece), second->mapping});
    if (x.bytes() != y.bytes()) return false;
    x.Evict();
    y.Evict();
  }
  return true;
}

// The names that an output's data may take, and who has a claim to each.
class DataNames {
 public:
  DataNames(const fs::path& output, const std::vector<fs::path>& spared)
      : output_(output), named_(NamedDataFiles(output)), spared_(spared) {}

  fs::path Path(int number) const {
    return (output_.parent_path() / DataFileName(output_.filename(), number)).lexically_normal();
  }

  // A missing file that the old model names is not free: that model would read the new weights.
  bool IsFree(int number) const {
    std::error_code ignored;
    return !named_.contains(Path(number)) && !fs::exists(fs::symlink_status(Path(number), ignored));
  }

  // Whether it belongs to the model that is being replaced, and to no copy of it in the folder.
  bool IsOwned(int number) const {
    std::error_code ignored;
    const fs::path path = Path(number);
    const auto is_it = [&](const fs::path& other) {
      return other == path || fs::equivalent(other, path, ignored);
    };
    if (!named_.contains(path) || fs::is_directory(path, ignored) || std::ranges::any_of(spared_, is_it))
      return false;
    return std::ranges::none_of(fs::directory_iterator(output_.parent_path() / ".", ignored),
                                [&](const auto& entry) {
                                  return entry.path().filename() != output_.filename() &&
                                         std::ranges::any_of(NamedDataFiles(entry.path()), is_it);
                                });
  }

 private:
  const fs::path& output_;
  std::set<fs::path> named_;
  const std::vector<fs::path>& spared_;
};

}  // namespace

std::string DataFileName(const std::string& model, int number) {
  return number == 0 ? model + ".data" : absl::StrCat(model, ".", number, ".data");
}

FolderLock::FolderLock(const fs::path& folder)
    : fd_(open((folder / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)) {
  while (flock(fd_, LOCK_EX) != 0 && errno == EINTR) {
  }
}

FolderLock::~FolderLock() { close(fd_); }

absl::Status CommitWithData(Staging& staging, const fs::path& output, const std::vector<fs::path>& spared,
                            const ModelStager& stage_model) {
  const std::string name = output.filename();
  const std::string staged_data = DataFileName(name, 0);
  const DataNames names(output, spared);
  const auto commit = [&](int number, const std::optional<std::string>& data) -> absl::Status {
    const std::string target = DataFileName(name, number);
    ABSL_ASSIGN_OR_RETURN(const std::string model, stage_model(target));
    return staging.Commit({model, name}, data ? std::optional(Staging::Move{*data, target}) : std::nullopt);
  };
  int wanted = 0;
  for (;; ++wanted) {
    if (names.IsFree(wanted)) return commit(wanted, staged_data);
    if (!fs::is_symlink(names.Path(wanted)) &&
        HaveSameBytes(names.Path(wanted), staging.StagedPath(staged_data)))
      return commit(wanted, std::nullopt);
    if (names.IsOwned(wanted)) break;
  }
  // The old model needs its data up to the commit, so the new one starts with another name.
  int interim = 0;
  while (!names.IsFree(interim)) ++interim;
  const auto uninterrupted = PutOffAbandoning();
  std::error_code ignored;
  if (const fs::file_status old = fs::status(names.Path(wanted), ignored); fs::exists(old))
    fs::permissions(staging.StagedPath(staged_data), old.permissions(), ignored);
  ABSL_RETURN_IF_ERROR(commit(interim, staged_data));
  // The model is in place. With a second link to its data, it gets the old name back just as safely.
  const bool renamed = link(names.Path(interim).c_str(), staging.StagedPath(staged_data).c_str()) == 0 &&
                       commit(wanted, staged_data).ok();
  fs::remove(names.Path(renamed ? interim : wanted), ignored);
  return absl::OkStatus();
}

absl::Status RenameDataFile(const fs::path& model, const std::string& from, const std::string& to) {
  ABSL_ASSIGN_OR_RETURN(const MappedFile file, MapFile(model));
  onnx::ModelProto proto;
  if (!proto.ParseFromString(file.bytes)) return absl::DataLossError("it cannot be read back");
  SetDataFile(proto, to);
  const fs::path folder = model.parent_path();
  if (rename((folder / from).c_str(), (folder / to).c_str()) != 0) return absl::ErrnoToStatus(errno, to);
  return WriteFile(model, proto.SerializeAsString());
}

void SetDataFile(onnx::ModelProto& proto, const std::string& data) {
  ForEachTensor(proto, [&](onnx::TensorProto& tensor) {
    for (onnx::StringStringEntryProto& entry : *tensor.mutable_external_data()) {
      if (entry.key() == "location") entry.set_value(data);
    }
  });
}

}  // namespace onnx_fuse
