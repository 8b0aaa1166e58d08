#include "absl/strings/str_cat.h"
#include "tests/simplify/simplify.h"

namespace onnx_fuse::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string Error(std::string_view text, const Options& options, int opset = 17) {
  return std::string(FuseBytes(ModelBytes(text, opset), options).status().message());
}

TEST(ControlFlow, AConstantIfBringsItsInitializersAlong) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[b,2] x) => (float[b,2] y, float[2] z) <int64[1] two = {2}> {
      s = Shape<start=1>(x)  c = Equal(s, two)
      y, z = If(c) <then_branch = t () => (float[b,2] r, float[2] w) <float[2] w = {3, 4}> { r = Mul(x, w) },
                    else_branch = e () => (float[b,2] r, float[2] v) <float[2] v = {5, 6}> { r = Add(x, v) }> })")),
            "Mul");
}

TEST(ControlFlow, BodiesAreSimplifiedAndKeepTheirOutputs) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[2] x) => (float[2] y, float[?,2] all) <int64 n = {3}, bool yes = {1}> {
      r = Relu(x)
      y, all = Loop(n, yes, r) <body = b (int64 i, bool go, float[2] v) => (bool more, float[2] w, float[2] each)
          <float two = {2}, bool no = {0}> {
        more = Not(no)  e = Exp(two)  each = Relu(x)  same = Identity(v)  w = Mul(same, e) }> })")),
            "Relu Loop[Identity Identity Mul]");
  EXPECT_EQ(Ops(Simplify(R"(g (float[2] first, float[s,2] x) => (float[2] y) {
      y = Scan(first, x) <num_scan_inputs = 1, body = b (float[2] sum, float[2] row) => (float[2] next) {
        shape = Shape(sum)  same = Reshape(row, shape)  next = Add(sum, same) }> })")),
            "Scan[Add]");
}

TEST(ControlFlow, AGrowingLoopValueKeepsItsShapeComputed) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[1] x) => (float[?] y, int64[?,1] sizes) <int64 n = {3}> {
      y, sizes = Loop(n, "", x) <body = b (int64 i, bool go, float[?] v) => (bool go, float[?] w, int64[1] size) {
        size = Shape(v)  w = Concat<axis=0>(v, v) }> })")),
            "Loop[Shape Concat]");
}

TEST(ControlFlow, SingleIterationsAndKnownSequencesBecomePlainNodes) {
  EXPECT_EQ(Ops(Simplify(
                R"(g (float[b,2] x) => (float[b] y) <int64 zero = {0}, int64 one = {1}, int64 last = {-1}> {
      parts = SplitToSequence<axis=1, keepdims=0>(x)  p = SequenceAt(parts, zero)  q = SequenceAt(parts, last)
      empty = SequenceEmpty()
      list = Loop(one, "", empty) <body = b (int64 i, bool go, seq(float[]) old) => (bool go, seq(float[]) new) {
        d = Sub(p, q)  new = SequenceInsert(old, d) }>
      y = SequenceAt(list, zero) })")),
            "Split Squeeze Squeeze Sub");
}

constexpr std::string_view kFunctionsHeader = R"(<ir_version: 9, opset_import: ["": 17, "local": 1]> )";
constexpr std::string_view kFunction = R"( <domain: "local", opset_import: ["": 17, "local": 1]> )";

TEST(Functions, AreInlinedWithTheirAttributesAndDefaults) {
  const FuseResult result = Simplify(absl::StrCat(
      kFunctionsHeader,
      "g (float[4] x) => (float[4] y) { [call] t = local.Outer<slope=0.5>(x)  y = local.Inner(t) }",
      kFunction, "Outer <slope> (x) => (y) { t = Neg(x)  y = local.Inner<a: float = @slope>(t) }", kFunction,
      "Inner <a: float = 0.25> (x, low) => (y) { t = LeakyRelu<alpha: float = @a>(x)  y = Clip(t, low) }"));
  EXPECT_EQ(Ops(result), "Neg LeakyRelu Clip LeakyRelu Clip");
  EXPECT_THAT(result.model->graph().nodes()[1]->origins(), ElementsAre("call"));
  EXPECT_EQ(result.model->FindFunction("local", "Inner"), nullptr);
  EXPECT_EQ(result.model->opset("local"), 0);
}

