#include "src/io/staged_folder.h"

#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/status/status_macros.h"
#include "src/io/data_files.h"
#include "src/io/links.h"
#include "src/io/load.h"
#include "src/io/mapped_file.h"

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;
using Paths = ModelFolder::Paths;

constexpr char kNew[] = "new";
constexpr char kOld[] = "old";

absl::Status CannotWrite(const fs::path& path, std::string_view cause) {
  return absl::FailedPreconditionError("cannot write " + path.string() + ": " + std::string(cause));
}

absl::Status CannotWrite(const fs::path& path, const absl::Status& status) {
  return status.ok() ? status : CannotWrite(path, status.message());
}

bool Exists(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }

// Renames that are taken back unless all of them succeed.
class Renames {
 public:
  Renames() = default;
  Renames(const Renames&) = delete;
  Renames& operator=(const Renames&) = delete;
  ~Renames() {
    std::error_code ignored;
    for (const auto& [from, to] : std::views::reverse(done_)) fs::rename(to, from, ignored);
  }

  void Do(const fs::path& from, const fs::path& to) {
    fs::rename(from, to);
    done_.emplace_back(from, to);
  }

  void Keep() {
    Paths folders;
    for (const auto& [from, to] : std::exchange(done_, {})) folders.insert(to.parent_path());
    std::ranges::for_each(folders, SyncFolder);
  }

 private:
  std::vector<std::pair<fs::path, fs::path>> done_;
};

// What has to move from `staged` to `output`: files, and whole folders that the output lacks.
std::vector<fs::path> Arrivals(const fs::path& staged, const fs::path& output) {
  std::vector<fs::path> names;
  for (fs::recursive_directory_iterator it(staged), end; it != end; ++it) {
    const fs::path name = it->path().lexically_relative(staged);
    if (!it->is_symlink() && it->is_directory() && fs::is_directory(fs::symlink_status(output / name)))
      continue;
    names.push_back(name);
    it.disable_recursion_pending();
  }
  return names;
}

}  // namespace

StagedFolder::StagedFolder(const ModelFolder& input, const fs::path& output)
    : input_(input),
      output_(output),
      is_in_place_(LiesIn(input.root, output) && LiesIn(output, input.root)),
      // Inside an output that exists, since that may be a mount point.
      staging_(fs::is_directory(output) ? output : output.parent_path()) {}

fs::path StagedFolder::PathOf(const fs::path& name) const { return staging_.StagedPath(kNew) / name; }

absl::Status StagedFolder::CopyTheRest() {
  if (Exists(output_) && !fs::is_directory(output_)) return CannotWrite(output_, "it is not a folder");
  ABSL_RETURN_IF_ERROR(CannotWrite(output_, staging_.MakeFolder(kNew)));
  if (is_in_place_) return absl::OkStatus();
  for (const fs::path& name : input_.folders)
    ABSL_RETURN_IF_ERROR(CannotWrite(output_ / name, staging_.MakeFolder(kNew / name)));
  for (const fs::path& name : input_.files) ABSL_RETURN_IF_ERROR(Copy(name));
  for (const fs::path& name : input_.links) ABSL_RETURN_IF_ERROR(Link(name));
  return absl::OkStatus();
}

absl::Status StagedFolder::Copy(const fs::path& name) {
  const fs::path source = input_.root / name;
  const absl::StatusOr<MappedFile> file = MapFile(source);
  ABSL_RETURN_IF_ERROR(NameFile(source, file.status()));
  const Tensor bytes =
      Tensor::Mapped(ElementType::kUint8, {std::ssize(file->bytes)}, file->bytes, file->mapping);
  ABSL_RETURN_IF_ERROR(CannotWrite(
      output_ / name, staging_.Write(kNew / name, [&](const Staging::Sink& sink) { bytes.Stream(sink); })));
  std::error_code ignored;  // Not every file system has permissions.
  fs::permissions(PathOf(name), fs::status(source).permissions() & fs::perms::all, ignored);
  return CheckNotRewritten({&file->stamp, 1});
}

