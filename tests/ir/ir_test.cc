#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "onnx_fuse/rewriter.h"
#include "src/ir/verify.h"
#include "tests/support/models.h"

namespace onnx_fuse::testing {
namespace {

using ::testing::ElementsAre;

TEST(Dim, ProvesOnlyWhatHoldsAtEverySize) {
  const Dim a = Dim::Named("a");
  const Dim b = Dim::Named("b");
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(Dim::ExactDiv((a + b) * a * 768, (a + b) * 64), a * 12);
  EXPECT_EQ(Dim::ExactDiv(a + 1, 2), std::nullopt);
  EXPECT_EQ(Dim::FloorDiv(a * 4 + 3, 2), a * 2 + 1);
  EXPECT_EQ(Dim::Broadcast(a, Dim::Min(a, 512)), a);
  EXPECT_NE(Dim::Broadcast(a, Dim::Min(a, 1)), Dim::Min(a, 1));
  EXPECT_NE(Dim::Broadcast(a, b), a);
  EXPECT_NE(Dim::Unknown(), Dim::Unknown());
  EXPECT_NE(Dim::Named("a+1"), a + 1);
  EXPECT_FALSE(a.IsAtLeast(1));
  EXPECT_FALSE(Dim::UnknownInteger().IsAtLeast(0));
  EXPECT_TRUE((Dim(INT64_MAX) + 1).HasUnknown());
}

TEST(Dim, RandomFormulasAgreeWithArithmetic) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const std::map<std::string_view, int64_t> sizes = {{"a", random() % 5}, {"b", random() % 5}};
    std::vector<std::pair<Dim, int64_t>> pool = {
        {Dim::Named("a"), sizes.at("a")}, {Dim::Named("b"), sizes.at("b")}, {-3, -3}, {2, 2}};
    for (int step = 0; step < 5; ++step) {
      const auto [x, i] = pool[random() % pool.size()];
      const auto [y, j] = pool[random() % pool.size()];
      const std::pair<Dim, int64_t> results[] = {{x + y, i + j},
                                                 {x - y, i - j},
                                                 {x * y, i * j},
                                                 {Dim::FloorDiv(x, 4), i >> 2},
                                                 {Dim::Min(x, y), std::min(i, j)},
                                                 {Dim::Max(x, y), std::max(i, j)}};
      const auto& [dim, number] = results[random() % 6];
      if (dim.HasUnknown()) break;
      ASSERT_EQ(dim.Evaluate([&](std::string_view name) { return sizes.at(name); }), number)
          << dim.ToString();
      ASSERT_TRUE(!dim.IsAtLeast(0) || number >= 0) << dim.ToString();
      pool.emplace_back(dim, number);
    }
  }
}

TEST(Tensor, LazyBytesAreMadeOnDemand) {
  int runs = 0;
  const Tensor tensor = Tensor::Lazy(ElementType::kUint8, {2}, {}, [&](const Tensor::Sink& sink) {
    ++runs;
    sink("a");
    sink("b");
  });
  EXPECT_EQ(runs, 0);
  EXPECT_EQ(tensor.bytes(), "ab");
  EXPECT_EQ(tensor.bytes(), "ab");
  EXPECT_EQ(runs, 1);
  tensor.Evict();
  EXPECT_THAT(*tensor.ToInts(), ElementsAre('a', 'b'));
  EXPECT_EQ(runs, 2);
}

std::string ShapeOfY(std::string_view inputs, std::string_view body) {
  const auto model = Parse(absl::StrCat("g (", inputs, ") => (float[9] y) ", body));
  const std::optional<Shape>& shape = FindValue(*model, "y").shape();
  return shape ? ToString(*shape) : "unknown";
}

