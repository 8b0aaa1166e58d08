#include <algorithm>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/inputs/cases.h"
#include "src/inputs/shapes.h"
#include "tests/support/models.h"

namespace onnx_fuse::inputs {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Ge;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Lt;

absl::StatusOr<Outcome> AcceptAll(const Feed&) { return Outcome(); }

std::vector<Case> Cases(std::string_view text, const TestInputs& given = {}, const Probe& probe = AcceptAll) {
  return FindCheckCases(*testing::Parse(text), given, {}, probe).value();
}

constexpr std::string_view kEncoder =
    R"(g (int64[B, S] a, int64[B, S] b, int64[B, S] c) => (float[B, S, 4] y, float[B, S] m)
    <float[50, 4] words = {}, float[2, 4] kinds = {}> {
  ids = Cast<to = 6>(a)
  w = Gather(words, ids)
  k = Gather(kinds, b)
  y = Add(w, k)
  m = Cast<to = 1>(c)
})";

TEST(Inputs, KeepsIndicesWithinTheirTables) {
  const Feed feed = Cases(kEncoder)[0].feed;
  EXPECT_THAT(*feed.at("a").ToInts(), AllOf(Each(AllOf(Ge(0), Lt(50))), Contains(Gt(25))));
  EXPECT_THAT(*feed.at("b").ToInts(), AllOf(Each(AllOf(Ge(0), Lt(2))), Contains(1)));
}

TEST(Inputs, PadsTheEndOfAMaskWhateverItsName) {
  const Tensor mask = Cases(kEncoder)[0].feed.at("c");
  const std::vector<int64_t> values = *mask.ToInts();
  EXPECT_TRUE(std::ranges::is_sorted(values, std::greater()));
  EXPECT_EQ(values[mask.dims()[1]], 1);
  EXPECT_EQ(values.back(), 0);
}

TEST(Inputs, MakesAnAdditiveMaskCausal) {
  const Feed feed =
      Cases("g (float[2, 2, 2] x, float[2, 2, 2] mask) => (float[2, 2, 2] y) { y = Add(x, mask) }")[0].feed;
  const auto hidden = Lt(-1e38);
  EXPECT_THAT(*feed.at("mask").ToDoubles(), ElementsAre(0, hidden, 0, 0, 0, hidden, 0, hidden));
}

TEST(Inputs, DependOnTheSeedAlone) {
  EXPECT_EQ(Cases(kEncoder)[0].feed, Cases(kEncoder)[0].feed);
  EXPECT_NE(Cases(kEncoder)[0].feed, Cases(kEncoder, {.seed = 1})[0].feed);
}

TEST(Inputs, TryUsualSizesWhereAModelRefusesOthers) {
  const auto only_224 = [](const Feed& feed) -> absl::StatusOr<Outcome> {
    if (feed.at("x").dims()[2] == 224) return Outcome();
    return absl::InvalidArgumentError("no");
  };
  const std::vector<Case> cases =
      Cases("g (float[B, C, H, W] x) => (float[B, 2, H, W] y) <float[2, 5, 1, 1] w = {}> { y = Conv(x, w) }",
            {}, only_224);
  ASSERT_EQ(cases.size(), 3);
  EXPECT_THAT(cases[0].feed.at("x").dims(), ElementsAre(2, 5, 224, 224));
}

TEST(Inputs, RelateTheSizesOfADecoderWithACache) {
  const auto model = testing::Parse(R"(g (int64[batch, length] ids, float[batch, 2, past_length, 4] keys,
      int64[batch, "past_length + 1"] mask, float[batch, "2*length + 3"] z) => (int64[batch, length] y) { y = Identity(ids) })");
  const Shapes shapes =
      ChooseShapes(*model, {.shapes = {{"ids", {4, 5}}}, .dims = {{"past_length", 10}}}, {});
  EXPECT_THAT(shapes.at("keys"), ElementsAre(4, 2, 10, 4));
  EXPECT_THAT(shapes.at("mask"), ElementsAre(4, 15));
  EXPECT_THAT(shapes.at("z"), ElementsAre(4, 13));
}

TEST(Inputs, TakeTheChannelsOfAQuantizedFilter) {
  const auto model = testing::Parse(R"(g (float[batch, bands, frames] x) => (int32[batch, 2, frames] y)
      <uint8[2, 5, 1] w = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10}> { q, s, z = DynamicQuantizeLinear(x)  y = ConvInteger(q, w, z) })");
  EXPECT_THAT(ChooseShapes(*model, {}, {.length = 9}).at("x"), ElementsAre(1, 5, 9));
}

TEST(Inputs, GiveAnImageThreeChannelsAndASideThatItsAttentionCanAfford) {
  const std::vector<Case> cases =
      Cases(R"(g (float[batch, num_channels, height, width] x) => (float[?, ?, ?, ?, ?] y)
      <int64[1] last = {4}, int64[2] before = {2, 3}, int64[2] after = {4, 5}> {
    a = Unsqueeze(x, before)  b = Unsqueeze(x, after)  pairs = Mul(a, b)  y = ReduceSum<keepdims = 0>(pairs, last) })");
  EXPECT_THAT(cases[0].feed.at("x").dims(), ElementsAre(2, 3, 19, 21));
  EXPECT_THAT(cases[1].feed.at("x").dims(), ElementsAre(1, 3, 35, 37));
}

TEST(Inputs, RefuseWhatContradictsTheModel) {
  const auto model = testing::Parse("g (float[N, 3] x) => (float[N, 3] y) { y = Relu(x) }");
  const auto error = [&](const TestInputs& given) {
    return std::string(FindCheckCases(*model, given, {}, AcceptAll).status().message());
  };
  EXPECT_THAT(error({.shapes = {{"x", {{2, 4}}}}}),
              HasSubstr("has the shape [N,3], which [2,4] does not fit"));
  EXPECT_THAT(error({.shapes = {{"z", {{2}}}}}), HasSubstr("no input 'z'"));
  EXPECT_THAT(error({.dims = {{"M", 2}}}), HasSubstr("dimension named 'M'"));
  EXPECT_THAT(error({.dims = {{"N", int64_t{1} << 40}}}), HasSubstr("2^30"));
}

}  // namespace
}  // namespace onnx_fuse::inputs
