#include "src/io/staging.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <mutex>
#include <set>
#include <system_error>

#include "absl/base/no_destructor.h"
#include "absl/cleanup/cleanup.h"

namespace onnx_fuse {
namespace {

namespace fs = std::filesystem;

struct Registry {
  std::mutex mutex;  // Held while a file is created or moved.
  std::set<fs::path> folders;
  bool committed = false;
};

Registry& HiddenFolders() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

absl::Status SystemError(int code) { return {absl::ErrnoToStatusCode(code), std::strerror(code)}; }

void WriteAll(int fd, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(fd, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw std::system_error(errno, std::generic_category());
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace

Staging::~Staging() {
  if (hidden_.empty()) return;
  const std::lock_guard lock(HiddenFolders().mutex);
  std::error_code ignored;
  fs::remove_all(hidden_, ignored);
  HiddenFolders().folders.erase(hidden_);
}

absl::Status Staging::Write(const std::string& name, const std::function<void(const Sink&)>& produce) {
  struct stat old = {};
  const bool replaces = stat((folder_ / name).c_str(), &old) == 0;
  if (replaces && !S_ISREG(old.st_mode)) {
    return absl::InvalidArgumentError(S_ISDIR(old.st_mode) ? "it is a folder" : "it is not a regular file");
  }
  int fd = -1;
  {
    const std::lock_guard lock(HiddenFolders().mutex);
    if (hidden_.empty()) {
      std::string pattern = (folder_ / ".onnx-fuse-XXXXXX").string();
      if (mkdtemp(pattern.data()) == nullptr) return SystemError(errno);
      hidden_ = pattern;
      HiddenFolders().folders.insert(hidden_);
    }
    fd = open(StagedPath(name).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0) return SystemError(errno);
  }
  absl::Cleanup closer = [fd] { close(fd); };
  if (replaces) fchmod(fd, old.st_mode & 0777);
  try {
    produce([fd](std::string_view bytes) { WriteAll(fd, bytes); });
  } catch (const std::system_error& error) {
    return SystemError(error.code().value());
  }
  std::move(closer).Cancel();
  if (close(fd) != 0) return SystemError(errno);
  names_.push_back(name);
  return absl::OkStatus();
}

absl::Status Staging::Commit() {
  const std::lock_guard lock(HiddenFolders().mutex);
  // Each file but the last is set aside first, so that it can be put back if a later one fails.
  const auto set_aside = [&](size_t i) { return hidden_ / (".old" + std::to_string(i)); };
  for (size_t i = 0; i < names_.size(); ++i) {
    const fs::path target = folder_ / names_[i];
    if (i + 1 < names_.size()) rename(target.c_str(), set_aside(i).c_str());
    if (rename(StagedPath(names_[i]).c_str(), target.c_str()) == 0) continue;
    const int error = errno;
    for (size_t j = 0; j <= i; ++j) rename(set_aside(j).c_str(), (folder_ / names_[j]).c_str());
    return SystemError(error);
  }
  HiddenFolders().committed = true;
  return absl::OkStatus();
}

absl::Status WriteFile(const fs::path& file, std::string_view bytes) {
  Staging staging(file.parent_path());
  absl::Status status = staging.Write(file.filename(), [&](const Staging::Sink& sink) { sink(bytes); });
  if (status.ok()) status = staging.Commit();
  if (status.ok()) return status;
  return {status.code(), "cannot write " + file.string() + ": " + std::string(status.message())};
}

bool AbandonStagedFiles() {
  HiddenFolders().mutex.lock();
  std::error_code ignored;
  for (const fs::path& folder : HiddenFolders().folders) fs::remove_all(folder, ignored);
  return HiddenFolders().committed;
}

}  // namespace onnx_fuse
