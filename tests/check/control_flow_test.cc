// A fault within an If, Loop or Scan is named by its own node.
#include "tests/check/fixture.h"

namespace onnx_fuse::check {
namespace {

using ControlFlowTest = CheckTest;

constexpr std::string_view kBranches = R"(g (float[N, 8] x, bool c) => (float[N, 8] y) <float k = {0.5}> {
  t = Tanh(x)
  [choice] o = If(c) <
    then_branch = yes () => (float[N, 8] p) { a = Sin(t) [scale] b = Mul(a, k) p = Cos(b) },
    else_branch = no () => (float[N, 8] q) { [negate] d = Neg(t) q = Exp(d) }>
  y = Add(o, x)
})";

TEST_F(ControlFlowTest, LooksIntoTheBranchThatWasTaken) {
  const CheckResult::Divergence found = CheckChange(kBranches, "{0.5}", "{0.6}").divergence.value();
  EXPECT_EQ(found.node, "scale");
  EXPECT_EQ(found.tensor, "b");
  EXPECT_THAT(found.detail, HasSubstr("in the then branch of If choice"));
  EXPECT_EQ(CheckChange(kBranches, "Neg", "Abs").divergence.value().node, "negate");
}

TEST_F(ControlFlowTest, LooksIntoAFusedBranch) {
  const Path faulty = Fused(Write(absl::StrReplaceAll(kBranches, {{"Neg", "Abs"}})));
  const CheckResult::Divergence found = Compared(Write(kBranches), faulty).divergence.value();
  EXPECT_EQ(found.tensor, "q");
  EXPECT_EQ(found.op, "onnx_fuse.Fused");
}

TEST_F(ControlFlowTest, BlamesTheIfForAnotherCondition) {
  EXPECT_EQ(
      CheckChange(kBranches, "[choice] o = If(c)", "n = Not(c) [choice] o = If(n)").divergence.value().node,
      "choice");
}

TEST_F(ControlFlowTest, ComparesAnUnstableBranchStageByStage) {
  constexpr std::string_view kText = R"(g (float[99] x, bool c) => (float[99] y, float z) <float k = {1e9}> {
    [choice] y, z = If(c) <
      then_branch = yes () => (float[99] p, float one) {
        s = Sigmoid(x) m = Mul(s, k) w = Sin(m) p = Neg(w) one = Constant<value_float = 1.0>()
      },
      else_branch = no () => (float[99] q, float top) { q = Exp(x) top = ReduceMax<keepdims = 0>(x) }>
  })";
  const CheckResult respelled = CheckChange(kText, "s = Sigmoid(x)", "e = Exp(x) s = Softsign(e)");
  EXPECT_THAT(respelled, Passes());
  EXPECT_THAT(respelled.outputs[0].detail, HasSubstr("stages"));
  const CheckResult::Divergence found = CheckChange(kText, "p = Neg", "[last] p = Abs").divergence.value();
  EXPECT_EQ(found.node, "last");
  EXPECT_THAT(found.detail, HasSubstr("in the then branch of If choice"));
}

// The branch that halves is only taken from iteration 5 on.
constexpr std::string_view kLoop = R"(g (float[N, 8] x) => (float[N, 8] y, float[?, N, 8] all)
    <int64 trips = {9}, int64 late = {4}, float k = {0.5}> {
  none = SequenceEmpty()
  [repeat] y, kept, all = Loop(trips, "", x, none) <body = step (int64 i, bool go, float[N, 8] v, seq(float[N, 8]) s) =>
      (bool more, float[N, 8] w, seq(float[N, 8]) longer, float[N, 8] each) {
    more = Identity(go)
    longer = SequenceInsert(s, v)
    [wave] a = Sin(v)
    is_late = Greater(i, late)
    [choice] w = If(is_late) <
      then_branch = yes () => (float[N, 8] p) { [halve] h = Mul(a, k) p = Add(h, x) },
      else_branch = no () => (float[N, 8] q) { q = Add(a, x) }>
    [note] each = Erf(a)
  }>
})";

TEST_F(ControlFlowTest, FindsTheIterationAndTheNodeAtAnyDepth) {
  EXPECT_EQ(CheckChange(kLoop, "Sin", "Tanh").divergence.value().node, "wave");
  EXPECT_EQ(CheckChange(kLoop, "Erf", "Tanh").divergence.value().node, "note");
  const CheckResult::Divergence found = CheckChange(kLoop, "{0.5}", "{0.6}").divergence.value();
  EXPECT_EQ(found.node, "halve");
  EXPECT_THAT(found.detail, HasSubstr("in iteration 5 of Loop repeat, in the then branch of If choice"));
}

TEST_F(ControlFlowTest, BlamesTheLoopForAnotherTripCount) {
  EXPECT_EQ(CheckChange(kLoop, "{9}", "{8}").divergence.value().node, "repeat");
}

TEST_F(ControlFlowTest, LooksIntoAScan) {
  const CheckResult result =
      CheckChange(R"(g (float[8] first, float[8, 6] x) => (float[8] y, float[6, 8] all) {
    [scan] y, all = Scan(first, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
        body = step (float[8] v, float[8] column) => (float[8] w, float[8] each) {
      s = Add(v, column) [squash] w = Tanh(s) each = Neg(w) }>
  })",
                  "Tanh", "Erf");
  EXPECT_EQ(result.divergence.value().node, "squash");
}

}  // namespace
}  // namespace onnx_fuse::check
