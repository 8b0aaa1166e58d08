#include "onnx_fuse/check.h"

#include <cmath>

#include "onnx_fuse/bench.h"
#include "src/check/compare.h"
#include "tests/check/fixture.h"

namespace onnx_fuse::check {
namespace {

constexpr std::string_view kChain = R"(g (float[N, 8] x, float[N, 8] z) => (float[N, 8] y) <float k = {0.5}> {
  [first] a = Tanh(x)
  [second] b = Mul(a, k)
  [third] c = Sub(b, z)
  [last] y = Softsign(c)
})";

TEST_F(CheckTest, PassesAnotherSpelling) {
  const CheckResult result = CheckChange(kChain, "c = Sub(b, z)", "n = Neg(z) c = Add(n, b)");
  EXPECT_TRUE(result.passed());
  EXPECT_EQ(result.cases.size(), 4);
  ASSERT_EQ(result.outputs.size(), 1);
  EXPECT_EQ(result.outputs[0].cosine_similarity, 1);
}

TEST_F(CheckTest, NamesTheNodeWithAWrongConstantAndSavesTheInput) {
  options_.failing_input = folder_ / "failing.npz";
  const CheckResult result = CheckChange(kChain, "0.5", "0.501");
  EXPECT_FALSE(result.passed());
  EXPECT_EQ(result.divergence.value().node, "second");

  options_.inputs.files = {result.failing_input};
  const CheckResult again = CheckChange(kChain, "0.5", "0.501");
  EXPECT_EQ(again.cases.size(), 1);
  EXPECT_EQ(again.outputs[0].detail, result.outputs[0].detail);
}

TEST_F(CheckTest, IgnoresANameThatIsReusedOnTheWay) {
  const CheckResult result =
      CheckChange(kChain, "a = Tanh(x)\n  [second] b = Mul(a, k)\n  [third] c = Sub(b, z)",
                  "a = Neg(x) t = Tanh(a) u = Neg(t) b = Mul(u, k) [third] c = Sub(z, b)");
  EXPECT_EQ(result.divergence.value().node, "third");
}

TEST_F(CheckTest, CatchesFaultsThatOnlySomeInputsShow) {
  EXPECT_FALSE(CheckChange("g (float[4] x) => (float[4] y) { y = Relu(x) }", "Relu", "Abs").passed());
  EXPECT_FALSE(CheckChange("g (int64[9] x) => (int64[9] y) { y = Identity(x) }", "Identity", "Abs").passed());
  EXPECT_FALSE(CheckChange("g (float[N, 4] x) => (float[N, 4] y) { y = Softmax<axis = 0>(x) }",
                           "y = Softmax<axis = 0>(x)", "y = Div(x, x)")
                   .passed());
  EXPECT_FALSE(CheckChange("g (float[64] x) => (float[64] y) <float m = {6}> { y = Min(x, m) }", "{6}", "{7}")
                   .passed());
  EXPECT_FALSE(
      CheckChange("g (float[64] x) => (float[64] y) { y = Gelu(x) }", "Gelu", "Gelu<approximate = \"tanh\">")
          .passed());
}

TEST_F(CheckTest, FollowsThePrecisionOnTheWayToEachOutput) {
  const CheckResult result =
      CheckChange("g (float[N] x) => (float[N] y, float[N] z) { y = Sin(x) z = Cos(x) }", "y = Sin(x)",
                  "h = Cast<to = 10>(x) s = Sin(h) y = Cast<to = 1>(s)");
  EXPECT_TRUE(result.passed());
  EXPECT_EQ(result.outputs[0].precision, "float16");
  EXPECT_EQ(result.outputs[1].precision, "float32");
}

TEST_F(CheckTest, TakesGivenTolerancesLiterally) {
  options_.atol = 1e-2;
  EXPECT_TRUE(CheckChange(kChain, "0.5", "0.501").passed());
  options_.atol = options_.rtol = 0;
  EXPECT_FALSE(CheckChange(kChain, "0.5", "0.500001").passed());
}

TEST_F(CheckTest, AllowsForRoundingThatAQuantizerMagnifies) {
  constexpr std::string_view kText =
      R"(g (float[400000] x) => (float[400000] y) <float k = {3}, float step = {0.01}> {
    m = Mul(x, k)
    d = Div(m, step)
    r = Round(d)
    y = Mul(r, step)
  })";
  const CheckResult reordered =
      CheckChange(kText, "m = Mul(x, k)\n    d = Div(m, step)", "m = Div(x, step) d = Mul(m, k)");
  EXPECT_TRUE(reordered.passed());
  EXPECT_GT(reordered.outputs[0].max_absolute_error, 0.009);
  EXPECT_FALSE(CheckChange(kText, "{3}", "{3.003}").passed());
}

