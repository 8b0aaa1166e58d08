#include "src/runner/session.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "onnx/defs/parser.h"

namespace onnx_fuse::runner {
namespace {

using ::onnx::TensorProto;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Session Load(const std::string& graph) {
  onnx::ModelProto model;
  const std::string text = "<ir_version: 10, opset_import: [\"\" : 21]>" + graph;
  EXPECT_TRUE(onnx::OnnxParser::Parse(model, text.c_str()).IsOK());
  return Session::FromBytes(model.SerializeAsString()).value();
}

TEST(Session, RunsOnBorrowedBytes) {
  const Tensor x{TensorProto::UINT8, {3}, "\1\2\3"};
  const Input inputs[] = {{"x", x.View()}};
  EXPECT_THAT(Load("g (uint8[N] x) => (uint8[N] y) { y = Add(x, x) }").Run(inputs).value(),
              ElementsAre(Tensor{TensorProto::UINT8, {3}, "\2\4\6"}));
}

TEST(Session, KeepsStringsEmptyTensorsAndPackedTypes) {
  const Tensor text{TensorProto::STRING, {2}, "", {std::string("a\0b", 3), ""}};
  const Tensor empty{TensorProto::FLOAT, {0, 2}};
  const Tensor packed{TensorProto::INT4, {3}, "\x21\x03"};
  const Input inputs[] = {{"a", text.View()}, {"b", empty.View()}, {"c", packed.View()}};
  Session session =
      Load(R"(g (string[2] a, float[N, 2] b, int4[3] c) => (string[2] x, float[N, 2] y, int4[3] z) {
    x = Identity(a)
    y = Relu(b)
    z = Transpose(c)
  })");
  EXPECT_THAT(session.Run(inputs).value(), ElementsAre(text, empty, packed));
}

TEST(Session, FlattensSequences) {
  const Tensor x{TensorProto::UINT8, {1}, "\7"};
  const Input inputs[] = {{"x", x.View()}};
  Session session = Load("g (uint8[1] x) => (seq(uint8[1]) y) { y = SequenceConstruct(x, x) }");
  EXPECT_THAT(session.RunFlattened(inputs).value(), ElementsAre(ElementsAre(x, x)));
  EXPECT_THAT(session.Run(inputs).status().message(), HasSubstr("'y' is not a tensor"));
}

TEST(Session, ReturnsFailuresAsStatuses) {
  EXPECT_FALSE(Session::FromBytes("not a model").ok());
  EXPECT_THAT(Session::FromFile("missing.onnx").status().message(), HasSubstr("missing.onnx"));
  const Tensor too_short{TensorProto::FLOAT, {4}, "abc"};
  const Input inputs[] = {{"x", too_short.View()}};
  EXPECT_FALSE(Load("g (float[4] x) => (float[4] y) { y = Relu(x) }").Run(inputs).ok());
}

}  // namespace
}  // namespace onnx_fuse::runner
