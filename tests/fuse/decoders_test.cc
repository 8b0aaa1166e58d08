#include "absl/strings/str_replace.h"
#include "tests/fuse/fused.h"

namespace onnx_fuse::testing {
namespace {

// A tied embedding, a gated layer and a head.
constexpr char kDecoder[] = R"(
  g (int64[n] ids) => (float[n, 130] y) <float[130, 64] table = {}, float[64] gain = {}, float[64, 128] w = {},
                                               float[64, 128] u = {}, float[128, 64] narrow = {}> {
    x = Gather(table, ids)  normed = LayerNormalization(x, gain)
    a = MatMul(normed, w)  b = MatMul(normed, u)  gated = Mul(a, b)  h = MatMul(gated, narrow)
    y = Gemm <transB = 1> (h, table) })";

int64_t StoredBytes(const FuseResult& result) {
  int64_t bytes = 0;
  for (const Value* weight : result.model->graph().initializers()) bytes += weight->constant()->byte_size();
  return bytes;
}

TEST(Int4, StoresATiedWeightOnceAndSparesANarrowOne) {
  // A level is an eighth of the largest weight, and four such weights meet in each result.
  const FuseResult result = Fused(
      kDecoder,
      {.options = {.precision = Precision::kInt4}, .sizes = {{{"n", 1}}, {{"n", 20}}}, .tolerance = 0.25});
  EXPECT_EQ(Outline(result), "<matmul + layer norm>");
  // 18 bytes for 32 weights, with the table padded to whole panels.
  EXPECT_EQ(StoredBytes(result), (144 + 2 * 128) * 2 * 18 + (64 + 128 * 64) * 4);
}

TEST(Int4, KeepsWeightsThatItCanHoldExactly) {
  std::string levels;
  for (int i = 0; i < 128 * 32; ++i)
    absl::StrAppend(&levels, i > 0 ? "," : "", ((i * 7 + i / 32) % 16 - 8) * (1 + i / 32 % 3));
  const std::string model = "g (float[32, 32] x) => (float[32, 128] y) <float[128, 32] w = {" + levels +
                            "}> { y = Gemm <transB = 1, alpha = 2.0> (x, w) }";
  std::vector<float> identity(32 * 32);
  for (int i = 0; i < 32; ++i) identity[i * 33] = 1;
  const FuseResult result =
      Fused(model, {.options = {.precision = Precision::kInt4},
                    .inputs = {{"x", Tensor::From(ElementType::kFloat32, {32, 32}, identity)}}});
  EXPECT_EQ(StoredBytes(result), 128 * 18);
}

TEST(MicrosoftAttention, BecomesPackedProductsAndOneAttention) {
  EXPECT_EQ(Outline(Fused(R"(
    g (float[b, n, 32] x, float[1, 2, n, n] bias) => (float[b, n, 32] y) <float[32, 96] w = {}, float[96] c = {}> {
      y = com.microsoft.Attention <num_heads = 2, scale = 0.01> (x, w, c, "", "", bias) })",
                          {.sizes = {{{"b", 2}, {"n", 1}}, {{"b", 1}, {"n", 70}}}})),
            "<matmul> <attention>");
}

TEST(MicrosoftAttention, TakesTheLengthsOfAMaskWithAnyFilter) {
  const auto mask =
      Tensor::From(ElementType::kInt32, {3, 3}, std::vector<int32_t>{1, 1, 0, 0, 0, 0, 1, 1, 1});
  const FuseResult result = Fused(R"(
    g (float[b, n, 32] x, int32[b, n] mask) => (float[b, n, 32] y) <float[32, 96] w = {}, float[96] c = {}, int64[1] axes = {1}> {
      lengths = ReduceSum <keepdims = 0> (mask, axes)
      y = com.microsoft.Attention <num_heads = 2, scale = 0.01, mask_filter_value = -3.4e38> (x, w, c, lengths) })",
                                  {.sizes = {{{"b", 3}, {"n", 3}}}, .inputs = {{"mask", mask}}});
  EXPECT_NE(Outline(result).find("<attention>"), std::string::npos) << Outline(result);
}