TEST_F(CheckTest, ComparesRandomOutputsWithSeedsPinned) {
  constexpr std::string_view kText = R"(g (float[N, 8] x) => (float[N, 8] y, float[N, 8] z) {
    a = RandomNormalLike(x)
    b = RandomNormalLike(x)
    y = Sub(a, b)
    z = Relu(x)
  })";
  const CheckResult same = CheckChange(kText, "y = Sub(a, b)", "n = Neg(b) y = Add(a, n)");
  EXPECT_TRUE(same.passed());
  EXPECT_TRUE(same.outputs[0].random);
  EXPECT_FALSE(same.outputs[1].random);
  EXPECT_FALSE(CheckChange(kText, "b = RandomNormalLike(x)", "b = Identity(a)").passed());
}

TEST_F(CheckTest, NeverPassesWithoutAComparison) {
  constexpr std::string_view kNaN = "g (float[4] x) => (float[4] y) { z = Sub(x, x) y = Div(z, z) }";
  EXPECT_EQ(CheckChange(kNaN, "Div", "Div").outputs[0].status, "inconclusive");
  EXPECT_THAT(Failures(CheckChange(kChain, "Tanh", "com.microsoft.NoSuchOp")), HasSubstr("runs: "));
  EXPECT_THAT(Failures(CheckChange(kChain, "Tanh(x)", "Tanh(y)")), HasSubstr("cycle"));

  const auto unknown = Write(absl::StrReplaceAll(kChain, {{"Tanh", "com.microsoft.NoSuchOp"}}));
  EXPECT_THAT(Check(unknown, unknown).status().message(), HasSubstr("nothing was compared"));
  const auto picky =
      Write("g (float[N] x) => (float[100003] y) <int64[1] s = {100003}> { y = Reshape(x, s) }");
  EXPECT_THAT(Check(picky, picky).status().message(), HasSubstr("--test-shape"));
  options_.inputs.shapes["x"] = {{100003}};
  EXPECT_TRUE(Check(picky, picky, options_).value().passed());
}

TEST_F(CheckTest, ComparesAnUnstableModelStageByStage) {
  constexpr std::string_view kText = R"(g (float[99] x) => (float[99] y) <float k = {1e9}> {
    s = Sigmoid(x)
    m = Mul(s, k)
    [wave] w = Sin(m)
    y = Neg(w)
  })";
  const CheckResult respelled = CheckChange(kText, "s = Sigmoid(x)", "e = Exp(x) s = Softsign(e)");
  EXPECT_TRUE(respelled.passed());
  EXPECT_THAT(respelled.outputs[0].detail, HasSubstr("4 stages"));
  EXPECT_EQ(CheckChange(kText, "Neg", "Abs").divergence.value().tensor, "y");
  EXPECT_FALSE(CheckChange(kText, "Sin", "Cos").passed());
}

TEST_F(CheckTest, AddsPositiveInputsWhereSignedOnesGiveNaN) {
  const CheckResult result =
      CheckChange("g (float[8] x) => (float[1] y) { l = Log(x) y = ReduceSum(l) }", "Sum", "Mean");
  EXPECT_EQ(result.outputs[0].status, "mismatch");
}

TEST_F(CheckTest, ComparesTheInterface) {
  EXPECT_THAT(Failures(CheckChange(kChain, "[N, 8]", "[1, 8]")),
              HasSubstr("input 'x' was float[N,8] and is float[1,8]"));
  EXPECT_THAT(Failures(CheckChange(kChain, " y", " w")), HasSubstr("output 'y' is gone; output 'w' is new"));
  EXPECT_THAT(Failures(CheckChange(kChain, "8] x, float[N, 8] z", "8] z, float[N, 8] x")),
              HasSubstr("another order"));
  options_.input_shapes["x"] = {1, 8};
  EXPECT_EQ(Failures(CheckChange(kChain, "[N, 8]", "[1, 8]")), "");
}

TEST_F(CheckTest, LetsAFalseDeclarationBeCorrected) {
  const Path model = Write(R"(g (float[3, 64] x) => (float[64] y, float[?, ?] z) {
    s = Sigmoid(x) y = Mul(s, x) z = Hardmax<axis = 1>(y) })");
  EXPECT_THAT(Compared(model, Fused(model)), Passes());
}