TEST(Functions, RecursionAndExponentialGrowthAreRefused) {
  std::string text = absl::StrCat(kFunctionsHeader, "g (float x) => (float y) { y = local.F0(x) }");
  EXPECT_THAT(Error(absl::StrCat(text, kFunction, "F0 (x) => (y) { y = local.F0(x) }"), {}),
              HasSubstr("calls itself"));
  for (int i = 0; i < 40; ++i) {
    absl::StrAppend(&text, kFunction, "F", i, " (x) => (y) { t = local.F", i + 1, "(x)  y = local.F", i + 1,
                    "(t) }");
  }
  EXPECT_THAT(Error(text, {}), HasSubstr("expand to more than"));
}

constexpr std::string_view kTwoOutputs = R"(g (float[b,s] x, float[b,1] z) => (float[b,s] y, int64[1] size) {
    r = Relu(x)  y = Mul(r, z)  size = Shape<end=1>(z) })";

TEST(Options, InputShapesPinEveryUseOfASize) {
  const FuseResult result = Simplify(kTwoOutputs, {.options = {.input_shapes = {{"x", {5, -1}}}}});
  EXPECT_EQ(Ops(result), "Relu Mul");
  const FuseResult saved = FuseBytes(*Serialize(*result.model), {}, {}).value();
  EXPECT_EQ(ToString(*FindValue(*saved.model, "x").shape()), "[5,s]");
  EXPECT_EQ(ToString(*FindValue(*saved.model, "z").shape()), "[5,1]");
  EXPECT_THAT(Error(kTwoOutputs, {.input_shapes = {{"x", {5}}}}), HasSubstr("[b,s], which cannot be [5]"));
  EXPECT_THAT(Error(kTwoOutputs, {.input_shapes = {{"q", {5}}}}), HasSubstr("the inputs are 'x', 'z'"));
}

// 10 × 0.7 is 6 to the newest runtime's inference, and 7 to its kernel.
TEST(Options, InputShapesAreRefusedWhereAResizeWouldBeMisjudged) {
  constexpr std::string_view kText =
      R"(g (float[1, H] x) => (float[1, ?] y) <float[1] one = {1}, float[1] k = {0.7}> {
    scales = Concat<axis = 0>(one, k) [shrink] y = Resize(x, , scales) })";
  EXPECT_THAT(Error(kText, {.input_shapes = {{"x", {1, 10}}}}), HasSubstr("'shrink' and computes another"));
  EXPECT_EQ(Ops(Simplify(kText, {.options = {.input_shapes = {{"x", {1, 11}}}}})), "Resize");
}

TEST(Options, OutputsKeepOnlyWhatIsNamed) {
  EXPECT_EQ(Ops(Simplify(kTwoOutputs, {.options = {.outputs = {"size"}}})), "Shape");
  EXPECT_EQ(Ops(FuseBytes(ModelBytes(kTwoOutputs), {.outputs = {"r"}}, {}).value()), "Relu");
  EXPECT_THAT(Error(kTwoOutputs, {.outputs = {"q"}}), HasSubstr("the outputs are 'y', 'size'"));
}

TEST(Options, PassesCanBeChosenAndPrinted) {
  constexpr std::string_view kText =
      "g (float[2] x) => (float[2] y) <float[512] w = {}> { i = Identity(x)  dead = Neg(w)  y = Relu(i) }";
  EXPECT_EQ(Ops(Optimize(kText, {.options = {.passes = {"dead-code"}}})), "Identity Relu");
  std::string log;
  const Options options = {.target = Target::kStandard,
                           .skip = {"dead-code", "fold-constants"},
                           .print_ir_after = {"no-ops"},
                           .log = [&](std::string_view text) { log += text; }};
  EXPECT_EQ(Ops(Optimize(kText, {.options = options})), "Neg Relu");
  EXPECT_THAT(log,
              ::testing::AllOf(HasSubstr("# IR after no-ops"), HasSubstr("Relu (x)"), HasSubstr("elided")));
  EXPECT_THAT(Error(kText, {.skip = {"typo"}}), HasSubstr("no pass named 'typo'"));
}