TEST(Infer, FollowsSizesThroughShapeArithmetic) {
  EXPECT_EQ(
      ShapeOfY("float[b,s,768] x", R"(<int64[1] i = {0}, int64[1] heads = {12}, int64[2] rest = {-1, 64}> {
      shape = Shape(x)  batch = Gather(shape, i)  rows = Mul(batch, heads)
      target = Concat<axis=0>(rows, rest)  y = Reshape(x, target) })"),
      "[12*b,s,64]");
  EXPECT_EQ(ShapeOfY("float[b,s] x, float[1,1,5] m",
                     R"(<int64[1] open = {-1}, int64 one = {1}, int64 minus = {-1}> {
      shape = Shape(x)  wanted = Concat<axis=0>(shape, open)  keep = Equal(wanted, minus)
      target = Where(keep, one, wanted)  y = Expand(m, target) })"),
            "[b,s,5]");
  EXPECT_EQ(ShapeOfY("float[p] past, float[s] x", R"(<int64 one = {1}> {
      all = Concat<axis=0>(past, x)  start = Size(past)  end = Size(all)  y = Range(start, end, one) })"),
            "[s]");
}

TEST(Infer, FollowsPadsAsPyTorchComputesThem) {
  EXPECT_EQ(
      ShapeOfY("float[b,s] x", R"(<int64[3] rest = {2, 0, 1}, int64[2] pairs = {-1, 2}, int64[1] minus = {-1},
      int64[1] past = {-9223372036854775807}, int64[1] zero = {0}> {
      s = Shape<start=1>(x)  last_first = Concat<axis=0>(s, rest)  m = Reshape(last_first, pairs)
      r = Slice(m, minus, past, zero, minus)  t = Transpose(r)  pads = Reshape(t, minus)  y = Pad(x, pads) })"),
      "[b+1,2*s+2]");
}

TEST(Infer, BelievesAComputedReshapeSizeOnlyIfAZeroWouldNotDiffer) {
  const auto reshaped = [](std::string_view type, std::string_view target) {
    return ShapeOfY(
        absl::StrCat(type, " x, float[b,s] ids"),
        absl::StrCat(
            "<int64[1] open = {-1}, int64[1] six = {6}> { b = Shape<end=1>(ids)  s = Shape<start=1>(ids)"
            " rows = Mul(b, s)  t = Concat<axis=0>(",
            target, ")  y = Reshape(x, t) }"));
  };
  EXPECT_EQ(reshaped("float[b,s,2,3]", "b, s, six"), "[b,s,6]");
  EXPECT_EQ(reshaped("float[b,s,6]", "rows, six"), "[b*s,6]");
  EXPECT_EQ(reshaped("float[n]", "six, b, s"), "[6,b,s]");
  EXPECT_EQ(reshaped("float[n,6]", "b, open"), "[?,?]");
  EXPECT_EQ(reshaped("float[n,6]", "b, six"), "[n,6]");
}

TEST(Infer, EinsumBroadcasts) {
  const auto einsum = [](std::string_view equation) {
    return ShapeOfY("float[1,3,4] p, float[n,4,5] q",
                    absl::StrCat("{ y = Einsum<equation=\"", equation, "\">(p, q) }"));
  };
  EXPECT_EQ(einsum("...ij, ...jk -> k...i"), "[5,n,3]");
  EXPECT_EQ(einsum("bzj,bja"), "[5,3]");
  EXPECT_EQ(einsum("bZj,bjA->bZA"), "[n,3,5]");
  EXPECT_EQ(einsum("bZj,bja"), "unknown");
  EXPECT_EQ(einsum("ij,jk->ik"), "unknown");
}

TEST(Infer, NamesakesMustMeetInBothBranches) {
  const auto are_equal = [](std::string_view otherwise) {
    const auto model = Parse(absl::StrCat(R"(g (float[n] a, float[n] b, bool c) => (float[?] y) {
        y = If(c) <then_branch = t () => (float[?] p) { p = Add(a, b) }, else_branch = e () => (float[?] q) {)",
                                          otherwise, "}> }"));
    EXPECT_EQ(ToString(*FindValue(*model, "p").shape()), "[n]");
    return FindValue(*model, "a").shape() == FindValue(*model, "b").shape();
  };
  EXPECT_TRUE(are_equal("q = Mul(b, a)"));
  EXPECT_FALSE(are_equal("q = Neg(b)"));
}

