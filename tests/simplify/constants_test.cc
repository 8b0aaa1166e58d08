#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "tests/simplify/simplify.h"

namespace onnx_fuse::testing {
namespace {

using ::testing::ElementsAre;

TEST(Fold, ComputesChainsOfConstants) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[3] x) => (float[3] y, float[3] e) <float[3] w = {}> {
      c = Constant<value_float = 2.0>()  e = Exp(w)  s = Mul(e, c)  y = Add(x, s) })")),
            "Add");
}

TEST(Fold, LeavesOverridableRandomAndQuantizedValues) {
  EXPECT_EQ(Ops(Simplify("g (float[1] w = {2}) => (float[1] y) { y = Exp(w) }",
                         {.inputs = {{"w", Tensor::From<float>(ElementType::kFloat32, {1}, {5})}}})),
            "Exp");
  EXPECT_EQ(Ops(Simplify(R"(g () => (float[4] y) {
      a = RandomUniform<shape=[4], seed=1.0>()  b = RandomUniform<shape=[4], seed=1.0>()  y = Add(a, b) })")),
            "RandomUniform RandomUniform Add");
  EXPECT_EQ(Ops(Simplify(R"(g (float[2] x) => (float[2] y) <int8[2] q = {1, 2}, float s = {0.5}> {
      w = DequantizeLinear(q, s)  y = Mul(x, w) })")),
            "DequantizeLinear Mul");
}

TEST(Fold, TakesInitializersForConstantBeforeIrVersion4) {
  const FuseResult result = Simplify(R"(<ir_version: 3, opset_import: ["": 8]>
      g (float[1] x, float[1] w = {2}) => (float[1] y) { e = Exp(w)  y = Add(x, e) })");
  EXPECT_EQ(Ops(result), "Add");
  EXPECT_EQ(result.model->graph().inputs().size(), 1);
}

TEST(Fold, DoesNotGrowTheModel) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[1] x) => (float[400000] y) <float[4] w = {}, int64[1] n = {100000}> {
      t = Tile(w, n)  y = Add(x, t) })")),
            "Tile Add");
  constexpr std::string_view kHead =
      "g (float[1,600] x) => (float[1,600] y) <float[600,600] w = {}> { t = Transpose(w) ";
  EXPECT_EQ(Ops(Simplify(absl::StrCat(kHead, "a = MatMul(x, w)  y = MatMul(a, t) }"))),
            "Transpose MatMul MatMul");
  const FuseResult untied = Simplify(absl::StrCat(kHead, "y = MatMul(x, t) }"));
  EXPECT_EQ(Ops(untied), "MatMul");
  EXPECT_TRUE(FindValue(*untied.model, "t").constant()->is_lazy());
}

// Repeats the texts, with $0 for the layer's number and $1 for the next one's.
std::string Layers(int count, std::string_view type, std::string_view weights, std::string_view nodes) {
  std::string declared;
  std::string body;
  for (int i = 0; i < count; ++i) {
    absl::StrAppend(&declared, ", ", absl::StrReplaceAll(weights, {{"$0", absl::StrCat(i)}}));
    body += absl::StrReplaceAll(nodes, {{"$0", absl::StrCat(i)}, {"$1", absl::StrCat(i + 1)}});
  }
  return absl::StrCat("g (", type, " x0) => (", type, " x", count,
                      ") <float[64,64,3,3] shared = {}, float[64] ones = {}", declared, "> {", body, "}");
}

TEST(Fold, AllThatGrowsSharesOneBudget) {
  const std::string texts[] = {
      Layers(12, "float[1,256]", "float[256,2] a$0 = {}, float[2,256] b$0 = {}",
             "w$0 = MatMul(a$0, b$0)  m$0 = Add(x$0, w$0)  x$1 = ReduceMean<axes=[0]>(m$0) "),
      Layers(12, "float[1,64,3,3]", "float[64,1,1] k$0 = {}",
             "c$0 = Conv<pads=[1,1,1,1]>(x$0, shared)  x$1 = Mul(c$0, k$0) ")};
  for (const std::string& text : texts) {
    const int64_t before = SerializedSize(*FuseBytes(ModelBytes(text), {.passes = {"dead-code"}})->model);
    const int64_t after = SerializedSize(*Simplify(text).model);
    EXPECT_LT(after, before + before / 10 + (1 << 20));
    EXPECT_GT(after, before + (1 << 19)) << "the budget is there to be used";
  }
}

