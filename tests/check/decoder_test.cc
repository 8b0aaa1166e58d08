#include "src/inputs/decoder.h"

#include "onnx_fuse/bench.h"
#include "onnx_fuse/tune.h"
#include "src/inputs/npz.h"
#include "tests/check/fixture.h"

namespace onnx_fuse::check {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using DecoderTest = CheckTest;

// As GenAI's builder writes it, which leaves even the size of a head dynamic.
constexpr std::string_view kDecoder = R"(g (int64[B, S] ids, int64[B, total] mask,
    float[B, 1, past, D] "past_key_values.0.key", float[B, 1, past, D] "past_key_values.0.value") =>
    (float[B, S, 256] logits, float[B, 1, total, D] "present.0.key", float[B, 1, total, D] "present.0.value")
    <float[256, 32] words = {}, float[32] gain = {}, float[32, 96] w = {}, float[48, 256] head = {},
     int64[1] one = {1}, float k = {0.1}> {
  e = Gather(words, ids)
  n = SimplifiedLayerNormalization<epsilon = 1e-5, stash_type = 1>(e, gain)
  m = MatMul(n, w)
  qkv = Mul(m, k)
  count = ReduceSum(mask, one)
  last = Sub(count, one)
  lasts = Cast<to = 6>(last)
  width = Shape<start = 1>(mask)
  length = Cast<to = 6>(width)
  a, "present.0.key", "present.0.value" = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
      qkv, , , "past_key_values.0.key", "past_key_values.0.value", lasts, length)
  logits = MatMul(a, head)
})";

TEST_F(DecoderTest, ChecksAPromptAndTheStepsAfterIt) {
  const Path model = Write(kDecoder);
  const CheckResult result = Compared(model, Fused(model));
  EXPECT_THAT(result, Passes());
  EXPECT_THAT(result.cases.at(1), HasSubstr("ids[1,70] mask[1,70] past_key_values.0.key[1,1,0,24]"));
  EXPECT_THAT(result.cases.back(), HasSubstr("ids[2,1] mask[2,22] past_key_values.0.key[2,1,21,24]"));
}

TEST_F(DecoderTest, ContinuesAGivenPrompt) {
  const inputs::Feed prompt = {{"ids", Tensor::From<int64_t>(ElementType::kInt64, {1, 3}, {7, 8, 9})}};
  options_.inputs.files = {folder_.Write("prompt.npz", inputs::EncodeNpz(prompt).value())};
  // A prompt never reads the cache, so only a step shows that the two are mixed up.
  const CheckResult result =
      CheckChange(kDecoder, R"(, "past_key_values.0.key", "past_key_values.0.value", l)",
                  R"(, "past_key_values.0.value", "past_key_values.0.key", l)");
  EXPECT_EQ(result.cases.size(), 4);
  EXPECT_THAT(result.outputs.at(0).detail, HasSubstr("case 2: "));
}

TEST_F(DecoderTest, AllowsForAnAccuracyLevelButNotForScalesInBfloat16) {
  const Path int4 =
      Fused(Write(R"(g (float[N, 64] x) => (float[N, 128] y) <float[64, 128] w = {}> { y = MatMul(x, w) })"),
            {.precision = Precision::kInt4, .skip = {"fuse-regions"}});
  const CheckResult result = Compared(int4, Fused(int4));
  EXPECT_THAT(result, Passes());
  EXPECT_EQ(result.outputs.at(0).precision, "float32");
}

TEST_F(DecoderTest, TimesThePromptAndTheNextTokenApart) {
  const Path model = Write(kDecoder);
  BenchOptions options{.ops_library = options_.ops_library, .threads = 1, .seconds = 0};
  const BenchResult result = Bench(model, Fused(model), options).value();
  EXPECT_THAT(result.inputs, HasSubstr("ids[1,128] mask[1,128]"));
  ASSERT_NE(result.next_token, nullptr);
  EXPECT_THAT(result.next_token->inputs, HasSubstr("ids[1,1] mask[1,129]"));
  EXPECT_THAT(Render(result, ResultFormat::kText), HasSubstr("Next token: Speedup"));

  options.inputs.dims = {{"past", 40}, {"S", 1}};
  const BenchResult given = BenchAlone(model, options).value();
  EXPECT_THAT(given.inputs, HasSubstr("ids[1,1] mask[1,41]"));
  EXPECT_EQ(given.next_token, nullptr);
}

