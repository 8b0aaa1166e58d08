#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "tests/io/fixture.h"

namespace onnx_fuse::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(Io, NamesTheFileAndWhatItReallyIs) {
  using std::string_literals::operator""s;
  const std::pair<std::string, std::string> cases[] = {
      {"", "empty"},
      {bytes_.substr(0, 2000), "truncated"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS"},
      {"\xef\xbb\xbf\r\n<!DOCTYPE html><html></html>", "HTML"},
      {"PK\x03\x04 archive/data.pkl", "PyTorch"},
      {"\x80\x02\x8a\x0a legacy", "PyTorch"},
      {"\x14\0\0\0ORTM\0\0\0\0"s, ".ort"},
      {"<ir_version: 8> g () => () {}", ".onnxtxt"},
      {"Entry not found", "not an ONNX model"},
      {ModelBytes("g (float[1] x) => (float[1] y) { [loop] a = Add(x, y)  y = Neg(a) }"),
       "cycle through node 'loop'"},
      {ModelBytes("g (float[1] x) => (float[1] y) { y = Neg(z) }"), "'z', which nothing defines"},
      {ModelBytes("g (float[1] x) => (float[1] y) { y = Neg(x)  y = Abs(x) }"), "'y' is defined twice"},
  };
  for (const auto& [bytes, cause] : cases) {
    EXPECT_THAT(Error(folder_.Write("bad.onnx", bytes)), AllOf(HasSubstr("bad.onnx: "), HasSubstr(cause)));
  }
  EXPECT_THAT(Error(folder_ / "missing.onnx"), HasSubstr("missing.onnx: No such file"));
  EXPECT_THAT(Error(folder_ / ""), HasSubstr("folder"));
}

TEST_F(Io, RefusesEveryTruncation) {
  for (size_t size = 0; size < bytes_.size(); size += size < 200 || size + 200 > bytes_.size() ? 1 : 97) {
    const auto result = FuseBytes(bytes_.substr(0, size));
    // The cut between the two opset imports leaves a whole model.
    EXPECT_TRUE(!result.ok() || result->model->opset() == 17) << size;
  }
}

TEST_F(Io, RefusesATensorThatContradictsItsShape) {
  for (const int64_t rows : {int64_t{31}, int64_t{-1}, int64_t{1} << 60}) {
    onnx::ModelProto proto;
    ASSERT_TRUE(proto.ParseFromString(bytes_));
    proto.mutable_graph()->mutable_initializer(0)->set_dims(0, rows);
    EXPECT_THAT(Error(folder_.Write("bad.onnx", proto.SerializeAsString())),
                AllOf(HasSubstr("tensor 'w'"), HasSubstr("shape")));
  }
}

TEST_F(Io, LimitsNesting) {
  const auto nested = [&](int depth) {
    std::string graph = "g () => (float y) { y = Neg(x) }";
    for (int i = 1; i < depth; ++i)
      graph = absl::StrCat("g () => (float y) { y = custom.Run<body = ", graph, ">() }");
    return folder_.Write("deep.onnxtxt",
                         absl::StrCat(R"(<ir_version: 8, opset_import: ["": 17, "custom": 1]>)",
                                      "g (float x) => (float z) { z = custom.Run<body = ", graph, ">() }"));
  };
  ASSERT_TRUE(Save(Load(nested(kMaxGraphDepth)), folder_ / "deep.onnx").ok());
  EXPECT_EQ(Error(folder_ / "deep.onnx"), "");
  EXPECT_THAT(Error(nested(kMaxGraphDepth + 1)), HasSubstr("nested more than 30"));
  EXPECT_THAT(Error(nested(2000)), HasSubstr("nested more than 200"));
}

TEST_F(Io, ReadsExternalDataThroughSymbolicLinks) {
  const fs::path model = WriteExternal("weights.bin", 3);
  fs::create_symlink(folder_.Write("blobs/1", "pad" + weight_), folder_ / "sub/weights.bin");
  fs::rename(model, folder_ / "blobs/2");
  fs::create_symlink("../blobs/2", model);
  EXPECT_EQ(Weight(model), weight_);
  const std::string blob = folder_.Read("blobs/2");
  ASSERT_TRUE(Save(Load(model), model).ok());
  EXPECT_EQ(folder_.Read("blobs/2"), blob);
  EXPECT_EQ(Weight(model), weight_);
}

TEST_F(Io, RefusesBadExternalData) {
  folder_.Write("secret", weight_);
  folder_.Write("sub/short", weight_.substr(1));
  EXPECT_THAT(Error(WriteExternal("../secret")), HasSubstr("outside the model's folder"));
  EXPECT_THAT(Error(WriteExternal("a/../../secret")), HasSubstr("outside the model's folder"));
  EXPECT_THAT(Error(WriteExternal((folder_ / "secret").string())), HasSubstr("absolute"));
  fs::create_symlink("../secret", folder_ / "sub/link");
  EXPECT_THAT(Error(WriteExternal("link")), HasSubstr("leads out of the model's folder"));
  EXPECT_THAT(Error(WriteExternal("gone")), AllOf(HasSubstr("'gone'"), HasSubstr("No such file")));
  EXPECT_THAT(Error(WriteExternal("short")), AllOf(HasSubstr("'short'"), HasSubstr("too short")));
  EXPECT_THAT(FuseBytes(folder_.Read("sub/in.onnx")).status().message(), HasSubstr("its own data"));
}

TEST_F(Io, TextHoldsEveryBitOfTheWeights) {
  const FuseResult result = FuseBytes(ModelBytes(R"(g () => (float[3] w, float16[3] h, int8[2] i, bool[2] b)
      <float[3] w = {0.123456789, -inf, 1e-20}, float16[3] h = {}, int8[2] i = {-3, 4}, bool[2] b = {1, 0}> {})"),
                                      {}, {})
                                .value();
  ASSERT_TRUE(Save(result, folder_ / "out.onnxtxt").ok());
  const std::string typed =
      "\xef\xbb\xbf" + absl::StrReplaceAll(folder_.Read("out.onnxtxt"), {{"\n", "\r\n"}});
  EXPECT_EQ(*Serialize(*Load(folder_.Write("typed.ONNXTXT", typed)).model), *Serialize(*result.model));
}

TEST_F(Io, AProgramSurvivesCrlfLineEnds) {
  const FuseResult result = FuseBytes(bytes_, {.fuse_all = true}).value();
  ASSERT_TRUE(Save(result, folder_ / "out.onnxtxt").ok());
  const fs::path typed =
      folder_.Write("typed.onnxtxt", absl::StrReplaceAll(folder_.Read("out.onnxtxt"), {{"\n", "\r\n"}}));
  const auto program = [](const FuseResult& of) { return of.model->graph().nodes()[0]->String("program"); };
  EXPECT_THAT(program(result), HasSubstr("\n"));
  EXPECT_EQ(program(Load(typed)), program(result));
}

TEST_F(Io, KeepsMetadataAndWhatItDoesNotUnderstand) {
  onnx::ModelProto proto;
  ASSERT_TRUE(proto.ParseFromString(ModelBytes(R"(
      <ir_version: 9, opset_import: ["": 17, "custom": 2], doc_string: "about", metadata_props: ["k": "v"]>
      g (float[b,n] x, seq(string[]) s) => (float[rows,3] y) <float[7] t> {
        [mystery] t = custom.Op<names = ["a", "b"], table = float[512] {}>(x, "", s, sparse)  y = Relu(t) })")));
  proto.mutable_graph()->mutable_node(0)->set_doc_string("why");
  onnx::SparseTensorProto& sparse = *proto.mutable_graph()->add_sparse_initializer();
  sparse.add_dims(1000);
  EmbedTensor(Tensor::Ints({7}), *sparse.mutable_indices());
  EmbedTensor(Tensor::Ints({1}), *sparse.mutable_values());
  sparse.mutable_values()->set_name("sparse");
  onnx::ModelProto saved;
  ASSERT_TRUE(saved.ParseFromString(*Serialize(*FuseBytes(proto.SerializeAsString())->model)));
  proto.mutable_graph()->mutable_node(0)->mutable_attribute(1)->mutable_t()->clear_name();
  proto.mutable_graph()->mutable_node()->RemoveLast();
  saved.mutable_graph()->mutable_node()->RemoveLast();
  EXPECT_EQ(saved.DebugString(), proto.DebugString());
}

}  // namespace
}  // namespace onnx_fuse::testing
