// Convolutional stretches, and the layout within them.

#include <algorithm>

#include "tests/fuse/fused.h"

namespace onnx_fuse::testing {
namespace {

int64_t Transposes(const FuseResult& result) {
  int64_t count = 0;
  for (const Node* node : result.model->graph().nodes()) {
    if (node->domain() == kFusedDomain)
      count += std::ranges::count(ProgramOf(*node).instructions, program::Op::kTranspose,
                                  &program::Instruction::op);
  }
  return count;
}

const Trial kSizes = {.sizes = {{{"n", 1}, {"h", 2}, {"w", 2}}, {{"n", 2}, {"h", 14}, {"w", 22}}}};

TEST(Convolutions, AStretchIsOneNodeWithTransposesOnlyAtItsEdges) {
  const FuseResult result = Fused(R"(
    g (float[n, 5, h, w] x) => (float[n, 40, ?, ?] y)
      <float[24, 5, 3, 3] first = {}, float[24] bias = {}, float[24, 24, 1, 1] second = {}, float[24, 8, 2, 2] up = {},
       float[4] scales = {1, 1, 2, 2}> {
      a = Conv <pads = [1, 1, 1, 1]> (x, first, bias)  b = Relu(a)  c = Conv(b, second)  d = Add(b, c)
      small = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (d)
      mean = GlobalAveragePool(small)  gate = Sigmoid(mean)  gated = Mul(small, gate)
      spread = ConvTranspose <strides = [2, 2]> (gated, up)  large = Resize(gated, , scales)
      y = Concat <axis = 1> (spread, large, spread)
    })",
                                  kSizes);
  EXPECT_EQ(Outline(result), "<conv + reduction>");
  EXPECT_EQ(Transposes(result), 2);
}

TEST(Convolutions, AChannelsLastModelNeedsNoTranspose) {
  const FuseResult result = Fused(R"(
    g (float[n, h, w, 8] x) => (float[n, h, w, 16] y) <float[16, 8, 3, 3] filters = {}> {
      planes = Transpose <perm = [0, 3, 1, 2]> (x)  a = Conv <auto_pad = "SAME_UPPER"> (planes, filters)  b = Tanh(a)
      y = Transpose <perm = [0, 2, 3, 1]> (b)
    })",
                                  kSizes);
  EXPECT_EQ(Outline(result), "<conv>");
  EXPECT_EQ(Transposes(result), 0);
}

TEST(Convolutions, TheNodesOfALongStretchHandOverChannelsLast) {
  std::string text =
      "g (float[n, 8, w] x0) => (float[n, 8, w] x60, int64[3] size) <float[8, 8, 1] filters = {}> {";
  for (int i = 0; i < 60; ++i)
    absl::StrAppend(&text, " c", i, " = Conv(x", i, ", filters)  s", i, " = Sin(c", i, ")  m", i, " = Min(s",
                    i, ", x", i, ")  x", i + 1, " = Max(m", i, ", x", i, ")");
  const FuseResult result = Fused(text + " size = Shape(c20) }", kSizes);
  EXPECT_THAT(Outline(result), ::testing::HasSubstr("<conv> <conv>"));
  EXPECT_EQ(Transposes(result), 2);
  EXPECT_EQ(WeightBytes(result) / 64, 8 * 16 * 4 / 64);
}

TEST(Convolutions, AQuantizedImageIsHandedOverWithoutItsScale) {
  const FuseResult result = Fused(R"(
    g (float[n, 8, w] x) => (uint8[n, 8, w] q, float scale, float[n, 8, w] y) <float[8, 8, 1] filters = {}> {
      c = Conv(x, filters)  q, scale, zero = DynamicQuantizeLinear(c)
      largest = Hardmax(c)  d = Conv(largest, filters)  y = Mul(d, scale) })",
                                  {.sizes = kSizes.sizes, .tolerance = 0.01});
  EXPECT_THAT(Outline(result), ::testing::HasSubstr("<conv"));
}

TEST(Convolutions, GroupNormsLeaveTheImageChannelsLast) {
  const char* head = R"(
    g (float[n, 8, 6, 10] x) => (float[n, 12, 6, 10] y)
      <float[12, 8, 1, 1] filters = {}, float[3] scale = {}, float[3] bias = {}, float[12] scales = {}, int64[3] groups = {0, 3, -1}, int64[4] image = {0, 12, 6, 10}> {
      a = Conv(x, filters) )";
  for (const char* norm :
       {"b = Reshape(a, groups)  c = InstanceNormalization(b, scale, bias)  y = Reshape(c, image) }",
        "y = GroupNormalization <num_groups = 3> (a, scales, scales) }"}) {
    const program::Program program =
        ProgramOf(*Fused(absl::StrCat(head, norm), {.opset = 21}).model->graph().nodes()[0]);
    EXPECT_THAT(Formula(program), ::testing::Not(::testing::HasSubstr("3, -1")));
  }
}

TEST(Convolutions, WeightsAreUnpackedInOldOpsetsToo) {
  EXPECT_EQ(Outline(Fused(R"(
    g (float[n, 6, h, w] x) => (float[n, 18, ?, ?] y) <float[6, 9, 2, 3] filters = {}> {
      y = ConvTranspose <group = 2, output_padding = [1, 0], strides = [2, 1]> (x, filters)
    })",
                          {.opset = 7})),
            "<conv>");
}

TEST(Convolutions, WhatFollowsOneThatStaysKeepsItsBlockedLayout) {
  const char* text = R"(
    g (float[1, 16, 8, 8] x, float[16, 16, 1, 1] w) => (float[1, 16, 8, 8] y) { a = Conv(x, w)  sum = Add(a, a)  y = Relu(sum) })";
  EXPECT_EQ(Outline(Fused(text)), "Conv:unknown-operand Add:runtime-does-better Relu:runtime-does-better");
  EXPECT_EQ(Outline(AllFused(text)), "Conv:unknown-operand <elementwise>");
}

TEST(Convolutions, APoolAloneStays) {
  EXPECT_EQ(
      Outline(Fused(
          "g (float[1, 16, 8, 8] x) => (float[1, 16, 7, 7] y) { y = MaxPool <kernel_shape = [2, 2]> (x) }")),
      "MaxPool:runtime-does-better");
}

TEST(Conv, BlocksMoveBetweenDepthAndSpace) {
  for (const char* move : {"DepthToSpace <blocksize = 2>", "DepthToSpace <blocksize = 3, mode = \"CRD\">",
                           "SpaceToDepth <blocksize = 2>"}) {
    EXPECT_EQ(Outline(Fused(absl::StrCat(R"(
      g (float[n, 3, h, w] x) => (float[n, ?, ?, ?] y) <float[36, 3, 1, 1] filters = {}> {
        a = Conv(x, filters)  b = )",
                                         move, " (a)  y = Relu(b) }"),
                            {.sizes = {{{"n", 2}, {"h", 6}, {"w", 10}}, {{"n", 1}, {"h", 2}, {"w", 2}}}})),
              "<conv>");
  }
}

}  // namespace
}  // namespace onnx_fuse::testing
