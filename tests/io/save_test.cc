// Saving never loses a file, and never leaves a model beside another's data.

#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>
#include <functional>
#include <thread>

#include "absl/strings/substitute.h"
#include "tests/io/fixture.h"

namespace {

std::function<void()>* after_rename = nullptr;

}  // namespace

// Takes the place of the C library's, to show every state in which a killed process could leave the folder.
extern "C" int rename(const char* from, const char* to) noexcept {
  const int result = renameat(AT_FDCWD, from, AT_FDCWD, to);
  if (after_rename != nullptr) (*after_rename)();
  return result;
}

namespace onnx_fuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A model whose weight is all `letter`, which is also the name of its graph's output.
FuseResult Lettered(char letter) {
  const std::string text = absl::Substitute(
      "g (float[1024] x) => (float[1024] $0) <float[1024] w = {}> { $0 = Add(x, w) }", letter);
  onnx::ModelProto proto;
  EXPECT_TRUE(proto.ParseFromString(ModelBytes(text)));
  proto.mutable_graph()->mutable_initializer(0)->set_raw_data(std::string(4096, letter));
  return FuseBytes(proto.SerializeAsString(), {}, {}).value();
}

// The model's letter, or '!' if it has another's weight.
char LetterOf(const fs::path& path) {
  const FuseResult result = Fuse(path, {}, {}).value();
  const char letter = result.model->graph().outputs()[0]->name()[0];
  return FindValue(*result.model, "w").constant()->bytes() == std::string(4096, letter) ? letter : '!';
}

void Store(char letter, const fs::path& path) {
  ASSERT_EQ(Save(Lettered(letter), path, {.external_data = true}).status(), absl::OkStatus());
}

TEST_F(Io, OutputMayReplaceTheInputAndItsData) {
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(Save(Load(input_), input_, {.external_data = true}).ok());
  EXPECT_THAT(folder_.List(), ElementsAre("in.onnx", "in.onnx.data"));
  EXPECT_EQ(Weight(input_), weight_);
}

TEST_F(Io, KeepsTheDataOfARenamedInput) {
  const std::string data = "pad" + weight_;
  folder_.Write("sub/out.onnx.data", data);
  const FuseResult result = Load(WriteExternal("out.onnx.data", 3));
  ASSERT_TRUE(Save(result, folder_ / "sub/out.onnx").ok());
  EXPECT_FALSE(Save(result, folder_ / "sub/out.onnx.data").ok());
  EXPECT_EQ(folder_.Read("sub/out.onnx.data"), data);
  EXPECT_EQ(Weight(folder_ / "sub/out.onnx"), weight_);
}

TEST_F(Io, AFailedWriteLeavesTheOldOutput) {
  const FuseResult result = Load(input_);
  const fs::path output = folder_.Write("out.onnx", "old");
  folder_.Write("out.onnx.data", "old data");
  rlimit limit = {};
  getrlimit(RLIMIT_FSIZE, &limit);
  const rlimit small = {1000, limit.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const absl::Status full = Save(result, output, {.external_data = true}).status();
  setrlimit(RLIMIT_FSIZE, &limit);
  EXPECT_THAT(full.message(), HasSubstr("out.onnx: File too large"));
  EXPECT_FALSE(Save(result, output, {true, [](const fs::path&) { return absl::AbortedError(""); }}).ok());
  EXPECT_THAT(Save(result, result.input / "out.onnx").status().message(), HasSubstr("Not a directory"));
  EXPECT_EQ(folder_.Read("out.onnx"), "old");
  EXPECT_EQ(folder_.Read("out.onnx.data"), "old data");
  EXPECT_THAT(folder_.List(), ElementsAre("in.onnx", "out.onnx", "out.onnx.data"));
}

TEST_F(Io, KeepsTheDataOfARenamedOrCopiedModel) {
  const fs::path model = folder_ / "model.onnx";
  Store('a', model);
  fs::rename(model, folder_ / "renamed");
  ASSERT_TRUE(Save(Load(folder_ / "renamed"), model).ok());
  Store('b', model);
  Store('c', model);
  fs::copy(model, folder_ / "copy.onnx");
  Store('d', model);
  EXPECT_EQ(LetterOf(folder_ / "renamed"), 'a');
  EXPECT_EQ(LetterOf(folder_ / "copy.onnx"), 'c');
  EXPECT_EQ(LetterOf(model), 'd');
  EXPECT_THAT(folder_.List(), ElementsAre("copy.onnx", "in.onnx", "model.onnx", "model.onnx.1.data",
                                          "model.onnx.2.data", "model.onnx.data", "renamed"));
}

TEST_F(Io, KeepsAStrangersFileOfTheDataFilesName) {
  folder_.Write("out.onnx.data", "notes");
  Store('a', folder_ / "out.onnx");
  EXPECT_EQ(folder_.Read("out.onnx.data"), "notes");
  EXPECT_EQ(LetterOf(folder_ / "out.onnx"), 'a');
}

TEST_F(Io, TheOutputHasItsOwnDataAfterEveryRename) {
  const fs::path output = folder_ / "out.onnx";
  Store('a', output);
  fs::permissions(folder_ / "out.onnx.data", fs::perms::owner_read);
  std::string seen;
  std::function<void()> look = [&] { seen += LetterOf(output); };
  after_rename = &look;
  Store('b', output);
  after_rename = nullptr;
  EXPECT_THAT(seen, ::testing::MatchesRegex("a*b+"));
  EXPECT_THAT(folder_.List(), ElementsAre("in.onnx", "out.onnx", "out.onnx.data"));
  EXPECT_EQ(fs::status(folder_ / "out.onnx.data").permissions(), fs::perms::owner_read);
}

TEST_F(Io, WritersOfOneOutputTakeTurns) {
  const fs::path output = folder_ / "out.onnx";
  for (int round = 0; round < 10; ++round) {
    std::vector<std::jthread> writers;
    for (const char letter : {'a', 'b', 'c'}) writers.emplace_back(Store, letter, output);
    writers.clear();
    ASSERT_NE(LetterOf(output), '!');
    ASSERT_THAT(folder_.List(), ElementsAre("in.onnx", "out.onnx", "out.onnx.data"));
  }
}

TEST_F(Io, RefusesAnInputThatHasChanged) {
  const FuseResult truncated = Load(input_);
  fs::resize_file(input_, 10);
  EXPECT_THAT(Save(truncated, folder_ / "out.onnx").status().message(), HasSubstr("in.onnx changed during"));

  const FuseResult replaced = Load(folder_.Write("in.onnx", bytes_));
  fs::rename(folder_.Write("newer", "newer"), input_);
  EXPECT_THAT(Save(replaced, input_).status().message(), HasSubstr("changed during"));
  EXPECT_EQ(folder_.Read("in.onnx"), "newer");
  EXPECT_THAT(folder_.List(), ElementsAre("in.onnx"));
}

}  // namespace
}  // namespace onnx_fuse::testing
