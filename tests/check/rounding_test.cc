// Small faults must fail, and right models pass, with no flag.
#include <cmath>

#include "tests/check/fixture.h"

namespace onnx_fuse::check {
namespace {

using ::testing::Contains;
using ::testing::Not;
using RoundingTest = CheckTest;

auto Times(float factor) {
  return [factor](std::vector<float>& values) {
    for (float& value : values) value *= factor;
  };
}

auto RowsTimes(int first, int end, float factor) {
  return [=](std::vector<float>& values) {
    for (int i = first * 64; i < end * 64; i += 2) values[i] *= factor;
  };
}

TEST_F(RoundingTest, HoldsFloat32ToItsOwnRounding) {
  for (const Path& model : {Write(Encoder()), Write(Ranker())}) {
    for (const uint64_t seed : {0, 1, 2}) {
      options_.inputs.seed = seed;
      EXPECT_THAT(Compared(model, Fused(model)), Passes());
    }
    EXPECT_THAT(Compared(model, Fused(WithWeight(model, "bias", Times(1.00002F)))), Not(Passes()));
    EXPECT_THAT(Compared(model, Fused(WithWeight(model, "scale", Times(1.00001F)))), Not(Passes()));
    EXPECT_THAT(Compared(model, Fused(WithWeight(model, "low", Times(0.001F)))), Not(Passes()));
  }
}

TEST_F(RoundingTest, HoldsBfloat16ToItsOwnRounding) {
  const Options bf16{.precision = Precision::kBfloat16, .fuse_all = true};
  for (const Path& model : {Write(Encoder()), Write(Ranker())}) {
    for (const uint64_t seed : {0, 1, 2}) {
      options_.inputs.seed = seed;
      EXPECT_THAT(Compared(model, Fused(model, bf16)), Passes());
    }
    EXPECT_THAT(CheckAlone(Fused(model, bf16), options_).value(), Passes());
    EXPECT_THAT(Compared(model, Fused(WithWeight(model, "bias", Times(0.85F)), bf16)), Not(Passes()));
  }
}

TEST_F(RoundingTest, FindsAFaultThatIsSmallerThanBfloat16sRounding) {
  const Path model = Write(Encoder());
  const CheckResult result = Compared(model, Fused(WithWeight(model, "gain", Times(1.001F)),
                                                   {.precision = Precision::kBfloat16, .fuse_all = true}));
  EXPECT_THAT(result, Not(Passes()));
  EXPECT_THAT(result.outputs.back().detail, HasSubstr("bfloat16 does not explain"));
}

TEST_F(RoundingTest, AllowsAWeightToBeBfloat16ForOneReaderOnly) {
  const Path model = Write(R"(g (int64[N] ids) => (float[N, 64] y) <float[64, 32] table = {}> {
    rows = Gather(table, ids) head = Transpose(table) y = MatMul(rows, head) })");
  EXPECT_THAT(Compared(model, Fused(model, {.precision = Precision::kBfloat16, .fuse_all = true})), Passes());
}

TEST_F(RoundingTest, AllowsForWeightsStoredInFloat16AndNoMore) {
  constexpr std::string_view kText =
      "g (float[N, 64] x) => (float[N, 64] y) <float[64, 64] w = {}, float[64] b = {}> { m = MatMul(x, w) y "
      "= Add(m, b) }";
  const Path model = Write(kText);
  const Path halved = Write(absl::StrReplaceAll(
      kText, {{"m = MatMul(x, w)", "h = Cast<to = 10>(w) f = Cast<to = 1>(h) m = MatMul(x, f)"}}));
  EXPECT_THAT(Compared(model, halved), Passes());
  EXPECT_THAT(Compared(model, WithWeight(halved, "b", Times(1.01F))), Not(Passes()));
}

TEST_F(RoundingTest, ReachesTheLastRowOfAPositionTable) {
  for (const Path& model : {Write(Encoder()), Write(Ranker())}) {
    const CheckResult result = Compared(model, WithWeight(model, "places", RowsTimes(199, 200, 1.1F)));
    EXPECT_THAT(result, Not(Passes()));
    EXPECT_THAT(result.cases, Contains(HasSubstr("ids[1,200]")));
  }
}

TEST_F(RoundingTest, RunsAVocoderAtFullLengthOnlyIfItsTableHasChanged) {
  const Path model = Write(R"(g (float[1, S, 64] x) => (float[1, 1, ?] y)
      <float[200, 64] places = {}, float[1, 1, 4] w = {}, int64[1] zero = {0}, int64[3] flat = {1, 1, -1}, float k = {0}> {
    length = Shape<start = 1, end = 2>(x) p = Slice(places, zero, length, zero) e = Add(x, p)
    last = Constant<value = int64[1] {-1}>()
    r = Reshape(e, flat) all = Reshape(e, last) keep = Greater(all, k) frames = Compress<axis = 2>(r, keep)
    y = ConvTranspose<strides = [2]>(frames, w) })");
  EXPECT_THAT(Compared(model, Fused(model)).cases, Not(Contains(HasSubstr("x[1,200,64]"))));
  EXPECT_THAT(Compared(model, WithWeight(model, "places", RowsTimes(199, 200, 2))), Not(Passes()));
}

TEST_F(RoundingTest, SpreadsGivenPositionsOverTheirTable) {
  const Path model = Write(
      "g (int64[1, 8] position_ids) => (float[1, 8, 64] y) <float[900, 64] places = {}> { y = Gather(places, "
      "position_ids) }");
  EXPECT_THAT(Compared(model, WithWeight(model, "places", RowsTimes(128, 900, 1.1F))), Not(Passes()));
}

TEST_F(RoundingTest, FindsOneWrongRowAmongThousands) {
  const Path model = Write(Encoder());
  for (const int row : {17, 4321})
    EXPECT_THAT(Compared(model, Fused(WithWeight(model, "words", RowsTimes(row, row + 1, 1.001F)))),
                Not(Passes()));
}

// The Transpose alone does not round, but the fused node computes it from the product's operands.
TEST_F(RoundingTest, PassesAFusedNodeThatReadsItsOwnOutput) {
  const Path model =
      Write(R"(g (float[N, 768] x) => (float[N, 64] y, float[64, N] t) <float[768, 64] w = {}> {
    y = MatMul(x, w) t = Transpose(y) })");
  EXPECT_THAT(Compared(model, Fused(model)), Passes());
}