TEST(MicrosoftAttention, WithACacheIsSpelledOutAndFused) {
  const Trial steps = {.sizes = {{{"b", 2}, {"n", 1}, {"p", 40}}, {{"b", 1}, {"n", 20}, {"p", 0}}}};
  for (const char* model : {R"(
      g (float[b, n, 32] x, float[2, b, 2, p, 16] past) => (float[b, n, 32] y, float[2, b, 2, t, 16] present)
          <float[32, 96] w = {}, float[96] c = {}> {
        y, present = com.microsoft.Attention <num_heads = 2, scale = 0.01, unidirectional = 1> (x, w, c, "", past) })",
                            R"(
      g (float[b, n, 32] x, float[b, 2, p, 16] k, float[b, 2, p, 16] v)
          => (float[b, n, 32] y, float[b, 2, t, 16] all_k, float[b, 2, t, 16] all_v) <float[96] c = {}> {
        y, all_k, all_v = com.microsoft.MultiHeadAttention <num_heads = 2, unidirectional = 1> (x, x, x, c, "", "", k, v) })"}) {
    const FuseResult result = Fused(model, steps);
    for (const Value* output : result.model->graph().outputs())
      EXPECT_EQ(Kind(ProgramOf(*output->producer())), "attention") << Outline(result);
  }
}

TEST(RuntimeFusions, AreTakenApartForTheKernels) {
  constexpr char kModel[] = R"(
    g (int32[b, n] ids) => (float[b, n, 64] y)
        <float[9, 64] words = {}, float[9, 64] places = {}, float[64] gain = {}, float[64] bias = {}> {
      x, lengths = com.microsoft.EmbedLayerNormalization(ids, "", words, places, "", gain, bias)
      s = com.microsoft.FusedMatMul <transB = 1, alpha = 0.01> (x, x)  p = Softmax <axis = 2> (s)  y = MatMul(p, x) })";
  for (const int opset : {11, 17})
    EXPECT_THAT(Outline(Fused(kModel, {.opset = opset})),
                ::testing::EndsWith("<gather + layer norm> <attention>"));
}

// As Optimum exports a Llama's layer: the sizes of the Reshapes and of the mask come from the new cache.
TEST(SpelledAttention, CopiesItsCacheItself) {
  const FuseResult result = Fused(
      R"(
    g (float[b, 4, n, 16] q, float[b, 2, n, 16] k, float[b, 2, p, 16] past, float[b, 2, t, 16] v, float[b, 1, n, 50] mask)
        => (float[b, 4, n, 16] y, float[b, 2, t, 16] present)
        <int64[1] two = {2}, int64[1] three = {3}, int64[1] four = {4}, int64[1] size = {16}, int64[1] first = {0},
         int64[5] repeats = {1, 1, 2, 1, 1}, float[1] zero = {0}> {
      present = Concat <axis = 2> (past, k)
      all = Shape(present)  batch = Gather(all, first)  length = Gather(all, two)
      target = Concat <axis = 0> (batch, four, length, size)
      k1 = Unsqueeze(present, two)  k2 = Expand(k1, repeats)  k3 = Reshape(k2, target)
      v1 = Unsqueeze(v, two)  v2 = Expand(v1, repeats)  v3 = Reshape(v2, target)
      k4 = Transpose <perm = [0, 1, 3, 2]> (k3)  s = MatMul(q, k4)  seen = Slice(mask, first, length, three)
      m = Add(s, seen)  w = Softmax(m)  blind = IsNaN(w)  safe = Where(blind, zero, w)  y = MatMul(safe, v3) })",
      {.sizes = {{{"b", 2}, {"n", 1}, {"p", 40}, {"t", 41}}, {{"b", 1}, {"n", 9}, {"p", 0}, {"t", 9}}}});
  const Node& attention = *result.model->graph().outputs()[0]->producer();
  EXPECT_EQ(result.model->graph().outputs()[1]->producer(), &attention) << Outline(result);
  // The kernels know this guard only by its number.
  EXPECT_THAT(Formula(ProgramOf(attention)), ::testing::ContainsRegex(R"(where\(is_nan\(t[0-9]+\), 0,)"));
}

