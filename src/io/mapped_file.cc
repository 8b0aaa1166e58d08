#include "src/io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"

namespace onnx_fuse {
namespace {

FileStamp Stamp(const std::filesystem::path& path, const struct stat& info) {
  return {path, info.st_ino, info.st_size, info.st_mtim.tv_sec * 1'000'000'000 + info.st_mtim.tv_nsec};
}

FileStamp StampNow(const std::filesystem::path& path) {
  struct stat info = {};
  return stat(path.c_str(), &info) == 0 ? Stamp(path, info) : FileStamp();
}

}  // namespace

absl::StatusOr<MappedFile> MapFile(const std::filesystem::path& path) {
  const auto error = [] { return absl::Status(absl::ErrnoToStatusCode(errno), std::strerror(errno)); };
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (fd < 0) return error();
  const absl::Cleanup closer = [fd] { close(fd); };
  struct stat info = {};
  if (fstat(fd, &info) != 0) return error();
  if (S_ISDIR(info.st_mode)) return absl::InvalidArgumentError("it is a folder, not a file");
  if (!S_ISREG(info.st_mode)) return absl::InvalidArgumentError("it is not a regular file");
  const auto size = static_cast<size_t>(info.st_size);
  if (size == 0) return MappedFile{.stamp = Stamp(path, info)};
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (start == MAP_FAILED) return error();
  return MappedFile{{static_cast<const char*>(start), size},
                    std::shared_ptr<void>(start, [size](void* address) { munmap(address, size); }),
                    Stamp(path, info)};
}

bool HasChanged(const FileStamp& stamp) { return StampNow(stamp.path) != stamp; }

absl::Status CheckNotRewritten(std::span<const FileStamp> stamps) {
  for (const FileStamp& stamp : stamps) {
    if (const FileStamp now = StampNow(stamp.path); now.inode == stamp.inode && now != stamp)
      return absl::AbortedError(stamp.path.string() + " changed during the run");
  }
  return absl::OkStatus();
}

}  // namespace onnx_fuse
