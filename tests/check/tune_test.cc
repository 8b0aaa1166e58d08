#include "onnx_fuse/tune.h"

#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "src/inputs/npz.h"
#include "src/tune/sensitivity.h"
#include "tests/check/fixture.h"

namespace onnx_fuse::check {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;
using Trial = TuneResult::Trial;

TEST(RankLayers, FindsTheSensitiveOnesAmongManyInFewMeasurements) {
  std::vector<double> losses(500, 1);
  losses[77] = 2000;
  losses[401] = 900;
  std::vector<double> costs(losses.size(), 1);
  costs[77] = 4;
  int measured = 0;
  const auto measure = [&](size_t begin, size_t end) {
    ++measured;
    return std::reduce(losses.begin() + begin, losses.begin() + end);
  };
  std::vector<size_t> order = tune::RankLayers(costs, measure(0, 500), 32, measure).value();
  order.resize(2);
  EXPECT_THAT(order, ElementsAre(401, 77));
  EXPECT_LE(measured, 34);
}

class TuneTest : public CheckTest {
 protected:
  // Four layers. A huge bias that the next node takes away again makes the third one sensitive.
  Path Model() {
    return WithWeight(Write(R"(g (float[N, 128] x) => (float[N, 128] y)
        <float[128, 128] w0 = {}, float[128, 128] w1 = {}, float[128, 128] w2 = {}, float[128, 128] w3 = {},
         float[128] far = {}, float k = {0.05}> {
      [first] a = MatMul(x, w0) as = Mul(a, k) at = Tanh(as)
      [second] b = MatMul(at, w1) bs = Mul(b, k) bt = Tanh(bs) u = Add(bt, far)
      ["third, it's [2]"] c = MatMul(u, w2) offset = MatMul(far, w2) cc = Sub(c, offset) cs = Mul(cc, k) ct = Tanh(cs)
      [fourth] y = MatMul(ct, w3)
    })"),
                      "far", [](std::vector<float>& values) {
                        for (float& value : values) value *= 20;
                      });
  }

  TuneResult Tuned(const Path& model, Gate gate) {
    options_.gates = {std::move(gate)};
    // What is fastest here is chance, so every precision that fails is searched.
    return Tune(model, output_, {{.fuse_all = true}, options_, false, 0, 0}).value();
  }

  Path output_ = folder_ / "tuned.onnx";
};

TEST_F(TuneTest, SparesTheSensitiveLayerAndWritesWhatPasses) {
  for (int i = 0; i < 5; ++i) {
    std::vector<float> values(16 * 128);
    for (size_t j = 0; j < values.size(); ++j) values[j] = std::sin(j * (j + i + 1.0));
    const inputs::Feed feed = {{"x", Tensor::From(ElementType::kFloat32, {16, 128}, values)}};
    options_.inputs.files.push_back(folder_.Write(absl::StrCat(i, ".npz"), inputs::EncodeNpz(feed).value()));
  }
  const Path model = Model();
  const TuneResult result = Tuned(model, {Metric::kSnr, 28});
  SCOPED_TRACE(Render(result, ResultFormat::kText));
  EXPECT_EQ(result.search_cases, 3);
  EXPECT_EQ(result.held_out_cases, 2);
  EXPECT_FALSE(result.trials.front().precision);
  std::vector<Trial> int8 = result.trials;
  std::erase_if(int8, [](const Trial& trial) { return trial.precision != Precision::kInt8; });
  EXPECT_EQ(std::ranges::count(result.trials, Precision::kInt4, &Trial::precision), 0);
  ASSERT_EQ(int8.size(), 2);
  EXPECT_FALSE(int8[0].passed);
  EXPECT_TRUE(int8[1].passed);
  EXPECT_THAT(int8[1].keep_float, ElementsAre("third??it?s??2?"));
  EXPECT_LT(int8[1].bytes, result.trials.front().bytes);

  const Trial& chosen = result.trials.at(result.chosen.value());
  EXPECT_THAT(Compared(model, output_), Passes());
  const Path repeated =
      Fused(model, {.precision = *chosen.precision, .fuse_all = true, .keep_float = chosen.keep_float});
  EXPECT_EQ(folder_.Read(repeated.filename().string()), folder_.Read("tuned.onnx"));
}

TEST_F(TuneTest, DoesNotSearchAPrecisionThatFailsEverywhere) {
  std::string weights = "float k = {0.05}";
  std::string layers = "h0 = Identity(x)";
  for (int i = 0; i < 16; ++i) {
    absl::StrAppend(&weights, ", float[64, 64] w", i, " = {}");
    absl::SubstituteAndAppend(&layers, " m$0 = MatMul(h$0, w$0) s$0 = Mul(m$0, k) h$1 = Add(s$0, h$0)", i,
                              i + 1);
  }
  const TuneResult result =
      Tuned(Write(absl::StrCat("g (float[N, 64] x) => (float[N, 64] h16) <", weights, "> {", layers, "}")),
            {Metric::kSnr, 100});
  EXPECT_TRUE(result.chosen);
  EXPECT_THAT(result.notes, Contains(HasSubstr("No layers were spared in int8")));
}

TEST_F(TuneTest, WritesNothingIfNothingPasses) {
  const TuneResult result = Tuned(Model(), {Metric::kSnr, 199});
  EXPECT_FALSE(result.chosen);
  EXPECT_THAT(folder_.List(), Not(Contains("tuned.onnx")));
  EXPECT_THAT(result.notes, Contains(HasSubstr("generated")));
}

TEST_F(TuneTest, NeedsAGateForEachOutput) {
  const Path model = Write("g (float[N, 4] x) => (float[N, 4] y, float[N, 4] z) { y = Sin(x) z = Cos(x) }");
  EXPECT_THAT(Tune(model, output_, {.check = options_}).status().message(),
              HasSubstr("needs an accuracy gate"));
  options_.gates = {{Metric::kCosine, 0.9, "y"}};
  EXPECT_THAT(Tune(model, output_, {.check = options_}).status().message(), HasSubstr("--min-snr z="));
}

}  // namespace
}  // namespace onnx_fuse::check
