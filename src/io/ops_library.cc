#include "onnx_fuse/ops_library.h"

#include <dlfcn.h>
#include <link.h>

#include "src/io/installation.h"

namespace onnx_fuse {

std::filesystem::path InstallationRoot() {
  static const char kMarker = 0;
  Dl_info info;
  link_map* module = nullptr;
  dladdr1(&kMarker, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP);
  // The loader has no name for the main program.
  const char* self = module != nullptr && module->l_name[0] != '\0' ? module->l_name : "/proc/self/exe";
  std::error_code error;
  return std::filesystem::canonical(self, error).parent_path().parent_path();
}

absl::StatusOr<std::filesystem::path> OpsLibrary() {
  std::error_code error;
  std::filesystem::path path = InstallationRoot() / "lib/libonnx_fuse_ops.so";
  if (!std::filesystem::exists(path, error))
    return absl::NotFoundError("the ops library is missing: " + path.string());
  return path;
}

}  // namespace onnx_fuse
