#include <cmath>

#include "src/check/accuracy.h"
#include "tests/check/fixture.h"

namespace onnx_fuse::check {
namespace {

using ::testing::Contains;
using ::testing::Not;
using GatesTest = CheckTest;

CheckResult::Score Scored(Metric metric, const std::vector<int64_t>& dims, const std::vector<float>& original,
                          const std::vector<float>& candidate) {
  Accuracy accuracy(metric);
  accuracy.Add(Tensor::From(ElementType::kFloat32, dims, original),
               Tensor::From(ElementType::kFloat32, dims, candidate), [](int64_t) { return true; });
  CheckResult::Score score;
  std::move(accuracy).Finish(score);
  return score;
}

TEST(Accuracy, TakesTheMeanAndTheWorstOfTheRows) {
  const CheckResult::Score cosine = Scored(Metric::kCosine, {2, 2}, {3, 4, 1, 0}, {4, 3, 5, 0});
  EXPECT_EQ(cosine.rows, 2);
  EXPECT_DOUBLE_EQ(cosine.mean, 0.98);
  EXPECT_DOUBLE_EQ(cosine.worst, 0.96);
  EXPECT_DOUBLE_EQ(Scored(Metric::kTop1, {2, 2}, {3, 4, 1, 0}, {4, 3, 5, 0}).mean, 0.5);
  EXPECT_NEAR(Scored(Metric::kSnr, {1, 2}, {30, 40}, {30, 40.5}).mean, 40, 1e-9);
}

TEST(Accuracy, TakesLogitsOrProbabilities) {
  const double expected = 0.5 * std::log(0.5 / 0.25) + 0.5 * std::log(0.5 / 0.75);
  EXPECT_NEAR(Scored(Metric::kKl, {1, 2}, {0.5, 0.5}, {0.25, 0.75}).mean, expected, 1e-9);
  EXPECT_NEAR(Scored(Metric::kKl, {1, 3}, {7, 7, -INFINITY}, {0, std::log(3.0F), -INFINITY}).mean, expected,
              1e-6);
}

TEST(Accuracy, RanksScoresAcrossTheBatch) {
  EXPECT_DOUBLE_EQ(Scored(Metric::kRank, {4, 1}, {1, 2, 3, 4}, {10, 30, 20, 99}).mean, 0.8);
  EXPECT_DOUBLE_EQ(Scored(Metric::kRank, {1, 3}, {1, 2, 3}, {5, 5, 5}).mean, 0);
  EXPECT_EQ(Scored(Metric::kCosine, {1, 1}, {1}, {50}).rows, 0);
}

TEST_F(GatesTest, TellsACoarseModelFromOneThatHasLostItsMask) {
  options_.gates = {{Metric::kCosine, 0.999}};
  const CheckResult coarse = CheckChange(Encoder(), "0.002", "0.00202");
  EXPECT_THAT(coarse, Passes());
  EXPECT_LT(coarse.gates.at(0).worst, coarse.gates.at(0).mean);
  const CheckResult unmasked = CheckChange(Encoder(), "-10000", "0");
  EXPECT_THAT(unmasked, Not(Passes()));
  EXPECT_THAT(Render(unmasked, ResultFormat::kJUnit), HasSubstr("name=\"min-cosine y\">\n      <failure"));
}

TEST_F(GatesTest, LeavesPaddedPositionsOut) {
  options_.gates = {{Metric::kSnr, 100}};
  const auto masked_by = [&](std::string_view flags) {
    return CheckChange(
        Encoder(), "y = Identity(h)",
        absl::StrCat("u = Unsqueeze(", flags, ", first) f = Transpose<perm = [0, 2, 1]>(u) y = Mul(h, f)"));
  };
  EXPECT_THAT(masked_by("kept"), Passes());
  EXPECT_THAT(masked_by("hidden"), Not(Passes()));
}

constexpr std::string_view kDecoder = R"(g (float[N, 8] x) => (float[N, 8] logits, float[N, 8] other,
    float[N, 8] present_0, float[N, 8] present_1, float[N, 8] present_2) <float a = {1.0}, float b = {1.00}, float c = {1.000}> {
  logits = Mul(x, a)
  other = Mul(x, b)
  present_0 = Mul(x, c)
  present_1 = Neg(present_0)
  present_2 = Abs(present_0)
})";

TEST_F(GatesTest, HoldsOutputsWithoutAGateToTheirRounding) {
  options_.gates = {{Metric::kTop1, 1, "logits"}};
  EXPECT_THAT(CheckChange(kDecoder, "{1.0}", "{1.1}"), Passes());
  EXPECT_THAT(CheckChange(kDecoder, "{1.00}", "{1.1}"), Not(Passes()));
  options_.gates = {{Metric::kTop1, 1, "logit"}};
  EXPECT_THAT(Check(Write(kDecoder), Write(kDecoder), options_).status().message(),
              HasSubstr("no output 'logit'"));
}

TEST_F(GatesTest, AsksOfACacheOnlyThatItIsNotBroken) {
  options_.gates = {{Metric::kSnr, 100}};
  const CheckResult result = CheckChange(kDecoder, "{1.000}", "{1.1}");
  EXPECT_THAT(result, Passes());
  EXPECT_THAT(Render(result, ResultFormat::kText), HasSubstr("present_* x 3"));
  EXPECT_THAT(CheckChange(kDecoder, "{1.000}", "{-1.0}"), Not(Passes()));
}

TEST_F(GatesTest, PassesNoNaN) {
  options_.gates = {{Metric::kCosine, -1}};
  EXPECT_THAT(CheckChange(kDecoder, "Mul(x, a)", "Sqrt(x)"), Not(Passes()));
}

TEST_F(GatesTest, SaysWhichGateSuitsAQuantizedCandidate) {
  const CheckResult result = Compared(
      Write("g (float[N, 32] x) => (float[N, 32] logits) <float[32, 32] w = {}> { logits = MatMul(x, w) }"),
      Write(
          absl::StrCat("g (float[N, 32] x) => (float[N, 32] logits) <float step = {0.1}, int8[32, 32] q = {1",
                       absl::StrReplaceAll(std::string(1023, '.'), {{".", ", 1"}}),
                       "}> { w = DequantizeLinear(q, step) logits = MatMul(x, w) }")));
  EXPECT_THAT(result.notes, Contains(HasSubstr("--max-kl")));
}

}  // namespace
}  // namespace onnx_fuse::check
