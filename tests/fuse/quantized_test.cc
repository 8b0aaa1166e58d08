// Models that come quantized, and --precision int8 and fp16.

#include "tests/fuse/fused.h"

namespace onnx_fuse::testing {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// Small enough that ONNX Runtime's own product does not saturate.
std::string Bytes(int count, int lowest) {
  std::string text;
  for (int i = 0; i < count; ++i) absl::StrAppend(&text, i == 0 ? "{" : ",", lowest + i * 37 % 101);
  return text + "}";
}

TEST(Quantized, DynamicProductsShareTheirQuantizedInput) {
  const FuseResult result = Fused(absl::StrCat(R"(
    g (float[n, 10] x) => (float[n, 40] y) <float[40] scales = {}, uint8 zero = {90}, int8[10, 40] v = )",
                                               Bytes(400, -50), ", uint8[10, 40] w = ", Bytes(400, 20), R"(> {
      q, s, z = DynamicQuantizeLinear(x)  both = Mul(s, scales)
      a = MatMulInteger(q, v, z)  af = Cast <to = 1> (a)  left = Mul(af, both)
      b = MatMulInteger(q, w, z, zero)  bf = Cast <to = 1> (b)  y = Add(left, bf)
    })"));
  EXPECT_EQ(Outline(result), "<int8 matmul + reduction>");
}

TEST(Quantized, UnitsPassOnlyBytes) {
  const FuseResult result = Fused(absl::StrCat(R"(
    g (uint8[n, 4, 5, 5] x) => (float[n, 16, 3, 3] y, float[n, 4, 5, 5] real)
      <float scale = {0.25}, uint8 zero = {1}, float[16] scales = {}, int8[16, 4, 3, 3] w = )",
                                               Bytes(576, -50), R"(> {
      real = DequantizeLinear(x, scale, zero)  filters = DequantizeLinear <axis = 0> (w, scales)  y = Conv(real, filters)
    })"));
  EXPECT_THAT(Outline(result), HasSubstr("<int8 conv>"));
  EXPECT_THAT(Outline(result), HasSubstr("DequantizeLinear:runtime-does-better"));
  EXPECT_LT(WeightBytes(result), 576 + 100);
}

TEST(Quantized, ConstantsTakeInTheScalesBetweenUnits) {
  const FuseResult result =
      Fused(absl::StrCat(R"(
    g (uint8[n, 4, 5, 5] x) => (uint8[n, 16, 4, 4] y)
      <float scale = {0.25}, float wide = {64.0}, uint8 zero = {100}, int8[16, 4, 1, 1] w = )",
                         Bytes(64, -50), ", int8[16, 1, 2, 2] v = ", Bytes(64, -50), R"(> {
      a = DequantizeLinear(x, scale, zero)  filters = DequantizeLinear(w, scale)  b = Conv(a, filters)  r = Relu(b)
      c = QuantizeLinear(r, wide, zero)  d = DequantizeLinear(c, wide, zero)  taps = DequantizeLinear(v, scale)
      e = Conv <group = 16> (d, taps)  y = QuantizeLinear(e, wide, zero)
    })"));
  ASSERT_EQ(Outline(result), "<int8 conv>");
  EXPECT_THAT(Formula(ProgramOf(*result.model->graph().nodes().front())),
              AllOf(HasSubstr("to_u8(relu("), ContainsRegex(R"(depthwise\(.* / x[0-9]+\))")));
}

constexpr char kLayers[] = R"(
  g (float[b, t, 128] x) => (float[b, t, 48] y) <float[128, 80] w = {}, float[80] bias = {}, float[80, 48] v = {}> {
    [first] a = MatMul(x, w)  s = Add(a, bias)  r = Relu(s)  [second] y = MatMul(r, v)
  })";
// Each operand is rounded to 1/254 of its largest element, and the errors of the terms mostly cancel.
constexpr double kInt8Tolerance = 0.03;

Trial Int8(std::vector<std::string> kept = {}) {
  return {.options = {.precision = Precision::kInt8, .keep_float = std::move(kept)},
          .tolerance = kInt8Tolerance};
}

TEST(Int8, QuartersTheWeights) {
  const FuseResult result = Fused(kLayers, Int8());
  EXPECT_EQ(Outline(result), "<int8 matmul + reduction>");
  EXPECT_LT(WeightBytes(result), 128 * 80 + 80 * 48 + 1024);
}

TEST(Int8, ServesOtherRuntimes) {
  Trial trial = Int8();
  trial.options.target = Target::kStandard;
  EXPECT_THAT(Ops(Optimize(kLayers, trial)), HasSubstr("MatMulInteger"));
}

TEST(Int8, SparesTheNodesThatAreKept) {
  EXPECT_NEAR(WeightBytes(Fused(kLayers, Int8({"sec*"}))), 128 * 80 + 80 * 48 * 4, 1024);
  EXPECT_THAT(FuseBytes(ModelBytes(kLayers), Int8({"third"}).options).status().message(),
              HasSubstr("'third' matches no node"));
}

TEST(Int8, ANaNOrAnInfinityPoisonsItsRowAndNoOther) {
  const char* text =
      "g (float[2, 128] x) => (bool[2, 32] y) <float[128, 32] w = {}> { a = MatMul(x, w)  zero = Sub(a, a)  "
      "y = IsNaN(zero) }";
  for (const float poison : {NAN, INFINITY}) {
    std::vector<float> rows(256, 1);
    rows[70] = poison;
    Trial trial = Int8();
    trial.inputs.emplace("x", Tensor::From(ElementType::kFloat32, {2, 128}, rows));
    EXPECT_THAT(Outline(Fused(text, trial)), HasSubstr("<int8 matmul"));
  }
}

constexpr char kTied[] = R"(
  g (int64[t] ids) => (float[t, 1100] y) <float[1100, 64] table = {}> {
    rows = Gather(table, ids)  bent = Tanh(rows)  y = Gemm <transB = 1> (bent, table)
  })";

TEST(Int8, ShrinksTablesAndStoresTiedOnesOnce) {
  const FuseResult tied = Fused(kTied, Int8());
  EXPECT_LT(WeightBytes(tied), 1104 * (64 + 5));
  EXPECT_EQ(Outline(tied), "<gather> <int8 matmul + reduction>");
  EXPECT_EQ(Outline(Fused("g (int64[b, t] ids) => (float[b, t, 64] y) <float[1100, 64] table = {}> { y = "
                          "Gather(table, ids) }",
                          Int8())),
            "<gather>");
}

TEST(Float16, HalvesTheWeightsAndComputesInFloat32) {
  const FuseResult result =
      Fused(kLayers, {.options = {.precision = Precision::kFloat16}, .tolerance = 0x1p-10});
  EXPECT_EQ(Outline(result), "<matmul>");
  EXPECT_EQ(WeightBytes(result), (128 * 80 + 80 * 48) * 2 + 80 * 4);
}

}  // namespace
}  // namespace onnx_fuse::testing
