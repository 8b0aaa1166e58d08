#ifndef ONNX_FUSE_TESTS_SUPPORT_FOLDER_H_
#define ONNX_FUSE_TESTS_SUPPORT_FOLDER_H_

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <stdexcept>
#include <string>
#include <string_view>

namespace onnx_fuse::testing {

// A new temporary folder, deleted with this object.
class Folder {
 public:
  Folder() : path_(std::filesystem::temp_directory_path() / "onnx-fuse-test-XXXXXX") {
    if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
  }
  Folder(const Folder&) = delete;
  ~Folder() { std::filesystem::remove_all(path_); }

  std::filesystem::path operator/(std::string_view name) const { return std::filesystem::path(path_) / name; }

  std::filesystem::path Write(std::string_view name, std::string_view bytes) const {
    std::filesystem::create_directories((*this / name).parent_path());
    std::ofstream(*this / name, std::ios::binary) << bytes;
    return *this / name;
  }

  std::string Read(std::string_view name) const {
    std::ifstream file(*this / name, std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  std::set<std::string> List() const {
    std::set<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(path_))
      names.insert(entry.path().filename());
    return names;
  }

 private:
  std::string path_;
};

}  // namespace onnx_fuse::testing

#endif  // ONNX_FUSE_TESTS_SUPPORT_FOLDER_H_
