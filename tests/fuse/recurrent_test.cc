#include "tests/fuse/fused.h"

namespace onnx_fuse::testing {
namespace {

// The seeded weights are large, so each step amplifies the last one's rounding.
const Trial kSizes = {.sizes = {{{"t", 1}, {"b", 1}}, {{"t", 3}, {"b", 7}}}, .tolerance = 2e-4};

TEST(Recurrent, AGruInEitherFormAndDirection) {
  for (const char* attributes :
       {"linear_before_reset = 1", "linear_before_reset = 0", "direction = \"reverse\""}) {
    EXPECT_EQ(Outline(Fused(absl::StrCat(R"(
      g (float[t, b, 5] x, float[1, b, 32] first) => (float[t, 1, b, 32] y, float[1, b, 32] last)
        <float[1, 96, 5] w = {}, float[1, 96, 32] r = {}, float[1, 192] bias = {}> {
        y, last = GRU <hidden_size = 32, )",
                                         attributes, "> (x, w, r, bias, , first) }"),
                            kSizes)),
              "<recurrent>");
  }
}

TEST(Recurrent, AnLstmInBothDirections) {
  EXPECT_EQ(Outline(Fused(R"(
    g (float[t, b, 5] x, float[2, b, 16] first) => (float[t, 2, b, 16] y, float[2, b, 16] state, float[2, b, 16] cell)
      <float[2, 64, 5] w = {}, float[2, 64, 16] r = {}> {
      y, state, cell = LSTM <hidden_size = 16, direction = "bidirectional"> (x, w, r, , , , first)
    })",
                          kSizes)),
            "<recurrent>");
}

TEST(Recurrent, AnyHiddenSizeWithItsActivationsSpelledOut) {
  constexpr char kModel[] = R"(
    g (float[t, b, 5] x) => (float[t, 2, b, 21] y) <float[2, 63, 5] w = {}, float[2, 63, 21] r = {}> {
      y = GRU <hidden_size = 21, direction = "bidirectional", activations = ["Sigmoid", "Tanh", "sigmoid", ")";
  EXPECT_EQ(Outline(Fused(absl::StrCat(kModel, R"(tanh"]> (x, w, r) })"), kSizes)), "<recurrent>");
  EXPECT_EQ(Outline(Fused(absl::StrCat(kModel, R"(Relu"]> (x, w, r) })"), kSizes)), "GRU:unsupported-op");
}

TEST(Einsum, AProductOverOneLetterIsFused) {
  EXPECT_EQ(Outline(Fused(R"(
    g (float[b, t, 3, 8] x) => (float[t, 3, 20, b] y) <float[3, 8, 20] w = {}> {
      product = Einsum <equation = "btgi,gih->tghb"> (x, w)  y = Relu(product)
    })")),
            "<matmul>");
}

}  // namespace
}  // namespace onnx_fuse::testing