TEST(Infer, KnowsWindowsAndMicrosoftOperators) {
  EXPECT_EQ(
      ShapeOfY("float[b,3,h,9] x, float[8,3,3,3] w", "{ y = Conv<pads=[1,1,1,1], strides=[1,2]>(x, w) }"),
      "[b,8,h,5]");
  EXPECT_EQ(ShapeOfY("float[1,1,4] x", "{ y = MaxPool<kernel_shape=[1], strides=[2], ceil_mode=1>(x) }"),
            "[1,1,?]");
  EXPECT_EQ(ShapeOfY("float[b,32] x, uint8[7,1,16] w, float[7] s",
                     "{ g = com.microsoft.Gelu(x)  y = com.microsoft.MatMulNBits<N=7, K=32>(g, w, s) }"),
            "[b,7]");
}

TEST(Infer, DoesNotTrustDeclaredSizes) {
  EXPECT_EQ(ShapeOfY("float[b] x", "<float[1] t> { t = Relu(x)  y = Neg(t) }"), "[b]");
  EXPECT_EQ(ShapeOfY("float[b] x", "<float[1,2] t> { t = custom.Op(x)  y = Neg(t) }"), "unknown");
  const auto model = Parse(R"(g (float["None","None"] x) => (float[] y) { y = Relu(x) })");
  EXPECT_NE(FindValue(*model, "x").shape()->at(0), FindValue(*model, "x").shape()->at(1));
}

TEST(Infer, KeepsOnlyTheSizesThatALoopKeeps) {
  EXPECT_EQ(ShapeOfY("float[b,2] x, int64 n, bool c", R"({
      y = Loop(n, c, x) <body = b (int64 i, bool go, float[b,2] v) => (bool more, float[b,2] w) {
        more = Identity(go)  w = Concat<axis=1>(v, v) }> })"),
            "[b,?]");
}

TEST(Graph, SortsNodesAndNamesThemUniquely) {
  const auto model = Parse(
      "g (float[2] x) => (float[2] y) { [n] y = Neg(b)  [n] b = Abs(a)  a = Relu(x)  [n_1] z = Exp(x) }");
  std::vector<std::string> names;
  for (const Node* node : model->graph().nodes()) names.push_back(node->name());
  EXPECT_THAT(names, ElementsAre("Relu_2", "n_2", "n", "n_1"));
}

TEST(Graph, CountsCapturesAsUses) {
  const auto model = Parse(R"(g (float[2] x, bool c) => (float[2] y) {
      y = If(c) <then_branch = t () => (float[2] r) { r = Neg(a) }, else_branch = e () => (float[2] r) { r = Abs(x) }>
      a = Relu(x) })");
  EXPECT_EQ(Ops(model->graph()), "Relu If[Neg][Abs]");
  const Value& a = FindValue(*model, "a");
  EXPECT_TRUE(a.is_captured());
  EXPECT_EQ(a.sole_consumer(), nullptr);
  EXPECT_THAT(model->graph().nodes()[1]->captures(), ElementsAre(&a, &FindValue(*model, "x")));
}

TEST(Rewriter, HandsOverNameAndProvenance) {
  const auto model = Parse("g (float[2] x) => (float[2] y) { [first] a = Neg(x)  [second] y = Abs(a) }");
  Value& old = FindValue(*model, "y");
  Rewriter::Replace(&old, Rewriter(*old.producer()).Op("Abs", {&FindValue(*model, "x")}));
  const Value& y = *model->graph().outputs()[0];
  EXPECT_EQ(Ops(model->graph()), "Abs");
  EXPECT_EQ(y.name(), "y");
  EXPECT_THAT(y.producer()->origins(), ElementsAre("first", "second"));
  EXPECT_EQ(y.origins().at(0).node, "second");
  EXPECT_THAT(*Serialize(*model), ::testing::HasSubstr("fused_names\x12\x0c"
                                                       "first,second"));
  EXPECT_TRUE(Verify(*model).ok());
}

TEST(Rewriter, VerifyNamesThePassThatBrokeTheGraph) {
  const Pass breaker =
      NodePass("breaker", "", [](Node& node, PassContext&) { Rewriter::SetInput(node, 0, node.output()); });
  const auto result =
      FuseBytes(ModelBytes("g (float[2] x) => (float[2] y) { y = Abs(x) }"), {.verify = true}, {{{breaker}}});
  EXPECT_THAT(result.status().message(), ::testing::StartsWith("pass breaker: a cycle"));
}

}  // namespace
}  // namespace onnx_fuse::testing