TEST_F(DecoderTest, IsTunedForItsNextToken) {
  options_.gates = {{Metric::kCosine, 0.5}};
  const TuneResult result = Tune(Write(kDecoder), folder_ / "tuned.onnx", {{}, options_, false, 0}).value();
  EXPECT_THAT(result.timed_inputs, HasSubstr("ids[1,1] mask[1,129]"));
  EXPECT_THAT(result.trials, Contains(Field(&TuneResult::Trial::precision, Precision::kInt4)));
}

TEST(Decoder, LeavesTheEncodersLengthToAPrompt) {
  const auto model = testing::Parse(R"(g (int64[B, S] ids, float[B, E, 3] encoder_hidden_states,
      float[B, 1, P, 3] past_decoder_key, float[B, 1, E, 3] past_encoder_key) =>
      (float[B, S, 3] logits, float[B, 1, P, 3] present_decoder_key, float[B, 1, E, 3] present_encoder_key)
      <float[3, 3] words = {}> {
    logits = Gather(words, ids)
    present_decoder_key = Neg(past_decoder_key)
    present_encoder_key = Neg(past_encoder_key)
  })");
  const inputs::Decoder decoder = inputs::Decoder::Of(*model).value();
  inputs::Constraints constraints;
  decoder.AskForPrompt(constraints);
  const inputs::Shapes shapes = inputs::ChooseShapes(*model, constraints, {.length = 5});
  EXPECT_THAT(shapes.at("past_decoder_key"), ElementsAre(1, 1, 0, 3));
  EXPECT_THAT(shapes.at("encoder_hidden_states"), ElementsAre(1, 5, 3));
  EXPECT_TRUE(decoder.IsPrompt(shapes));
}

TEST(Decoder, AdvancesTheTokenTheMaskThePositionAndTheCache) {
  const auto model = testing::Parse(R"(g (int64[B, S] ids, float[B, 1, S, T] mask, int64[B, S] position_ids,
      float[B, P, 1] past_0, bool[1] use_cache_branch) => (float[B, S, 3] logits, float[B, T, 1] present_0)
      <float[3, 3] words = {}> { e = Gather(words, ids) logits = Identity(e) z = Add(e, mask) present_0 = Neg(past_0) })");
  const auto make = [](ElementType type, const std::vector<int64_t>& dims,
                       const std::vector<double>& values) { return inputs::FromDoubles(type, dims, values); };
  const inputs::Feed prompt = {{"ids", make(ElementType::kInt64, {1, 2}, {0, 0})},
                               {"mask", make(ElementType::kFloat32, {1, 1, 2, 2}, {0, -9, -9, 0})},
                               {"position_ids", make(ElementType::kInt64, {1, 2}, {0, 1})},
                               {"past_0", make(ElementType::kFloat32, {1, 0, 1}, {})},
                               {"use_cache_branch", make(ElementType::kBool, {1}, {0})}};
  const inputs::Outputs outputs = {{"logits", {make(ElementType::kFloat32, {1, 2, 3}, {9, 0, 0, 0, 1, 5})}},
                                   {"present_0", {make(ElementType::kFloat32, {1, 2, 1}, {3, 4})}}};
  const inputs::Feed next = inputs::Decoder::Of(*model).value().Next(prompt, outputs).value();
  EXPECT_THAT(*next.at("ids").ToDoubles(), ElementsAre(2));
  EXPECT_THAT(*next.at("mask").ToDoubles(), ElementsAre(-9, 0, 0));
  EXPECT_THAT(*next.at("position_ids").ToDoubles(), ElementsAre(2));
  EXPECT_THAT(*next.at("past_0").ToDoubles(), ElementsAre(3, 4));
  EXPECT_THAT(*next.at("use_cache_branch").ToDoubles(), ElementsAre(1));
}

}  // namespace
}  // namespace onnx_fuse::check
