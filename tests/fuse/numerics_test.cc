// Rewrites that look right and are not.

#include <cmath>

#include "absl/strings/str_replace.h"
#include "src/runner/session.h"
#include "tests/fuse/fused.h"

namespace onnx_fuse::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

// What the kernels give for the input x, where ONNX Runtime is no judge.
std::vector<double> KernelResult(std::string_view text, const std::vector<float>& x, int opset = 17) {
  const FuseResult result = FuseBytes(ModelBytes(text, opset), {.fuse_all = true}).value();
  EXPECT_EQ(Ops(result), "Fused0");
  auto session =
      runner::Session::FromBytes(Serialize(*result.model).value(), {.ops_library = OpsLibrary().value()});
  const Tensor input = Tensor::From(ElementType::kFloat32, {std::ssize(x)}, x);
  const runner::Tensor y = session.value().Run({{{"x", {1, input.dims(), input.bytes()}}}}).value()[0];
  return Tensor::FromBytes(static_cast<ElementType>(y.type), y.shape, y.bytes).ToDoubles().value();
}

TEST(Numerics, VarianceIsOfCentredValues) {
  EXPECT_THAT(
      KernelResult(
          "g (float[4] x) => (float[4] y) <float[4] w = {1, 1, 1, 1}> { y = LayerNormalization(x, w) }",
          {40000, 40001, 40002, 40003}),
      Pointwise(DoubleNear(1e-5), {-1.341635, -0.447212, 0.447212, 1.341635}));
}

TEST(Numerics, Float16SquaresAddUpInFloat32) {
  EXPECT_THAT(KernelResult("g (float[2] x) => (float16[1] y) { h = Cast <to = 10> (x)  y = ReduceL2(h) }",
                           {3000, 4000}),
              ElementsAre(5000));
}

TEST(Numerics, ACastToFloat16AndBackRounds) {
  EXPECT_THAT(KernelResult("g (float[3] x) => (float[3] y) { h = Cast <to = 10> (x)  y = Cast <to = 1> (h) }",
                           {1e-12f, 123456.7f, 1.0001f}),
              ElementsAre(0, INFINITY, 1));
}

TEST(Numerics, SoftmaxSubtractsTheMaximumOfTheSameValues) {
  const char* text = "g (float[3] x) => (float[3] y) <float c = {0.7}> { s = Mul(x, c)  y = Softmax(s) }";
  EXPECT_THAT(KernelResult(text, {1.1e30f, 3.3e30f, 2.2e30f}), ElementsAre(0, 1, 0));
  EXPECT_THAT(KernelResult(text, {-3.3e30f, -INFINITY, -1.1e30f}), ElementsAre(0, 0, 1));
}

TEST(Numerics, GeluHeedsItsApproximation) {
  EXPECT_THAT(KernelResult("g (float[1] x) => (float[1] y) { y = Gelu(x) }", {2}, 20),
              ElementsAre(DoubleNear(1.9544997, 1e-6)));
  EXPECT_THAT(
      KernelResult(R"(g (float[1] x) => (float[1] y) { y = Gelu <approximate = "tanh"> (x) })", {2}, 20),
      ElementsAre(DoubleNear(1.9545977, 1e-6)));
}

TEST(Numerics, SoftmaxFlattensBeforeOpset13) {
  for (const int opset : {11, 13})
    EXPECT_EQ(Ops(AllFused("g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax <axis = 1> (x) }",
                           {.opset = opset})),
              "Fused0");
}

constexpr char kGelu[] = R"(
  g (float[n, 64] x) => (float[n, 64] y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    a = Div(x, root)  b = Erf(a)  c = Add(b, one)  d = Mul(x, c)  y = Mul(d, half)
  })";

constexpr char kNorm[] = R"(
  g (float[8, 8] x) => (float[8, 8] y) <float epsilon = {1e-5}, float[8] w = {}, float[8] b = {}, int64[1] first = {-1}, int64[1] second = {1}> {
    mean = ReduceMean(x, first)  d = Sub(x, mean)  square = Mul(d, d)  variance = ReduceMean(square, second)
    sum = Add(variance, epsilon)  root = Sqrt(sum)  unit = Div(d, root)  scaled = Mul(unit, w)  y = Add(scaled, b)
  })";

std::string Standard(std::string_view text, int opset) {
  return Ops(Fused(text, {.options = {.target = Target::kStandard}, .opset = opset}));
}

std::string With(std::string_view text, std::string_view from, std::string_view to) {
  return absl::StrReplaceAll(text, {{from, to}});
}

TEST(Idioms, GeluNeedsItsConstantsAndItsOpset) {
  EXPECT_EQ(Outline(Fused(kGelu)), "<gelu>");
  EXPECT_EQ(Outline(Fused(With(kGelu, "1.4142135", "1.414"))), "<elementwise>");
  EXPECT_EQ(Standard(kGelu, 20), "Gelu");
  EXPECT_THAT(Standard(kGelu, 19), Not(HasSubstr("Gelu")));
  EXPECT_THAT(Standard(With(kGelu, "{0.5}", "{0.6}"), 20), Not(HasSubstr("Gelu")));
}

TEST(Idioms, ANormNeedsItsAxesAndItsOpset) {
  EXPECT_EQ(Standard(kNorm, 18), "LayerNormalization");
  EXPECT_THAT(Standard(With(kNorm, "second = {1}", "second = {0}"), 23), Not(HasSubstr("Normalization")));
  const std::string other_mean = With(kNorm, "first = {-1}", "first = {0}");
  EXPECT_EQ(Standard(other_mean, 23), "ReduceMean Sub RMSNormalization Add");
  EXPECT_THAT(Standard(other_mean, 22), Not(HasSubstr("Normalization")));
}

TEST(Idioms, AScaleForEachRowIsNotTheNormsOwn) {
  EXPECT_EQ(Standard(With(kNorm, "float[8] w", "float[8, 1] w"), 18), "LayerNormalization Mul Add");
}

}  // namespace
}  // namespace onnx_fuse::testing
