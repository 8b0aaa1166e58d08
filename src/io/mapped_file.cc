#include "src/io/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "absl/cleanup/cleanup.h"

namespace onnx_fuse {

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
  if (size == 0) return MappedFile();
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fd, 0);
  if (start == MAP_FAILED) return error();
  return MappedFile{{static_cast<const char*>(start), size},
                    std::shared_ptr<void>(start, [size](void* address) { munmap(address, size); })};
}

}  // namespace onnx_fuse