TEST(Fold, MergesLargeResultsThatAreEqual) {
  const FuseResult result = Simplify(R"(g (float[128,128] x) => (float[128,128] y) <float[128,128] w = {}> {
      a = Abs(w)  n = Neg(w)  b = Abs(n)  p = Sub(x, a)  y = Mul(p, b) })");
  EXPECT_EQ(result.model->graph().initializers().size(), 1);
}

TEST(Fold, RoundsToFloat16) {
  const auto result = FuseBytes(ModelBytes(R"(g () => (float[2] y) <float[2] w = {1e-12, 123456.7}> {
      h = Cast<to=10>(w)  y = Cast<to=1>(h) })"));
  EXPECT_THAT(*FindValue(*result->model, "y").constant()->ToDoubles(), ElementsAre(0, INFINITY));
}

TEST(Fold, LeavesWhatFailsAtRunTime) {
  const auto result = FuseBytes(ModelBytes(R"(g () => (int64[1] q, float[1] picked, float[1] e)
      <int64[1] seven = {7}, int64[1] zero = {0}, float[1] w = {1}> {
      q = Div(seven, zero)  picked = Gather(w, seven)  e = Exp(w) })"));
  EXPECT_EQ(Ops(*result), "Div Gather");
}

TEST(Fold, NewNamesDoNotCollide) {
  EXPECT_EQ(
      Ops(Simplify(R"(g (float[b,6] x, float[1] "r/constant") => (float[b,2,3] y) <int64[2] tail = {2, 3}> {
      s = Shape<end=1>(x)  t = Concat<axis=0>(s, tail)  [r] v = Reshape(x, t)  y = Add(v, "r/constant") })")),
      "Reshape Add");
}

TEST(Duplicates, MergesEqualWeightsAndNodes) {
  const FuseResult result =
      Simplify(R"(g (float[2] x) => (float[2] y) <float[2] v = {1, 2}, float[2] w = {1, 2}> {
      a = Add(x, v)  b = Add(w, x)  p = Elu<alpha=0.5>(a)  q = Elu<alpha=0.7>(b)  dead = Neg(p)  y = Sub(p, q) })");
  EXPECT_EQ(Ops(result), "Add Elu Elu Sub");
  EXPECT_EQ(result.model->graph().initializers().size(), 1);
}

TEST(Duplicates, KeepsEveryOutputUnderItsName) {
  const FuseResult result = Simplify(R"(g (float[2] x) => (float[2] a, float[2] b, float[2] c, float[2] d) {
      a = Relu(x)  b = Relu(x)  c = Identity(x)  t = Neg(a)  d = Identity(t) })");
  EXPECT_EQ(Ops(result), "Relu Identity Identity Neg");
  std::string names;
  for (const Value* output : result.model->graph().outputs()) names += output->name();
  EXPECT_EQ(names, "abcd");
}

TEST(NoOps, RemovesWhatChangesNothing) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[b,4] x) => (float[b,4] y)
      <float one = {1}, float[4] zeros = {0, 0, 0, 0}, int64[1] start = {0}, int64[1] end = {9223372036854775807}> {
      a = Dropout(x)  b = Cast<to=1>(a)  c = Mul(one, b)  d = Sub(c, zeros)  e = Slice(d, start, end)
      s = Shape(x)  f = Expand(e, s)  wide = Cast<to=11>(f)  h = CastLike(wide, x)  y = Relu(h) })")),
            "Relu");
}

TEST(NoOps, KeepsWhatOnlyLooksLikeOne) {
  EXPECT_EQ(Ops(Simplify("g (float[4] x) => (float[4] y) { h = Cast<to=10>(x)  y = Cast<to=1>(h) }")),
            "Cast Cast");
  EXPECT_EQ(Ops(Simplify("g (float[1] x) => (float[2] y) <float[2] ones = {1, 1}> { y = Mul(x, ones) }")),
            "Mul");
  EXPECT_EQ(Ops(Simplify("g (float[4] x) => (float[4] y, bool[4] m) { y, m = Dropout(x) }")), "Dropout");
  EXPECT_EQ(
      Ops(Simplify(
          R"(g (float[4] x) => (float[4] y) <int64[1] m = {-1}, int64[1] end = {-9}, int64[1] axis = {0}> {
      y = Slice(x, m, end, axis, m) })")),
      "Slice");
  EXPECT_EQ(Ops(Simplify(
                "g (float[1] x) => (float[1] y) <float zero = {0}> { a = Add(x, zero)  y = Reciprocal(a) }",
                {.inputs = {{"x", Tensor::From<float>(ElementType::kFloat32, {1}, {-0.F})}}})),
            "Add Reciprocal");
}