TEST_F(RoundingTest, PassesACandidateThatIsNearerTheTruth) {
  const Path tiny = Write(
      "g (float[1, 8] x) => (float[1, 8] y) <float k = {12}> { t = Tanh(x) a = Sub(t, k) y = Sigmoid(a) }");
  EXPECT_THAT(Compared(tiny, Fused(tiny)), Passes());

  // The runtime's Sigmoid gives 0 for all of these, as for a page without text.
  constexpr std::string_view kFlushed =
      R"(g (float[4, 64] x) => (float[4, 64] y) <float[64, 64] w = {}, float k = {40}> {
    t = Softsign(x) m = MatMul(t, w) s = Softsign(m) a = Sub(s, k) y = Sigmoid(a) })";
  EXPECT_THAT(Compared(Write(kFlushed), Fused(Write(kFlushed))), Passes());
  EXPECT_FALSE(
      Compared(Write(kFlushed), Fused(Write(absl::StrReplaceAll(kFlushed, {{"{40}", "{39}"}})))).passed());

  Path classes =
      Write(R"(g (float[N, 32] x) => (float[N, 18710] y) <float[32, 18710] w = {}, float[18710] b = {}> {
    m = MatMul(x, w) a = Add(m, b) y = Softmax(a) })");
  classes = WithWeight(WithWeight(classes, "w", Times(0.001F)), "b", [](std::vector<float>& bias) {
    std::ranges::fill(bias, 0);
    bias[0] = 14.5;
  });
  EXPECT_THAT(Compared(classes, Fused(classes)), Passes());

  // The original loses its digits to cancellation.
  EXPECT_THAT(
      CheckChange("g (float[N, 8] x) => (float[N, 8] y) <float k = {4096}> { a = Add(x, k) y = Sub(a, k) }",
                  "a = Add(x, k) y = Sub(a, k)", "y = Identity(x)"),
      Passes());
}

TEST_F(RoundingTest, BoundsHowMuchMoreACandidateMayRound) {
  const auto detour = [&](std::string_view offset) {
    return CheckChange(
        absl::StrCat("g (float[N, 8] x) => (float[N, 8] y) <float k = {", offset, "}> { y = Identity(x) }"),
        "y = Identity(x)", "a = Add(x, k) y = Sub(a, k)");
  };
  EXPECT_THAT(detour("8"), Passes());
  EXPECT_THAT(detour("4096"), Not(Passes()));
}

