#ifndef ONNX_FUSE_TESTS_IO_FIXTURE_H_
#define ONNX_FUSE_TESTS_IO_FIXTURE_H_

#include "gmock/gmock.h"
#include "src/io/load.h"
#include "tests/support/folder.h"
#include "tests/support/models.h"

namespace onnx_fuse::testing {

namespace fs = std::filesystem;

// A folder with a model, in.onnx, that has one weight.
class Io : public ::testing::Test {
 protected:
  static FuseResult Load(const fs::path& path) { return Fuse(path, {}, {}).value(); }
  static std::string Error(const fs::path& path) { return std::string(Fuse(path).status().message()); }
  static std::string Weight(const fs::path& path) {
    return std::string(FindValue(*Load(path).model, "w").constant()->bytes());
  }

  fs::path WriteExternal(std::string_view location, int64_t offset = 0) {
    onnx::ModelProto proto;
    EXPECT_TRUE(proto.ParseFromString(bytes_));
    proto.mutable_graph()->mutable_initializer(0)->clear_raw_data();
    SetExternalData(*proto.mutable_graph()->mutable_initializer(0), location, offset, 4096);
    return folder_.Write("sub/in.onnx", proto.SerializeAsString());
  }

  Folder folder_;
  std::string bytes_ =
      ModelBytes("g (float[b,32] x) => (float[b,32] y) <float[32,32] w = {}> { y = MatMul(x, w) }");
  fs::path input_ = folder_.Write("in.onnx", bytes_);
  std::string weight_ = Weight(input_);
};

}  // namespace onnx_fuse::testing

#endif  // ONNX_FUSE_TESTS_IO_FIXTURE_H_
