#include "src/io/staging.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <map>
#include <ranges>
#include <set>
#include <system_error>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"
#include "absl/status/status_macros.h"

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;

struct Registry {
  std::recursive_mutex mutex;                         // Held while a file is created or moved.
  std::map<fs::path, std::vector<fs::path>> folders;  // Each with the parents that were made for it.
  std::set<fs::path> committed;
};

Registry& HiddenFolders() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

absl::Status SystemError(int code) { return {absl::ErrnoToStatusCode(code), std::strerror(code)}; }

// Has the disk write along, so that little is left for the sync at the end.
class FileWriter {
 public:
  explicit FileWriter(int fd) : fd_(fd) {}

  void operator()(std::string_view bytes) {
    while (!bytes.empty()) {
      const ssize_t written = write(fd_, bytes.data(), bytes.size());
      if (written < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category());
      if (written <= 0) continue;
      bytes.remove_prefix(written);
      end_ += written;
    }
    constexpr off_t kStride = 8 << 20;
    for (; started_ + kStride <= end_; started_ += kStride)
      sync_file_range(fd_, started_, kStride, SYNC_FILE_RANGE_WRITE);
  }

 private:
  int fd_;
  off_t started_ = 0;
  off_t end_ = 0;
};

// A parent stays if it holds anything.
void Remove(const fs::path& hidden, const std::vector<fs::path>& parents) {
  std::error_code ignored;
  fs::remove_all(hidden, ignored);
  for (const fs::path& parent : std::views::reverse(parents)) rmdir(parent.c_str());
}

// Such as /dev/stdout, which leads through /proc to whatever a process has open.
bool StandsForOpenFile(fs::path file) {
  constexpr int kMostLinks = 40;
  std::error_code not_a_link;
  for (int links = 0; links < kMostLinks && !not_a_link; ++links) {
    struct statfs system = {};
    if (statfs((file.parent_path() / ".").c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
      return true;
    file = file.parent_path() / fs::read_symlink(file, not_a_link);
  }
  return false;
}

}  // namespace

Staging::~Staging() {
  if (hidden_.empty()) return;
  const std::lock_guard lock(HiddenFolders().mutex);
  Remove(hidden_, HiddenFolders().folders.at(hidden_));
  HiddenFolders().folders.erase(hidden_);
}

absl::Status Staging::MakeFolder(const fs::path& name) {
  const std::lock_guard lock(HiddenFolders().mutex);
  std::error_code error;
  if (hidden_.empty()) {
    std::vector<fs::path> parents = MissingFolders(folder_);
    std::string pattern = (folder_ / ".onnx-fuse-XXXXXX").string();
    fs::create_directories(folder_, error);
    if (error || mkdtemp(pattern.data()) == nullptr) {
      const int cause = error ? error.value() : errno;
      Remove({}, parents);
      return SystemError(cause);
    }
    hidden_ = pattern;
    HiddenFolders().folders[hidden_] = std::move(parents);
  }
  fs::create_directories(hidden_ / name, error);
  return error ? SystemError(error.value()) : absl::OkStatus();
}

absl::Status Staging::Write(const std::string& name, const std::function<void(const Sink&)>& produce) {
  int fd = -1;
  {
    const std::lock_guard lock(HiddenFolders().mutex);
    ABSL_RETURN_IF_ERROR(MakeFolder(fs::path(name).parent_path()));
    fd = open(StagedPath(name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) return SystemError(errno);
  }
  absl::Cleanup closer = [fd] { close(fd); };
  try {
    produce(FileWriter(fd));
  } catch (const std::system_error& error) {
    return SystemError(error.code().value());
  }
  // EINVAL says that the file system has nothing to sync.
  if (fsync(fd) != 0 && errno != EINVAL) return SystemError(errno);
  std::move(closer).Cancel();
  return close(fd) == 0 ? absl::OkStatus() : SystemError(errno);
}

absl::Status Staging::MoveOut(const Move& move) {
  const fs::path target = folder_ / move.target;
  if (struct stat old = {}; stat(target.c_str(), &old) == 0)
    chmod(StagedPath(move.staged).c_str(), old.st_mode & 0777);
  if (rename(StagedPath(move.staged).c_str(), target.c_str()) != 0) return SystemError(errno);
  SyncFolder(folder_);
  return absl::OkStatus();
}

absl::Status Staging::Commit(const Move& file, const std::optional<Move>& companion) {
  const std::lock_guard lock(HiddenFolders().mutex);
  if (companion) {
    ABSL_RETURN_IF_ERROR(MoveOut(*companion));
  }
  const absl::Status status = MoveOut(file);
  if (status.ok()) NoteCommitted(folder_ / file.target);
  if (!status.ok() && companion) unlink((folder_ / companion->target).c_str());
  return status;
}

std::vector<fs::path> MissingFolders(fs::path folder) {
  std::vector<fs::path> missing;
  std::error_code ignored;
  for (; folder.has_relative_path() && !fs::exists(fs::symlink_status(folder, ignored));
       folder = folder.parent_path()) {
    missing.insert(missing.begin(), folder);
  }
  return missing;
}

// Not every file system can, and a folder may be closed to reading.
void SyncFolder(const fs::path& folder) {
  const int fd = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return;
  fsync(fd);
  close(fd);
}

absl::Status CheckReplaceable(const fs::path& file) {
  std::error_code ignored;
  const fs::file_status status = fs::status(file, ignored);
  if (file.filename().empty()) return absl::InvalidArgumentError("it is not a file name");
  if (fs::is_directory(status)) return absl::InvalidArgumentError("it is a folder");
  if ((fs::exists(status) && !fs::is_regular_file(status)) || StandsForOpenFile(file))
    return absl::InvalidArgumentError("it is not a regular file");
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& file, std::string_view bytes) {
  Staging staging(file.parent_path());
  absl::Status status = CheckReplaceable(file);
  if (status.ok()) status = staging.Write(file.filename(), [&](const Staging::Sink& sink) { sink(bytes); });
  if (status.ok()) status = staging.Commit({file.filename(), file.filename()});
  if (status.ok()) return status;
  return {status.code(), "cannot write " + file.string() + ": " + std::string(status.message())};
}

std::unique_lock<std::recursive_mutex> PutOffAbandoning() { return std::unique_lock(HiddenFolders().mutex); }

void NoteCommitted(const fs::path& output) {
  const std::lock_guard lock(HiddenFolders().mutex);
  HiddenFolders().committed.insert(output.lexically_normal());
}

bool AbandonStagedFiles(const fs::path& file) {
  HiddenFolders().mutex.lock();
  for (const auto& [hidden, parents] : HiddenFolders().folders) Remove(hidden, parents);
  return HiddenFolders().committed.contains(file.lexically_normal());
}

}  // namespace onnx_fuse