TEST(NoOps, KeepsQuantizedUnitsWhole) {
  EXPECT_EQ(
      Ops(Simplify(R"(g (uint8[4] x) => (uint8[4] y, uint8[4] z) <float s = {0.5}, int64[1] shape = {4}> {
      a = DequantizeLinear(x, s)  b = Reshape(a, shape)  y = QuantizeLinear(b, s)
      c = DequantizeLinear(x, s)  d = Sigmoid(c)  z = QuantizeLinear(d, s) })")),
      "DequantizeLinear Reshape QuantizeLinear DequantizeLinear Sigmoid QuantizeLinear");
}

TEST(Weights, TakeBatchNormScalesAndBiases) {
  for (const std::string_view layer : {"Conv(x, w)", "ConvTranspose(x, w, bias)"}) {
    const FuseResult result =
        Simplify(absl::StrCat(R"(g (float[b,2,5] x) => (float[b,2,?] y)
        <float[2,2,3] w = {}, float[2] bias = {}, float[2] mean = {}, float[2] variance = {0.5, 2}, float[2,1] k = {}> {
        c = )",
                              layer, R"(  n = BatchNormalization<epsilon=0.1>(c, mean, bias, mean, variance)
        d = Div(n, k)  y = Sub(d, k) })"));
    EXPECT_EQ(Ops(result), layer.substr(0, layer.find('(')));
  }
  EXPECT_EQ(Ops(Simplify(R"(g (float[1,4,3] x) => (float[1,6,3] y) <float[4,3,1] w = {}, float[6,1] k = {}> {
      c = ConvTranspose<group=2>(x, w)  y = Mul(c, k) })")),
            "ConvTranspose");
  EXPECT_EQ(Ops(Simplify(R"(g (float[3,b] x) => (float[b,2] y) <float[3,2] w = {}, float[2] k = {}> {
      t = Transpose(x)  p = MatMul(t, w)  a = Add(k, p)  y = Mul(a, k) })")),
            "Gemm");
}

TEST(Weights, LeaveWhatIsNotPerChannelOrIsShared) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[1,2,2] x) => (float[1,2,2] y) <float[2,2,1] w = {}, float[2] k = {}> {
      c = Conv(x, w)  y = Mul(c, k) })")),
            "Conv Mul");
  EXPECT_EQ(
      Ops(Simplify(
          R"(g (float[1,2,2] x) => (float[1,2,2] y, float[1,2,2] c) <float[2,2,1] w = {}, float k = {3}> {
      c = Conv(x, w)  y = Mul(c, k) })")),
      "Conv Mul");
}

TEST(Weights, TakeAScaleFromBeyondViews) {
  constexpr std::string_view kHead =
      "g (float[b,3,4] x) => (float[b,4,4] y) <float[4,4] w = {}, float[4] bias = {}, float k = {0.3}> {"
      "p = MatMul(x, w)  q = Add(bias, p) ";
  constexpr std::string_view kTail = " t = Transpose<perm=[0,2,1]>(q)  y0 = MatMul(t, ";
  EXPECT_EQ(Ops(Simplify(absl::StrCat(kHead, kTail, "x)  y = Mul(y0, k) }"))), "MatMul Add Transpose MatMul");
  EXPECT_EQ(Ops(Simplify(absl::StrCat(kHead, kTail, "q)  y = Mul(y0, k) }"))),
            "MatMul Add Transpose MatMul Mul");
}

TEST(Pads, FoldOnlyWhereTheZerosCountAlike) {
  const auto after_pad = [](std::string_view pad, std::string_view node) {
    return Ops(
        Simplify(absl::StrCat("g (float[1,1,6] x) => (float[1,1,?] y) <int64[6] pads = {0,0,1,0,0,2}, "
                              "float[1,1,3] w = {}, float one = {1}> {"
                              "p = ",
                              pad, " y = ", node, "}")));
  };
  EXPECT_EQ(after_pad("Pad(x, pads)", "Conv<pads=[1,0]>(p, w)"), "Conv");
  EXPECT_EQ(after_pad("Pad(x, pads)", "AveragePool<kernel_shape=[3]>(p)"), "AveragePool");
  EXPECT_EQ(after_pad("Pad(x, pads)", "AveragePool<kernel_shape=[4], pads=[1,1]>(p)"), "Pad AveragePool");
  EXPECT_EQ(after_pad("Pad(x, pads)", "MaxPool<kernel_shape=[3]>(p)"), "Pad MaxPool");
  EXPECT_EQ(after_pad("Pad(x, pads, one)", "Conv(p, w)"), "Pad Conv");
  EXPECT_EQ(after_pad(R"(Pad<mode="reflect">(x, pads))", "Conv(p, w)"), "Pad Conv");
}

}  // namespace
}  // namespace onnx_fuse::testing