absl::Status StagedFolder::Link(const fs::path& name) const {
  fs::path target = fs::canonical(input_.root / name);
  if (LiesIn(target, input_.root)) target = fs::relative(target, (input_.root / name).parent_path());
  const auto uninterrupted = PutOffAbandoning();
  std::error_code error;
  fs::create_symlink(target, PathOf(name), error);
  return error ? CannotWrite(output_ / name, error.message()) : absl::OkStatus();
}

// Optimum and Transformers.js fetch MODEL_data from a hub by that name, without looking into the model.
absl::Status StagedFolder::KeepDataName(const fs::path& model) const {
  const Paths before = input_.DataOf({model});
  const Paths after = NamedDataFiles(PathOf(model));
  if (before.size() != 1 || after.size() != 1 || IsTextModel(model)) return absl::OkStatus();
  const fs::path& wanted = *before.begin();
  const fs::path written = model.parent_path() / after.begin()->filename();
  const bool is_taken = input_.files.contains(wanted) || Exists(PathOf(wanted));
  if (wanted.parent_path() != model.parent_path() || is_taken || input_.files.contains(written))
    return absl::OkStatus();
  const auto uninterrupted = PutOffAbandoning();
  return CannotWrite(output_ / model, RenameDataFile(PathOf(model), written.filename(), wanted.filename()));
}

absl::Status StagedFolder::Commit() try {
  for (const fs::path& model : input_.models) ABSL_RETURN_IF_ERROR(KeepDataName(model));
  if (Exists(output_)) return Merge();
  return CannotWrite(output_, staging_.Commit({kNew, output_.filename()}));
} catch (const fs::filesystem_error& error) {
  return CannotWrite(output_, error.code().message());
}

bool StagedFolder::MustKeep(const fs::path& name) const {
  if (is_in_place_) return input_.files.contains(name);
  return LiesIn(input_.root, output_) && LiesIn((output_ / name).parent_path(), input_.root);
}

absl::Status StagedFolder::Merge() {
  const FolderLock lock(output_);
  std::vector<fs::path> arrivals = Arrivals(staging_.StagedPath(kNew), output_);
  const ModelFolder old = ReadModelsOnly(output_);
  Paths replaced;
  Paths staying;
  for (const fs::path& model : old.models)
    (std::ranges::count(arrivals, model) > 0 ? replaced : staying).insert(model);
  const Paths still_read = old.DataOf(staying);

  std::vector<fs::path> departures;
  for (const fs::path& name : arrivals) {
    const fs::path target = output_ / name;
    if (!Exists(target)) continue;
    if (fs::is_directory(fs::symlink_status(target))) return CannotWrite(target, "it is a folder");
    if (still_read.contains(name)) return CannotWrite(target, "it holds the weights of another model");
    if (MustKeep(name)) return CannotWrite(target, "it is a file of the input");
    departures.push_back(name);
  }
  for (const fs::path& name : old.DataOf(replaced)) {
    const fs::path data = output_ / name;
    const bool is_ours = LiesIn(data.parent_path(), output_) && fs::is_regular_file(data) && !MustKeep(name);
    if (is_ours && !still_read.contains(name) && std::ranges::count(departures, name) == 0)
      departures.push_back(name);
  }

  // Models leave first and arrive last, so that after a crash none is found with the data of another.
  std::ranges::stable_partition(departures, HasModelName);
  std::ranges::stable_partition(arrivals, std::not_fn(HasModelName));
  const auto uninterrupted = PutOffAbandoning();
  Renames renames;
  for (const fs::path& name : departures) {
    ABSL_RETURN_IF_ERROR(CannotWrite(output_, staging_.MakeFolder(kOld / name.parent_path())));
    renames.Do(output_ / name, staging_.StagedPath(kOld) / name);
  }
  for (const fs::path& name : arrivals) renames.Do(PathOf(name), output_ / name);
  renames.Keep();
  NoteCommitted(output_);
  return absl::OkStatus();
}

}  // namespace onnx_fuse
