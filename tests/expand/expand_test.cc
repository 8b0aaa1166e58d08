// The random graphs of tests/runtimes cover the rebuilding of each op. These are the cases that they lack.

#include "gmock/gmock.h"
#include "src/ir/proto.h"
#include "tests/support/models.h"

namespace onnx_fuse::testing {
namespace {

using ::testing::HasSubstr;

const Options kStandard = {.target = Target::kStandard, .verify = true};

std::string Expanded(std::string_view text, int opset = 17) {
  const FuseResult result = OptimizeRepeatably(text, {.options = kStandard, .opset = opset});
  result.model->ForEachNode([](const Node& node) { EXPECT_EQ(node.domain(), "") << node.op_type(); });
  EXPECT_EQ(result.model->opset(kMicrosoftDomain), 0);
  return Ops(result);
}

// The ops of a model that was fused, lost its bodies and got them back.
std::string Rebuilt(std::string_view text, int opset) {
  const std::string original = ModelBytes(text, opset);
  onnx::ModelProto fused;
  EXPECT_TRUE(
      fused.ParseFromString(Serialize(*FuseBytes(original, {.fuse_all = true}).value().model).value()));
  EXPECT_GT(fused.functions_size(), 0);
  fused.clear_functions();
  const FuseResult result = FuseBytes(fused.SerializeAsString(), kStandard).value();
  ExpectSameOutputs(original, *result.model);
  EXPECT_EQ(result.model->opset(kFusedDomain), 0);
  return Ops(result);
}

TEST(Expand, RebuildsTheOpsThatWereFused) {
  constexpr char kLayer[] = R"(
    g (float[N, T, 24] x) => (float[N, T, 20] y) <float[24] scale = {}, float[24] bias = {}, float[24, 20] w = {}> {
      n = LayerNormalization(x, scale, bias)
      p = MatMul(n, w)
      a = Gelu(p)
      y = Softmax(a)
    })";
  EXPECT_EQ(Rebuilt(kLayer, 20), "LayerNormalization MatMul Gelu Softmax");
}

TEST(Expand, RebuildsAConvolutionInItsOwnLayout) {
  constexpr char kConv[] = R"(
    g (float[N, 6, 9, 8] x) => (float[N, 20, 5, 4] y) <float[20, 3, 3, 3] w = {}> {
      c = Conv <group = 2, strides = [2, 2], pads = [1, 1, 1, 1]> (x, w)
      y = Relu(c)
    })";
  EXPECT_EQ(Rebuilt(kConv, 17), "Conv Relu");
  EXPECT_EQ(Rebuilt(kConv, 9), "Conv Relu");
}

TEST(Expand, ABadProgramIsAnErrorThatNamesItsNode) {
  const auto error = [](const std::string& program) {
    const std::string text = R"(<ir_version: 10, opset_import: ["": 17, "onnx_fuse": 1]>
      g (float[2] x) => (float[2] y) { [culprit] y = onnx_fuse.Fused0 <program = ")" +
                             program + "\"> (x) }";
    return FuseBytes(ModelBytes(text), kStandard).status().ToString();
  };
  EXPECT_THAT(error("nonsense"), HasSubstr("cannot rebuild the body of node 'culprit'"));
  EXPECT_THAT(error("onnx-fuse 1\n%0 = input f32\n%1 = input f32\noutput %1 f32"),
              HasSubstr("inputs do not match"));
  EXPECT_THAT(error("onnx-fuse 1\n%0 = input f32\n%1 = sum %0 5\noutput %1 f32"), HasSubstr("out of range"));
}

TEST(Expand, FusedMatMul) {
  EXPECT_EQ(Expanded(R"(g (float[3, N, 4] a, float[N, 5, 3] b) => (float[N, 4, 5] y) {
    y = com.microsoft.FusedMatMul <alpha = 0.5, transA = 1, transBatchA = 1, transB = 1> (a, b) })"),
            "Transpose Transpose MatMul Mul");
}

TEST(Expand, FusedConvAndGemm) {
  EXPECT_EQ(Expanded(R"(g (float[N, 2, 5, 5] x, float[N, 4, 3, 3] z) => (float[N, 4, 3, 3] y)
    <float[4, 2, 3, 3] w = {}, float[4] b = {}> {
    c = com.microsoft.FusedConv <activation = "Clip", activation_params = [-1.0, 2.0]> (x, w, b, z)
    y = com.microsoft.QuickGelu <alpha = 1.0> (c) })"),
            "Conv Add Clip Sigmoid Mul");
  EXPECT_EQ(Expanded(R"(g (float[N, 2, 5] x) => (float[N, 4, 3] y) <float[4, 2, 3] w = {}> {
    y = com.microsoft.FusedConv <activation = "HardSigmoid", activation_params = [0.1, 0.3]> (x, w) })"),
            "Conv HardSigmoid");
  EXPECT_EQ(Expanded(R"(g (float[N, 3] x) => (float[N, 4] y) <float[4, 3] w = {}, float[4] b = {}> {
    y = com.microsoft.FusedGemm <transB = 1, activation = "LeakyRelu", activation_alpha = 0.3> (x, w, b) })"),
            "Gemm LeakyRelu");
}

TEST(Expand, NormsTakeTheFormThatTheOpsetHas) {
  constexpr char kSkip[] = R"(g (float[N, T, 8] x, float[N, T, 8] skip) => (float[N, T, 8] y)
    <float[8] scale = {}, float[8] bias = {}> {
    y = com.microsoft.SkipLayerNormalization <epsilon = 1e-5> (x, skip, scale, bias) })";
  EXPECT_EQ(Expanded(kSkip), "Add LayerNormalization");
  EXPECT_THAT(Expanded(kSkip, 12), HasSubstr("ReduceMean"));
}

TEST(Expand, EmbedLayerNormalization) {
  constexpr char kEmbedding[] = R"(
    g (int32[N, 3] ids, int32[N, 3] kinds) => (float[N, 3, 8] y, int32[N] lengths, float[N, 3, 8] sum)
    <float[4, 8] words = {}, float[5, 8] places = {}, float[4, 8] segments = {}, float[8] scale = {}, float[8] bias = {},
     int32[2, 3] mask = {1, 1, 0, 1, 0, 0}> {
    y, lengths, sum = com.microsoft.EmbedLayerNormalization(ids, kinds, words, places, segments, scale, bias, mask) })";
  EXPECT_THAT(Expanded(kEmbedding), HasSubstr("LayerNormalization"));
  EXPECT_THAT(Expanded(kEmbedding, 14), HasSubstr("ReduceMean"));
}

}  // namespace
}  // namespace onnx_fuse::testing
