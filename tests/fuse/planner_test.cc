// What makes a region, and why a node stays out of one.

#include "tests/fuse/fused.h"

namespace onnx_fuse::testing {
namespace {

TEST(Regions, AResidualWithTwoReadersIsASecondOutput) {
  const FuseResult result = Fused(R"(
    g (float[n, 64] x, float[n, 64] skip) => (float[n, 64] y, float[n, 64] sum) <float[64] w = {}, float[64] b = {}> {
      sum = Add(x, skip)
      y = LayerNormalization(sum, w, b)
    })",
                                  {.sizes = {{{"n", 1}}, {{"n", 700}}}});
  EXPECT_EQ(Outline(result), "<layer norm>");
  EXPECT_EQ(result.model->graph().outputs()[1]->name(), "sum");
}

TEST(Regions, APathThatLeavesAndComesBackSplitsOne) {
  EXPECT_EQ(Outline(AllFused(R"(
    g (float[4, 8] x) => (float[4, 8] y) <int64 axis = {1}> {
      a = Tanh(x)  b = Neg(a)  c = CumSum(b, axis)  d = Add(a, c)  y = Relu(d)
    })")),
            "<elementwise> CumSum:unsupported-op <elementwise>");
}

TEST(Regions, TwoThatFeedEachOtherMakeNoCycle) {
  EXPECT_EQ(Ops(AllFused(R"(
    g (float[8] x, float[8] z) => (float[8] p, float[8] q) <int64 axis = {0}> {
      a = Sin(x)  b = Cos(z)  ca = CumSum(a, axis)  cb = CumSum(b, axis)  p = Add(a, cb)  q = Mul(b, ca)
    })")),
            "Fused0 Fused1 CumSum CumSum Fused2 Fused3");
}

TEST(Regions, ASubgraphIsAReaderAndHasItsOwn) {
  EXPECT_EQ(Ops(AllFused(R"(
    g (float[8] x, bool c) => (float[8] y) {
      a = Sin(x)
      b = If(c) <then_branch = t () => (float[8] r) { e = Exp(a)  r = Add(e, x) },
                 else_branch = f () => (float[8] s) { s = Neg(a) }>
      y = Mul(a, b)
    })")),
            "Fused0 If[Fused2][Fused3] Fused1");
}

TEST(Regions, AnOutputThatASubgraphLeftUntypedGetsItsType) {
  EXPECT_EQ(Ops(AllFused(R"(
    g (float[8] x, bool c) => (float[8] y) {
      y = If(c) <then_branch = t () => (r) { r = Exp(x) }, else_branch = f () => (s) { s = Neg(x) }>
    })")),
            "If[Fused0][Fused1]");
}

TEST(Regions, NoneIsMadeInASequenceMap) {
  EXPECT_THAT(Ops(AllFused(R"(
    g (float[n, 8] x) => (float[n, 8] y) {
      rows = SplitToSequence(x)
      mapped = SequenceMap(rows) <body = b (float[1, 8] row) => (float[1, 8] r) { e = Exp(row)  r = Neg(e) }>
      y = ConcatFromSequence <axis = 0> (mapped)
    })")),
              ::testing::HasSubstr("SequenceMap[Exp Neg]"));
}

TEST(Regions, TakeViewsReductionsAndLookups) {
  EXPECT_EQ(Outline(Fused(R"(
    g (float[n, 4, 16] x, float[16] c) => (float[4, n, 16] y) {
      low, high = Split <axis = -1> (x)
      negated = Neg(high)
      turned = Concat <axis = -1> (negated, low)
      scaled = Mul(turned, c)
      y = Transpose <perm = [1, 0, 2]> (scaled)
    })")),
            "<elementwise>");
  EXPECT_EQ(Outline(Fused(R"(
    g (int64[n, t] ids) => (float[n, 32] y) <float[4, 32] table = {}> {
      rows = Gather(table, ids)  bent = Tanh(rows)  y = ReduceMean <axes = [1], keepdims = 0> (bent)
    })")),
            "<gather + reduction>");
}

TEST(Regions, AChainLongerThanAProgramIsCut) {
  std::string text = "g (float[8] v0) => (float[8] v1500) {";
  for (int i = 0; i < 1500; ++i) absl::StrAppend(&text, " v", i + 1, " = Cos(v", i, ")");
  const FuseResult result = AllFused(text + "}");
  EXPECT_THAT(result.model->graph().nodes(),
              ::testing::SizeIs(::testing::AllOf(::testing::Gt(1), ::testing::Lt(20))));
  EXPECT_THAT(result.refusals, ::testing::IsEmpty());
}

TEST(Bodies, EqualOnesShareAFunctionAndAttributesTellThemApart) {
  EXPECT_EQ(Ops(AllFused(R"(
    g (float[8] a, float[3, 5] b, float[8] c) => (float[8] x, float[3, 5] y, float[8] z) {
      x = Elu <alpha = 0.5> (a)  y = Elu <alpha = 0.5> (b)  z = Elu <alpha = 0.25> (c)
    })")),
            "Fused0 Fused0 Fused1");
}

TEST(Bodies, PastTheRegisteredNamesStayAsTheyAre) {
  constexpr int kCount = program::kRegisteredOpNames + 4;
  std::string outputs;
  std::string nodes;
  for (int i = 0; i < kCount; ++i) {
    absl::StrAppend(&outputs, i > 0 ? ", " : "", "float[8] y", i);
    absl::StrAppend(&nodes, " y", i, " = Elu <alpha = ", i, ".5> (x)");
  }
  const FuseResult result = AllFused(absl::StrCat("g (float[8] x) => (", outputs, ") {", nodes, "}"));
  ASSERT_EQ(result.refusals.size(), 4);
  EXPECT_EQ(result.refusals[0].reason, "over-limit");
}

TEST(Refusals, OfWhatIsNotLegal) {
  EXPECT_EQ(Outline(AllFused("g (double[8] x) => (double[8] y) { y = Exp(x) }")), "Exp:unsupported-type");
  EXPECT_EQ(Outline(AllFused("g (int64[8] x) => (int64[8] y) { y = Add(x, x) }")), "Add:unsupported-type");
  EXPECT_EQ(Outline(AllFused("g (int64[8] a, int64[8] b) => (bool[8] y) { y = Less(a, b) }")),
            "Less:unsupported-type");
  EXPECT_EQ(
      Outline(AllFused(
          "g (float[4, 4, 4, 4] x, int64[1] axes) => (float[?, ?, ?, ?] y) { y = ReduceSum(x, axes) }")),
      "ReduceSum:unknown-operand");
  EXPECT_EQ(
      Outline(AllFused(
          "g (float[1,1,1,1,1,1,1,1,1,1,1,1,2] x) => (float[1,1,1,1,1,1,1,1,1,1,1,1,2] y) { y = Exp(x) }")),
      "Exp:over-limit");
}

TEST(Refusals, OfWhatWouldNotGainUnlessAllIsAskedFor) {
  const char* alone = "g (float[n, 64] a, float[n, 64] b) => (float[n, 64] y) { y = Add(a, b) }";
  EXPECT_EQ(Outline(Fused(alone)), "Add:no-gain");
  EXPECT_EQ(Outline(AllFused(alone)), "<elementwise>");
}

TEST(Refusals, OfAQuantizedUnit) {
  EXPECT_THAT(Outline(Fused(R"(
    g (uint8[n, 64] x) => (uint8[n, 64] y) <float scale = {0.25}, uint8 zero = {1}> {
      real = DequantizeLinear(x, scale, zero)  bent = Sigmoid(real)  y = QuantizeLinear(bent, scale, zero)
    })")),
              ::testing::HasSubstr("Sigmoid:runtime-does-better"));
}

TEST(Planner, LeavesUnfoldedConstantsToTheRuntime) {
  EXPECT_EQ(
      Outline(Fused(R"(g (float[600,600] x) => (float[600,600] y) <float[600,4] a = {}, float[4,600] b = {}> {
      w = MatMul(a, b)  t = Tanh(w)  m = Mul(x, t)  y = Erf(m) })")),
      "MatMul:runtime-does-better Tanh:runtime-does-better <elementwise>");
}

}  // namespace
}  // namespace onnx_fuse::testing
