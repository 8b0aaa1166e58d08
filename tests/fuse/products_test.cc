// MatMuls, their packed weights, and attention.

#include "tests/fuse/fused.h"

namespace onnx_fuse::testing {
namespace {

TEST(Products, TakeTheirEpilogueAndTheirSiblings) {
  const FuseResult result = Fused(R"(
    g (float[b, t, 24] x) => (float[b, t, 70] y) <float[24, 70] gate = {}, float[24, 70] up = {}> {
      g = MatMul(x, gate)  s = Sigmoid(g)  a = Mul(g, s)  u = MatMul(x, up)  y = Mul(a, u)
    })",
                                  {.sizes = {{{"b", 1}, {"t", 1}}, {{"b", 3}, {"t", 101}}, {{"b", 0}}}});
  EXPECT_EQ(Outline(result), "<matmul + swish>");
}

TEST(Products, PackAWeightOnceForAllItsReaders) {
  const FuseResult result = Fused(R"(
    g (float[n, 384] x) => (float[n, 384] y) <float[384, 384] w = {}> { a = MatMul(x, w)  b = Relu(a)  y = MatMul(b, w) })");
  EXPECT_EQ(Outline(result), "<matmul> <matmul>");
  EXPECT_EQ(WeightBytes(result), 384 * 384 * 4);
}

TEST(Products, WithSmallWeightsShareANode) {
  EXPECT_EQ(Outline(Fused(R"(
    g (float[n, 40] x) => (float[n, 3] y) <float[40, 64] u = {}, float[64, 32] v = {}, float[32, 3] w = {}> {
      a = MatMul(x, u)  b = Relu(a)  c = MatMul(b, v)  d = Relu(c)  y = MatMul(d, w)
    })")),
            "<matmul>");
}

TEST(Products, ShareTheirPackedWeightWithALookup) {
  for (const char* head :
       {"y = Gemm <transB = 1> (rows, table)", "t = Transpose(table)  y = MatMul(rows, t)"}) {
    const FuseResult result = Fused(absl::StrCat(R"(
      g (int64[n] ids) => (float[n, 9008] y) <float[9008, 32] table = {}> { rows = Gather(table, ids)  )",
                                                 head, "}"));
    EXPECT_EQ(Outline(result), "<gather> <matmul>");
    EXPECT_EQ(WeightBytes(result), 9008 * 32 * 4);
  }
}

TEST(Products, FindTheirWeightInAnEmbeddingThatWasCopied) {
  constexpr int64_t kRows = 4160;
  constexpr int64_t kWidth = 64;
  const auto fused = [&](Precision precision, int last) {
    std::string table;
    std::string head;
    const auto element = [](int64_t row, int64_t column) { return (row * 7 + column * 3) % 11 - 5; };
    for (int64_t i = 0; i < kRows * kWidth - 1; ++i) {
      absl::StrAppend(&table, element(i / kWidth, i % kWidth), ",");
      absl::StrAppend(&head, element(i % kRows, i / kRows), ",");
    }
    return Fused(absl::StrCat("g (int64[b, n] ids) => (float[b, n, 4160] y) <float[4160, 64] table = {",
                              table, "1}, float[64, 4160] head = {", head, last,
                              "}> { rows = Gather(table, ids)  y = MatMul(rows, head) }"),
                 {.options = {.precision = precision}});
  };
  for (const auto& [precision, bytes] : {std::pair(Precision::kFloat32, 4), {Precision::kFloat16, 2}}) {
    const FuseResult result = fused(precision, 1);
    EXPECT_EQ(Outline(result), "<gather> <matmul>");
    EXPECT_EQ(WeightBytes(result), kRows * kWidth * bytes);
  }
  EXPECT_EQ(WeightBytes(fused(Precision::kFloat32, 2)), 2 * kRows * kWidth * 4);
}

TEST(Products, ShareATiedWeightBetweenBranches) {
  const FuseResult result = Fused(R"(
    g (int64[n] ids, bool c) => (float[n, 64] y) <float[64, 48] table = {}> {
      y = If(c) <then_branch = t () => (float[n, 64] p) { a = Gather(table, ids)  p = Gemm <transB = 1> (a, table) },
                 else_branch = e () => (float[n, 64] q) { b = Gather(table, ids)  d = Neg(b)  q = Gemm <transB = 1> (d, table) }> })");
  EXPECT_THAT(Ops(result), ::testing::Not(::testing::HasSubstr("Gemm")));
  EXPECT_EQ(WeightBytes(result), 64 * 48 * 4);
}

TEST(Products, LeaveAWeightWhoseRowsAreLookedUp) {
  const FuseResult result = AllFused(R"(
    g (int64[n] ids) => (float[n, 32] y) <float[32, 32] table = {}> {
      rows = Gather(table, ids)  y = MatMul(rows, table)
    })");
  EXPECT_EQ(Outline(result), "<gather> MatMul:shared-weight");
  EXPECT_EQ(WeightBytes(result), 32 * 32 * 4);
}

TEST(Products, LeaveATiedWeightToBothIfOneStays) {
  const FuseResult result = Fused(R"(
    g (int64[n] ids) => (float[n, 8] y) <float[8, 64] table = {}> {
      rows = Gather(table, ids)  y = Gemm <transB = 1> (rows, table)
    })");
  EXPECT_EQ(Outline(result), "Gather:shared-weight Gemm:runtime-does-better");
  EXPECT_EQ(WeightBytes(result), 8 * 64 * 4);
}

TEST(Products, StoreAWeightOnceBesideAGemmThatSkipsItsBias) {
  const FuseResult result = Fused(R"(
    g (float[n, 64] x, float[64] c) => (float[n, 64] y, float[n, 64] z) <float[64, 64] w = {}> {
      y = MatMul(x, w)  t = Tanh(x)  z = Gemm <beta = 0.0> (t, w, c)
    })");
  EXPECT_EQ(WeightBytes(result), 64 * 64 * 4);
}

TEST(Products, DoNotPackAWeightThatMayBeOverridden) {
  EXPECT_EQ(
      Outline(Fused("g (float[n, 64] x, float[64, 64] w = {}) => (float[n, 64] y) { y = MatMul(x, w) }")),
      "MatMul:runtime-does-better");
}

TEST(Products, BFloat16HalvesTheWeightsOnlyWhenAskedFor) {
  const char* text =
      "g (float[n, 64] x) => (float[n, 48] y) <float[48, 64] w = {}> { y = Gemm <transB = 1> (x, w) }";
  EXPECT_EQ(WeightBytes(Fused(text)), 64 * 48 * 4);
  // Both operands lose up to 2⁻⁸.
  EXPECT_EQ(WeightBytes(Fused(text, {.options = {.precision = Precision::kBfloat16}, .tolerance = 0x1p-7})),
            64 * 48 * 2);
}

constexpr char kAttention[] = R"(
  g (float[b, 2, q, 8] query, float[b, 2, k, 8] key, float[b, 2, k, 8] value, bool[q, k] mask) => (float[b, 2, q, 8] y)
    <float scale = {0.35}, float hidden = {-inf}> {
    turned = Transpose <perm = [0, 1, 3, 2]> (key)
    scores = MatMul(query, turned)
    scaled = Mul(scores, scale)
    masked = Where(mask, scaled, hidden)
    weights = Softmax(masked)
    y = MatMul(weights, value)
  })";

TEST(Attention, IsOneNodeAtAnyLength) {
  EXPECT_EQ(Outline(Fused(kAttention, {.sizes = {{{"q", 1}, {"k", 77}}, {{"q", 200}, {"k", 131}}}})),
            "<attention>");
}

TEST(Attention, AFullyMaskedRowIsNaNAsInTheOriginal) {
  const Tensor mask = Tensor::From<uint8_t>(ElementType::kBool, {2, 3}, {0, 0, 0, 1, 0, 1});
  EXPECT_EQ(Outline(Fused(kAttention, {.sizes = {{{"q", 2}, {"k", 3}}}, .inputs = {{"mask", mask}}})),
            "<attention>");
}

}  // namespace
}  // namespace onnx_fuse::testing
