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
  EXPECT_EQ(Outline(result), "<matmul + layer norm> <matmul>");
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