TEST_F(RoundingTest, LooksInsideAQuantizedModel) {
  const std::string text = absl::StrReplaceAll(Encoder(), {{"o = MatMul(context, wo)", R"(
      bytes, step, middle = DynamicQuantizeLinear(context)
      rounded = DequantizeLinear(bytes, step, middle)
      o = MatMul(rounded, wo))"}});
  const Path model = Write(text);
  EXPECT_THAT(Compared(model, Fused(model)), Passes());
  EXPECT_THAT(Compared(model, Fused(WithWeight(model, "bias", Times(1.001F)))), Not(Passes()));
}

TEST_F(RoundingTest, ComparesAProgramWithItsBody) {
  const Path fused = Fused(Write(
      "g (float[N, 8] x) => (float[N, 8] y) <float k = {0.5}> { a = Tanh(x) b = Mul(a, k) y = Erf(b) }"));
  EXPECT_THAT(CheckAlone(fused, options_).value(), Passes());
  const std::string bytes = folder_.Read(fused.filename().string());
  ASSERT_THAT(bytes, HasSubstr("const 0.5"));
  const CheckResult result =
      CheckAlone(WriteBytes(absl::StrReplaceAll(bytes, {{"const 0.5", "const 0.6"}})), options_).value();
  EXPECT_THAT(Failures(result), HasSubstr("kernels: output y: case 1"));
}

TEST_F(RoundingTest, FusingAgainMendsAProgramOrABodyThatWasEdited) {
  const Path fused = Fused(Write(Encoder("float[B, S, 64] y", "y = Softsign(h)")));
  const std::string bytes = folder_.Read(fused.filename().string());
  const Path program_edited = WriteBytes(absl::StrReplaceAll(bytes, {{"softsign", "softplus"}}));
  const Path body_edited = WriteBytes(absl::StrReplaceAll(bytes, {{"Softsign", "Softplus"}}));
  for (const Path& edited : {program_edited, body_edited}) {
    EXPECT_THAT(CheckAlone(edited, options_).value(), Not(Passes()));
    EXPECT_THAT(CheckAlone(Fused(edited), options_).value(), Passes());
  }
  EXPECT_THAT(Compared(fused, Fused(program_edited)), Passes());
  EXPECT_THAT(Compared(Write(Encoder("float[B, S, 64] y", "y = Softplus(h)")), Fused(body_edited)), Passes());
}

TEST_F(RoundingTest, AllowsForConvolutionsInBfloat16) {
  const Path model = Write(R"(g (float[N, 32, 9, 9] x) => (float[N, 32, 9, 9] y)
      <float[32, 32, 1, 1] v = {}, float[32, 32, 1, 1] w = {}, float[32] b = {}> {
    c = Conv(x, v) r = Relu(c) y = Conv(r, w, b) })");
  const Options bf16{.precision = Precision::kBfloat16, .fuse_all = true};
  const CheckResult result = Compared(model, Fused(model, bf16));
  EXPECT_THAT(result, Passes());
  EXPECT_GT(result.outputs[0].rounding, 1e-4);
  EXPECT_THAT(Compared(model, Fused(WithWeight(model, "w", Times(1.03F)), bf16)), Not(Passes()));
}

TEST_F(RoundingTest, ComparesWithTheRuntimesOptimizationsOn) {
  // ONNX Runtime merges two quantizers in a row, and so loses the coarse one's rounding.
  constexpr std::string_view kText = R"(g (float[64] x) => (float[64] y)
      <float coarse = {0.5}, float fine = {0.0625}, uint8 middle = {128}> {
    p = QuantizeLinear(x, coarse, middle)
    a = DequantizeLinear(p, coarse, middle)
    b = Max(a, a) q = QuantizeLinear(b, fine, middle)
    y = DequantizeLinear(q, fine, middle)
  })";
  const CheckResult result = CheckChange(kText, "b = Max(a, a) q = QuantizeLinear(b", "q = QuantizeLinear(a");
  EXPECT_EQ(result.outputs.at(0).status, "match");
  EXPECT_THAT(Failures(result), HasSubstr("optimizes: "));
}

}  // namespace
}  // namespace onnx_fuse::check
