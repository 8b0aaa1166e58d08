// What the runtime can be given, and what it may do in return.
#include "onnx_fuse/bench.h"
#include "src/inputs/npz.h"
#include "tests/check/fixture.h"

namespace onnx_fuse::check {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::Not;
using RuntimeTest = CheckTest;

constexpr std::string_view kCustom =
    R"(<ir_version: 10, opset_import: ["" : 20, "test" : 1]> g (float[N] x) => (float[N] y) { y = test.Twice(x) })";

TEST_F(RuntimeTest, LoadsTheUsersOps) {
  const Path model = Write(kCustom);
  EXPECT_THAT(Check(model, model, options_).status().message(), HasSubstr("nothing was compared"));
  options_.runtime.custom_ops = {ONNX_FUSE_TEST_OPS};
  EXPECT_THAT(CheckChange(kCustom, "test.Twice(x)", "Add(x, x)"), Passes());
  EXPECT_THAT(CheckChange(kCustom, "test.Twice(x)", "Mul(x, x)"), Not(Passes()));
  EXPECT_EQ(Bench(model, model, {.threads = 1, .seconds = 0, .runtime = options_.runtime}).value().rounds,
            10);
}

TEST_F(RuntimeTest, GivesAVerdictAfterACrash) {
  options_.runtime.custom_ops = {ONNX_FUSE_TEST_OPS};
  EXPECT_THAT(Failures(CheckChange(kCustom, "Twice", "Crash")),
              HasSubstr("runs: case 1: ONNX Runtime crashed"));
  options_.inputs.shapes["x"] = {{4}};
  const Path crashing = Write(absl::StrReplaceAll(kCustom, {{"Twice", "Crash"}}));
  EXPECT_THAT(Check(crashing, crashing, options_).status().message(), HasSubstr("ONNX Runtime crashed"));
}

TEST_F(RuntimeTest, NamesARuntimeThatIsNone) {
  const Path model = Write("g (float[2] x) => (float[2] y) { y = Neg(x) }");
  const auto error = [&](const Path& library) {
    options_.runtime.library = library;
    return std::string(CheckAlone(model, options_).status().message());
  };
  EXPECT_THAT(error(folder_ / "gone.so"), HasSubstr("gone.so: No such file"));
  EXPECT_THAT(error(folder_ / "."), HasSubstr("holds no libonnxruntime.so"));
  EXPECT_THAT(error(ONNX_FUSE_TEST_OPS), HasSubstr("is not ONNX Runtime"));
  EXPECT_THAT(error(model), HasSubstr("0.onnx: "));
  EXPECT_EQ(error("bundled"), "");
}

TEST_F(RuntimeTest, FindsALengthThatLeavesFrames) {
  const Path model = Write(R"(g (float[B, N] x) => (float[B, ?, 160] y)
      <int64[1] zero = {0}, int64[1] one = {1}, int64[1] lead = {240}, int64[1] end = {1000000},
       int64[3] frames = {0, -1, 160}> {
    a = Slice(x, zero, lead, one)
    b = Slice(x, lead, end, one)
    f = Reshape(b, frames)
    s, y = Scan<num_scan_inputs = 1, scan_input_axes = [1], scan_output_axes = [1],
                body = b (float[B, ?] p, float[B, 160] c) => (float[B, ?] q, float[B, 160] o) { q = Identity(p) o = Neg(c) }>(a, f)
  })");
  const CheckResult result = Compared(model, Fused(model));
  EXPECT_THAT(result, Passes());
  EXPECT_EQ(result.outputs.at(0).detail, "");
}

TEST_F(RuntimeTest, NeverReflectsMoreThanThereIs) {
  const CheckResult result =
      CheckChange(R"(g (float[1, N] x) => (float[1, ?] y) <int64[4] pads = {0, 300, 0, 300}> {
    p = Pad<mode = "reflect">(x, pads) y = Neg(p) })",
                  "y = Neg(p)", "n = Neg(p) y = Identity(n)");
  EXPECT_THAT(result, Passes());
  EXPECT_THAT(result.cases, Each("x[1,512]"));
}

