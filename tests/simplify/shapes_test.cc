#include "absl/strings/str_cat.h"
#include "tests/simplify/simplify.h"

namespace onnx_fuse::testing {
namespace {

const Trial kWithEmptySizes = {.sizes = {{}, {{"b", 1}, {"s", 1}}, {{"b", 0}}, {{"s", 0}}}};

TEST(Shapes, ReshapeTargetsBecomeConstantAndSizesStayDynamic) {
  const FuseResult result = Simplify(R"(g (float[b,s,6] x) => (float[b,s,2,3] y)
      <int64 zero = {0}, int64 one = {1}, int64[1] axes = {0}, int64[2] tail = {2, 3}> {
      r = Relu(x)  shape = Shape(r)  b0 = Gather(shape, zero)  s0 = Gather(shape, one)
      b1 = Unsqueeze(b0, axes)  s1 = Unsqueeze(s0, axes)  t = Concat<axis=0>(b1, s1, tail)  y = Reshape<allowzero=1>(r, t) })",
                                     kWithEmptySizes);
  EXPECT_EQ(Ops(result), "Relu Reshape");
}

TEST(Shapes, MinusOneIsNotUsedBesideASizeThatMayBeZero) {
  constexpr std::string_view kHead = R"(g (float[b,s,6] x) => (float[?,?] y) <int64[1] six = {6}> {
      b1 = Shape<end=1>(x)  s1 = Shape<start=1, end=2>(x) )";
  constexpr std::string_view kTail = " y = Reshape<allowzero=1>(x, t) }";
  EXPECT_EQ(Ops(Simplify(absl::StrCat(kHead, "n = Mul(b1, s1)  t = Concat<axis=0>(n, six)", kTail),
                         kWithEmptySizes)),
            "Reshape");
  EXPECT_EQ(Ops(Simplify(absl::StrCat(kHead, "n = Mul(s1, six)  t = Concat<axis=0>(b1, n)", kTail),
                         kWithEmptySizes)),
            "Shape Shape Mul Concat Reshape");
}

TEST(Shapes, AreReadFromTheInputs) {
  const FuseResult result =
      Optimize(R"(g (float[b,s] x) => (float[?,?,?] y, float[?,?,?] e) <int64[1] axes = {2}> {
      r = Relu(x)  e = Unsqueeze(r, axes)  shape = Shape(e)  y = ConstantOfShape(shape) })",
               kWithEmptySizes);
  int reads = 0;
  result.model->ForEachNode(
      [&](const Node& node) { reads += node.Is("Shape") ? (node.input(0)->is_input() ? 1 : 100) : 0; });
  EXPECT_EQ(reads, 1);
}

TEST(Shapes, SizesOfOneNameMayDifferUnlessTheGraphMatchesThemUp) {
  const auto ones = [](int64_t count) {
    return Tensor::From(ElementType::kFloat32, {count}, std::vector<float>(count, 1));
  };
  constexpr std::string_view kHead =
      "g (float[s] source, float[s] target) => (float[?] y, int64[1] size) { size = Shape(target) ";
  const FuseResult apart = Simplify(absl::StrCat(kHead, "y = Concat<axis=0>(source, target) }"),
                                    {.inputs = {{"source", ones(2)}, {"target", ones(5)}}});
  EXPECT_NE(FindValue(*apart.model, "source").shape(), FindValue(*apart.model, "target").shape());
  const FuseResult matched = Simplify(absl::StrCat(kHead, "y = Add(source, target) }"));
  EXPECT_EQ(FindValue(*matched.model, "source").shape(), FindValue(*matched.model, "target").shape());
}

TEST(Shapes, StaleValueInfoDoesNotFreezeASize) {
  const auto result =
      FuseBytes(ModelBytes("g (float[b] x) => (int64[1] y) <float[1] r> { r = Relu(x)  y = Shape(r) }"));
  EXPECT_EQ(Ops(*result), "Shape");
}

TEST(Shapes, ExpandGoesOnlyIfItProvablyDoesNothing) {
  constexpr std::string_view kBody =
      ") => (float[?] y) { shape = Shape(z)  e = Expand(x, shape)  y = Relu(e) }";
  EXPECT_EQ(Ops(Simplify(absl::StrCat("g (float[b] x, float[b] z", kBody))), "Relu");
  EXPECT_EQ(Ops(Simplify(absl::StrCat("g (float[b] x, float[s] z", kBody), {.sizes = {{{"b", 1}}}})),
            "Shape Expand Relu");
}