TEST(Options, OpsetConversionKeepsTheMeaningOrRefuses) {
  for (const std::string_view mode : {"nearest", "linear"}) {
    const FuseResult result =
        Simplify(absl::StrCat(R"(g (float[1,1,4,5] x) => (float[1,1,?,?] y) <float[4] s = {1, 1, 1.7, 2.5}> {
        [up] r = Resize<mode=")",
                              mode, R"(">(x, s)  y = Clip<min=0.5>(r) })"),
                 {.options = {.opset = 18}, .opset = 10});
    EXPECT_EQ(result.model->opset(), 18);
    EXPECT_THAT(result.model->graph().nodes()[0]->origins(), ElementsAre("up"));
  }
  constexpr std::string_view kSoftmax = "g (float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis=1>(x) }";
  Simplify(kSoftmax, {.options = {.opset = 13}, .opset = 11});
  const FuseResult lowered = Simplify(
      "g (float[2,3] x) => (float[2,3,1] y) { s = Softmax<axis=-1>(x)  y = Unsqueeze<axes=[-1]>(s) }",
      {.options = {.opset = 10}, .opset = 11});
  EXPECT_EQ(lowered.model->graph().nodes()[1]->Ints("axes"), std::vector<int64_t>{2});
  EXPECT_THAT(Error(kSoftmax, {.opset = 11}), HasSubstr("other axes"));
  EXPECT_THAT(Error(kSoftmax, {.opset = 999}), HasSubstr("must be from 7"));
  EXPECT_THAT(Error("g (float[2,3] x, int64[1] axes = {0}) => (float[?,?] y) { y = ReduceMax(x, axes) }",
                    {.opset = 17}, 18),
              HasSubstr("need a constant"));
  EXPECT_THAT(Error("g (int64[2] x) => (int64[?,?] y) { y = Flatten(x) }", {.opset = 8}, 9),
              HasSubstr("on integers"));
}

// Within a function, the runtime reads the missing stash_type and dies.
TEST(Options, AnInputThatCrashesTheRuntimeDoesNotCrashUs) {
  EXPECT_EQ(Error(R"(<ir_version: 9, opset_import: ["": 14, "com.microsoft": 1]>
      g (float[2,4] x, float[4] s) => (float[2,4] y) { y = com.microsoft.Norm(x, s) }
      <domain: "com.microsoft", opset_import: ["": 14]> Norm (x, s) => (y) { y = LayerNormalization(x, s) })",
                  {}),
            "");
}

TEST(Options, AResultWithAWeightInABranchIsNotRefused) {
  std::string ones = "1";
  for (int i = 1; i < 4096; ++i) ones += ",1";
  EXPECT_EQ(Error(R"(g (float[4096] x, bool c) => (float[4096] y) {
      y = If(c) <then_branch = t () => (float[4096] p) { w = Constant <value = float[4096] {)" +
                      ones + R"(}> ()  p = Pow(w, x) },
                 else_branch = e () => (float[4096] q) { q = Neg(x) }> })",
                  {}),
            "");
}

TEST(Options, AResultThatWouldNotLoadIsRefused) {
  EXPECT_THAT(
      Error("g (float[n] x, float[3] z) => (float[?] y) { y = Add(x, z) }", {.input_shapes = {{"x", {2}}}}),
      HasSubstr("ONNX Runtime would not load the result"));
  // As in Silero VAD. Pinned, the inner If takes a branch whose result has too few axes for the LSTM.
  constexpr std::string_view kBranches = R"(g (float[1,n,4] x, bool c) => (float[?,?,?] y)
      <int64[1] one = {1}, int64[1] zero = {0}, float[1,8,4] w = {}, float[1,8,2] u = {}> {
      y = If(c) <then_branch = t () => (float[?,?,?] p) { p = Neg(x) }, else_branch = e () => (float[?,?,?] q) {
        n = Shape<start=1, end=2>(x)  fits = Equal(n, one)
        v = If(fits) <then_branch = a () => (float[] r) { r = Identity(x) },
                      else_branch = b () => (float[] s) { s = Squeeze(x, zero) }>
        all, q = LSTM<hidden_size=2>(v, w, u) }> })";
  EXPECT_EQ(Error(kBranches, {.input_shapes = {{"x", {1, 1, 4}}}}), "");
  EXPECT_THAT(Error(kBranches, {.input_shapes = {{"x", {1, 3, 4}}}}), HasSubstr("must have rank 3"));
  // Nothing can be said of one whose input does not load either.
  EXPECT_EQ(
      Error(
          R"(<ir_version: 9, opset_import: ["": 17, "custom": 1]> g (float[2] x) => (float[2] y) { y = custom.Op(x) })",
          {}),
      "");
}

}  // namespace
}  // namespace onnx_fuse::testing