TEST_F(RuntimeTest, GivesAStridedModelManySamples) {
  const Path model = Write(
      "g (float[1, 1, N] x) => (float[1, 2, ?] y) <float[2, 1, 4] w = {}> { y = Conv<strides = [160]>(x, w) "
      "}");
  EXPECT_THAT(Compared(model, model).cases, Contains("x[1,1,3040]"));
}

TEST_F(RuntimeTest, FeedsAStreamingModelWithUnnamedSizes) {
  const Path model = Write(R"(g (float[?, ?] input, float[2, ?, 128] state) => (float[2, ?, 128] next)
      <int64[3] frames = {0, 9, 64}, int64[2] flat = {0, -1}, float[576, 128] w = {}> {
    f = Reshape(input, frames)
    r = Reshape(f, flat)
    m = MatMul(r, w)
    next = Add(state, m)
  })");
  EXPECT_THAT(Compared(model, model).cases, Contains("input[2,576] state[2,2,128]"));
}

TEST_F(RuntimeTest, FeedsSequencesMapsAndOptionals) {
  options_.failing_input = folder_ / "failing.npz";
  const auto expect_told_apart = [&](std::string_view text, std::string_view from, std::string_view to) {
    options_.inputs.files.clear();
    EXPECT_THAT(CheckChange(text, from, from), Passes());
    const CheckResult result = CheckChange(text, from, to);
    ASSERT_EQ(result.outputs.at(0).status, "mismatch");
    options_.inputs.files = {result.failing_input};
    EXPECT_EQ(CheckChange(text, from, to).outputs.at(0).status, "mismatch");
  };
  expect_told_apart("g (seq(float[N, 2]) s) => (float[N, 2] y) <int64 i = {0}> { y = SequenceAt(s, i) }",
                    "{0}", "{2}");
  expect_told_apart(R"(<ir_version: 10, opset_import: ["" : 20, "ai.onnx.ml" : 3]>
      g (map(string, float) m) => (float[1, 2] y) { y = ai.onnx.ml.DictVectorizer<string_vocabulary = ["p", "q"]>(m) })",
                    R"("p", "q")", R"("q", "p")");
  constexpr std::string_view kOptional = R"(g (optional(float[2]) o, float[2] x) => (float[2] y) {
    has = OptionalHasElement(o)
    y = If(has)<then_branch = t () => (float[2] a) { g = OptionalGetElement(o) a = Add(g, x) },
                else_branch = e () => (float[2] b) { b = Neg(x) }>
  })";
  expect_told_apart(kOptional, "Add", "Sub");
  expect_told_apart(kOptional, "Neg", "Exp");
}

TEST_F(RuntimeTest, SavesInputsOfAnyName) {
  inputs::Feed feed;
  for (const std::string& name :
       {std::string("/encoder/x"), std::string("C:\\x"), std::string("../x/"), std::string(700, 'n')})
    feed.emplace(name, Tensor::Ints({std::ssize(name)}));
  EXPECT_EQ(inputs::ReadNpz(folder_.Write("saved.npz", inputs::EncodeNpz(feed).value())).value(), feed);
}

TEST_F(RuntimeTest, BeginsNoLineWithAName) {
  const std::string text =
      R"(g (float[4] "::error::x") => (float[4] "::error::y") { ["::error::n"] "::error::y" = Neg("::error::x") })";
  for (const CheckResult& result :
       {CheckChange(text, "Neg", "Abs"), CheckAlone(Write(text), options_).value()}) {
    const std::string page = Render(result, ResultFormat::kText);
    EXPECT_THAT(page, HasSubstr("error::y"));
    EXPECT_THAT(page, Not(::testing::ContainsRegex("(^|\n) *::")));
  }
}

}  // namespace
}  // namespace onnx_fuse::check