TEST(Layouts, TransposesMergeOrCancel) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[2,3,4] x) => (float[?,?,?] y) {
      a = Transpose<perm=[1,0,2]>(x)  b = Transpose<perm=[0,2,1]>(a)  y = Transpose(b) })")),
            "Transpose");
  EXPECT_EQ(Ops(Simplify(R"(g (float[b,3,3] x, float[b,3,3] z) => (float[b,3,3] y) <float[3] k = {}> {
      a = Transpose<perm=[0,2,1]>(x)  c = Transpose<perm=[0,2,1]>(z)  m = Mul(a, k)  s = Sub(m, c)
      y = Transpose<perm=[0,2,1]>(s) })")),
            "Mul Sub");
  EXPECT_EQ(Ops(Simplify(R"(g (float[3,3] x) => (float[3,3] y, float[3,3] r) {
      a = Transpose(x)  r = Relu(a)  y = Transpose(r) })")),
            "Transpose Relu Transpose");
}

TEST(Layouts, ReshapesMergeWithTheirZerosUnderstood) {
  EXPECT_EQ(
      Ops(Simplify(
          R"(g (float[b,6,4] x) => (float[?,?,?] y) <int64[3] p = {0,4,6}, int64[3] q = {0,0,6}, int64[1] axes = {0}> {
      a = Reshape(x, p)  u = Unsqueeze(a, axes)  s = Squeeze(u, axes)  y = Reshape(s, q) })",
          kWithEmptySizes)),
      "Reshape");
  EXPECT_EQ(Ops(Simplify(R"(g (float[0,6] x) => (float[?,?] y) <int64[2] p = {3,0}, int64[2] q = {0,5}> {
      a = Reshape<allowzero=1>(x, p)  y = Reshape<allowzero=1>(a, q) })")),
            "Reshape");
  EXPECT_EQ(
      Ops(Simplify(
          R"(g (float[6,4] x) => (float[6,4] y) <int64[3] p = {2,3,4}, int64[2] q = {6,4}, float[4] k = {}> {
      a = Reshape(x, p)  s = Add(a, k)  t = Tanh(s)  y = Reshape(t, q) })")),
      "Add Tanh");
}

TEST(Layouts, ReshapesAroundATransposeGo) {
  EXPECT_EQ(
      Ops(Simplify(
          R"(g (float[b,2,3,4] x) => (float[b,2,4,3] y) <int64[3] p = {-1,3,4}, int64[4] q = {-1,2,4,3}> {
      a = Reshape(x, p)  t = Transpose<perm=[0,2,1]>(a)  y = Reshape(t, q) })",
          kWithEmptySizes)),
      "Transpose");
}

TEST(Layouts, SlicesMergeUnlessTheFirstIsShared) {
  constexpr std::string_view kBody = R"( <int64[1] one = {1}, int64[1] five = {5}, int64[1] zero = {0}> {
      a = Slice(x, one, five, zero)  c = Slice(a, one, five, zero)  y = Slice(c, zero, one, one) })";
  const Trial trial = {.sizes = {{{"b", 9}}, {{"b", 3}}, {{"b", 1}}}};
  EXPECT_EQ(Ops(Simplify(absl::StrCat("g (float[b,2] x) => (float[?,?] y)", kBody), trial)), "Slice");
  EXPECT_EQ(Ops(Simplify(absl::StrCat("g (float[b,2] x) => (float[?,?] y, float[?,?] a)", kBody), trial)),
            "Slice Slice");
}

TEST(Layouts, ConcatsFlatten) {
  EXPECT_EQ(Ops(Simplify(R"(g (float[b,2] x, float[0,2] none) => (float[?,?] y) {
      a = Concat<axis=0>(x, none, x)  c = Concat<axis=-2>(a, x)  y = Concat<axis=1>(c, c) })")),
            "Concat Concat");
}

TEST(Layouts, ALongChainNeedsNoRecursion) {
  constexpr int kLength = 50'000;
  std::string text = absl::StrCat("g (float[2,3] v0) => (float[2,3] y) { y = Relu(v", kLength, ")");
  for (int i = kLength; i > 0; --i) absl::StrAppend(&text, " v", i, " = Transpose<perm=[1,0]>(v", i - 1, ")");
  EXPECT_EQ(Ops(FuseBytes(ModelBytes(text + "}"), {.target = Target::kStandard}).value()), "Relu");
}

}  // namespace
}  // namespace onnx_fuse::testing