TEST_F(CheckTest, ChecksOneModelAlone) {
  EXPECT_TRUE(CheckAlone(Write(kChain)).value().passed());
  const CheckResult result = CheckAlone(Write(absl::StrReplaceAll(kChain, {{"Tanh", "Log"}}))).value();
  EXPECT_FALSE(result.passed());
  EXPECT_EQ(result.outputs[0].status, "not finite");
}

TEST_F(CheckTest, GatesOnTheFusedShare) {
  options_.min_fused_percent = 1;
  EXPECT_THAT(Failures(CheckChange(kChain, "Tanh", "Tanh")), HasSubstr("0 of 4 elementwise ops"));
}

TEST_F(CheckTest, BenchCountsTheCallsOfEachOp) {
  const auto candidate = Write(absl::StrReplaceAll(kChain, {{"Softsign", "Tanh"}}));
  const BenchResult result = Bench(Write(kChain), candidate, {.threads = 1, .seconds = 0}).value();
  EXPECT_EQ(result.rounds, 10);
  const auto tanh = std::ranges::find(result.ops, "Tanh", &BenchResult::OpTime::op);
  ASSERT_NE(tanh, result.ops.end());
  EXPECT_EQ(tanh->baseline_calls, 1);
  EXPECT_EQ(tanh->candidate_calls, 2);
}

TEST_F(CheckTest, BenchGivesEachLayerTheTimeOfWhatItReplaces) {
  const Path model =
      Write(R"(g (float[1, 16, 32, 32] x) => (float[1, 16, 32, 32] y) <float[16, 16, 3, 3] w = {}> {
    [conv] c = Conv<pads = [1, 1, 1, 1]>(x, w)
    r = Relu(c)
    [order] h = Hardmax(r)
    ["a,b"] s = Sin(h)
    [last] y = Cos(s)
  })");
  const BenchOptions options{.ops_library = options_.ops_library, .threads = 1, .seconds = 0};
  const std::vector<LayerTime> layers = Bench(model, Fused(model), options).value().layers;
  EXPECT_THAT(layers.back().original_nodes, ::testing::ElementsAre("a,b", "last"));
  EXPECT_THAT(layers.back().kind, HasSubstr("fused"));
  const auto conv = std::ranges::find_if(
      layers, [](const LayerTime& layer) { return std::ranges::count(layer.original_nodes, "conv") > 0; });
  ASSERT_NE(conv, layers.end());
  EXPECT_GT(conv->baseline_seconds, 0);
  EXPECT_GT(conv->candidate_seconds, 0);

  const BenchResult alone = BenchAlone(model, options).value();
  EXPECT_EQ(alone.layers.back().node, "last");
  EXPECT_THAT(Render(alone, ResultFormat::kText), HasSubstr("Hardmax  order"));
}

Comparison CompareFloats(const std::vector<float>& original, const std::vector<float>& candidate) {
  const auto tensor = [](const std::vector<float>& values) {
    return std::vector{Tensor::From(ElementType::kFloat32, {std::ssize(values)}, values)};
  };
  return Compare(tensor(original), tensor(candidate), {});
}

TEST(Compare, MeasuresErrors) {
  const Comparison result = CompareFloats({3, 4}, {4, 3});
  EXPECT_DOUBLE_EQ(result.max_absolute, 1);
  EXPECT_DOUBLE_EQ(result.max_relative, 1.0 / 3);
  EXPECT_DOUBLE_EQ(result.cosine, 24.0 / 25);
}

TEST(Compare, WantsSpecialValuesInTheSamePlaces) {
  EXPECT_EQ(CompareFloats({NAN, INFINITY, 1}, {NAN, INFINITY, 1}).fault, "");
  EXPECT_NE(CompareFloats({1, 1}, {NAN, 1}).fault, "");
  EXPECT_NE(CompareFloats({NAN, 1}, {1, 1}).fault, "");
  EXPECT_NE(CompareFloats({INFINITY, 1}, {-INFINITY, 1}).fault, "");
}

TEST(Compare, IsNotBlindedByAMask) {
  EXPECT_NE(CompareFloats({-1e30F, -1e30F, -1e30F, 1}, {-1e30F, -1e30F, -1e30F, 1.1F}).fault, "");
}

TEST(Compare, TellsLargeIntegersApart) {
  EXPECT_NE(
      Compare(std::vector{Tensor::Ints({INT64_MAX})}, std::vector{Tensor::Ints({INT64_MAX - 1})}, {}).fault,
      "");
}

}  // namespace
}  // namespace onnx_fuse::check