// As PyTorch exports a layer in opset 23.
TEST(StandardAttention, TakesItsCacheAndFollowsARotationWithoutIds) {
  const FuseResult result =
      Fused(R"(
    g (float[b, 4, n, 16] q, float[b, 2, n, 16] k, float[b, 2, p, 16] past, float[b, n, 8] angles)
        => (float[b, n, 4, 16] y, float[b, 2, t, 16] present) {
      cosines = Cos(angles)  sines = Sin(angles)  turned = RotaryEmbedding(k, cosines, sines)
      present = Concat <axis = -2> (past, turned)  heads = Attention(q, present, present)
      y = Transpose <perm = [0, 2, 1, 3]> (heads) })",
            {.opset = 23, .sizes = {{{"b", 2}, {"n", 1}, {"p", 40}}, {{"b", 1}, {"n", 9}, {"p", 0}}}});
  EXPECT_EQ(Outline(result), "<elementwise> <attention>");
}

TEST(RotaryEmbedding, LooksUpTablesThatAreComputed) {
  Fused(R"(
    g (float[b, 2, n, 16] x, float[9, 8] angles, int64[b, n] ids) => (float[b, 2, n, 16] y) {
      cosines = Cos(angles)  sines = Sin(angles)  h = Tanh(x)  y = RotaryEmbedding(h, cosines, sines, ids) })",
        {.opset = 23});
}

// As in GPT-2, whose causal mask is cut from a table, and so gives the scores a size of their own.
TEST(SpelledAttention, IsNotAskedForTheShapeOfItsScores) {
  const FuseResult result = Fused(R"(
    g (float[b, 2, n, 16] q, float[b, 2, 16, n] k, float[b, 2, n, 16] v) => (float[b, 2, n, 16] y, int64[1] rows)
        <float[50, 50] table = {}, int64[2] origin = {0, 0}, int64[1] two = {2}> {
      size = Shape <start = 2, end = 3> (q)  corner = Concat <axis = 0> (size, size)  mask = Slice(table, origin, corner)
      s = MatMul(q, k)  m = Add(s, mask)  w = Softmax(m)  y = MatMul(w, v)  all = Shape(y)  rows = Gather(all, two) })",
                                  {.sizes = {{{"b", 2}, {"n", 9}}}});
  EXPECT_THAT(Outline(result), ::testing::HasSubstr("<attention>"));
}

// The sizes of these Reshapes are computed. Were they doubted, the Shape would need the repeated keys in
// memory.
TEST(SpelledAttention, RepeatsItsKeysWithoutCopyingThem) {
  const FuseResult result = Fused(R"(
    g (float[b, 2, n, 16] q, float[b, 1, t, 16] k, float[b, 1, t, 16] v) => (float[b, 2, n, 16] y, int64[1] keys)
        <int64[1] two = {2}, int64[1] size = {16}, int64[5] repeats = {1, 1, 2, 1, 1}> {
      batch = Shape <end = 1> (k)  length = Shape <start = 2, end = 3> (k)  target = Concat <axis = 0> (batch, two, length, size)
      k1 = Unsqueeze(k, two)  k2 = Expand(k1, repeats)  k3 = Reshape(k2, target)  keys = Shape <start = 2, end = 3> (k3)
      k4 = Transpose <perm = [0, 1, 3, 2]> (k3)  s = MatMul(q, k4)  p = Softmax(s)  y = MatMul(p, v) })",
                                  {.sizes = {{{"b", 2}, {"n", 1}, {"t", 40}}}});
  result.model->ForEachNode([](Node& node) {
    if (node.Is("Shape")) {
      EXPECT_EQ(node.input(0)->producer(), nullptr);
    }
  });
}

TEST(GroupQueryAttention, AFormWithNoKernelStays) {
  constexpr char kModel[] = R"(
    g (float[1, 2, 64] qkv, float[1, 1, 3, 16] k, float[1, 1, 3, 16] v)
        => (float[1, 2, 32] y, float[1, 1, 5, 16] all_k, float[1, 1, 5, 16] all_v) <int32[1] last = {4}, int32 total = {5}> {
      y, all_k, all_v = com.microsoft.GroupQueryAttention <num_heads = 2, kv_num_heads = 1, smooth_softmax = SMOOTH>
          (qkv, "", "", k, v, last, total) })";
  EXPECT_EQ(Outline(Fused(absl::StrReplaceAll(kModel, {{"SMOOTH", "0"}}))), "<attention>");
  EXPECT_EQ(Outline(Fused(absl::StrReplaceAll(kModel, {{"SMOOTH", "1"}}))),
            "GroupQueryAttention:unsupported-op");
}

}  // namespace
}  // namespace onnx_fuse::testing
