#include "onnx_fuse/report.h"

#include "fmt/format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "src/document/escape.h"
#include "tests/support/models.h"

namespace onnx_fuse {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

Report ReportOn(std::string_view text, const Pipeline& pipeline, const ReportOptions& options = {}) {
  return MakeReport(FuseBytes(testing::ModelBytes(text), {.fuse_all = true}, pipeline).value(), options)
      .value();
}

constexpr std::string_view kSimplifiable = R"(g (float[batch, length] x) => (float[batch, length] y) {
  [copy] a = Identity(x)
  [one] b = Exp(a)
  [twin] c = Exp(a)
  [unused] d = Neg(x)
  [last] y = Sub(b, c)
})";

TEST(Report, CountsTrafficAtStatedSizes) {
  const Report report = ReportOn(kSimplifiable, {}, {.dims = {{"length", 10}}});
  EXPECT_THAT(report.dims, ElementsAre(FieldsAre("batch", 1), FieldsAre("length", 10)));
  EXPECT_EQ(report.before.traffic_bytes, 40 * (2 + 2 + 2 + 3));
}

TEST(Report, CountsOnlyTheRowsThatAGatherReads) {
  const Report report =
      ReportOn("g (int64[2] i) => (float[2, 4] y) <float[100, 4] t = {}> { y = Gather(t, i) }", {});
  EXPECT_EQ(report.before.traffic_bytes, 16 + 32 + 32);
}

std::vector<std::string> Commands(const Report& report) {
  std::vector<std::string> commands;
  for (const Report::Advice& advice : Advise(report)) commands.push_back(advice.command);
  return commands;
}

constexpr std::string_view kLayer =
    R"(g (float[N, S, 256] x) => (float[N, S, 256] y) <float[256, 256] w = {}> {
  t = Transpose(w) [product] m = MatMul(x, t) r = Relu(m) y = Hardmax(r) })";

TEST(Advice, OffersALowerPrecisionOnlyWhileWeightsAreFloat32) {
  const Report report = ReportOn(kLayer, DefaultPipeline());
  EXPECT_EQ(report.headroom.matrix_bytes, 256 * 256 * 4);
  EXPECT_THAT(Commands(report),
              ElementsAre(HasSubstr("tune"), "--precision bf16", "--precision fp16", HasSubstr("--profile")));
  const FuseResult int8 = FuseBytes(testing::ModelBytes(kLayer), {.precision = Precision::kInt8}).value();
  EXPECT_THAT(Commands(MakeReport(int8).value()), ElementsAre(HasSubstr("--profile")));
}

TEST(Advice, OffersFourBitsToALanguageModel) {
  const Report report = ReportOn(R"(g (int64[N, S] ids) => (float[N, S, 500] y)
      <float[500, 64] words = {}, float[64, 500] head = {}> { e = Gather(words, ids) y = MatMul(e, head) })",
                                 DefaultPipeline());
  EXPECT_THAT(Commands(report), ::testing::Contains("--precision int4"));
}

TEST(Advice, GoesByMeasuredTime) {
  Report report = ReportOn(kLayer, DefaultPipeline());
  const std::string& product = *report.headroom.product_nodes.begin();
  report.time = {"", 0.5, {{product, "fused: matmul", {}, 1, 3}, {"other", "Hardmax", {}, 1, 1}}};
  const std::vector<Report::Advice> advice = Advise(report);
  EXPECT_THAT(advice.at(0).gain, HasSubstr("2.00x as fast as this result"));
  EXPECT_THAT(advice.at(1).gain, HasSubstr("a measured 75%"));
  EXPECT_THAT(advice.at(2).gain, HasSubstr("Up to 1.6x"));
  EXPECT_THAT(advice.at(3).gain, HasSubstr("Hardmax nodes take 25%"));
  for (const ReportFormat format : {ReportFormat::kText, ReportFormat::kMarkdown})
    EXPECT_THAT(Render(report, format), ::testing::EndsWith(advice.back().command + "\n"));
}

TEST(Report, CountsChainsByLength) {
  const Report report = ReportOn(R"(g (float[4] x) => (float[4] y) {
    a = Exp(x) b = Neg(a) c = Abs(b)
    d = Softmax(c)
    e = Sin(d) f = Cos(e) y = Add(e, f)
  })",
                                 {});
  EXPECT_THAT(report.chains, ElementsAre(FieldsAre(1, 1, 1), FieldsAre(2, 1, 1), FieldsAre(3, 1, 1)));
}

TEST(Report, GroupsRefusalsByReasonWithTheCostliestFirst) {
  const Pass refuse{"refuse", "", [](Model&, PassContext& context) {
                      context.refusals = {{"small", "one", "Too small."}, {"large", "two", "Too large."}};
                      return absl::OkStatus();
                    }};
  const Report report = ReportOn(
      "g (float[2] a, float[9] b) => (float[2] y, float[9] z) { [small] y = Exp(a) [large] z = Exp(b) }",
      {{{refuse}}});
  ASSERT_EQ(report.unfused.size(), 2);
  EXPECT_EQ(report.unfused[0].reason, "two");
  EXPECT_THAT(Explain(report, "small").value(), HasSubstr("small is not fused (one): Too small."));
  EXPECT_THAT(Explain(report, "SMA").status().message(), HasSubstr("similar: small"));
}

TEST(Report, FollowsEachNodeAndOutputThroughThePasses) {
  Options standard{.target = Target::kStandard};
  const Report report = MakeReport(FuseBytes(testing::ModelBytes(kSimplifiable), standard).value()).value();
  EXPECT_THAT(report.nodes.at(3), FieldsAre("unused", "Neg", "removed", ""));
  EXPECT_THAT(report.nodes.at(4), FieldsAre("last", "Sub", "kept", "last"));
  EXPECT_THAT(report.mapping, ::testing::UnorderedElementsAre(FieldsAre("one", "b", "one", 0),
                                                              FieldsAre("twin", "c", "one", 0),
                                                              FieldsAre("last", "y", "last", 0)));
}

TEST(Report, ListsEqualRegionsOnceWithEveryInstance) {
  const Report report = ReportOn(R"(g (float[2, 8] x) => (float[2, 8] y) {
    [a1] a = Sin(x) [b1] b = Exp(a)
    [wall] c = Hardmax(b)
    [a2] d = Sin(c) [b2] y = Exp(d)
  })",
                                 DefaultPipeline());
  ASSERT_EQ(report.regions.size(), 1);
  const Report::Region& region = report.regions[0];
  EXPECT_EQ(region.formula, "y0 = exp(sin(x0))");
  EXPECT_THAT(region.inputs, ElementsAre("float[2,8]"));
  EXPECT_THAT(region.instances.at(1).original_nodes, ElementsAre("a2", "b2"));
  EXPECT_EQ(region.traffic_saved_bytes, 4 * 64);
  EXPECT_EQ(report.before.traffic_bytes - report.after.traffic_bytes, 4 * 64);
  EXPECT_THAT(report.elementwise, FieldsAre(4, 0));
  EXPECT_THAT(Explain(report, "a1").value(), HasSubstr(region.formula));
}

TEST(Report, StatesBFloat16AndCountsNoOpForIt) {
  const std::string model = testing::ModelBytes(
      "g (float[8, 64] x) => (float[8, 64] y) <float[64, 64] w = {}> { p = MatMul(x, w) y = Relu(p) }");
  const Report report =
      MakeReport(FuseBytes(model, {.precision = Precision::kBfloat16, .fuse_all = true}).value()).value();
  EXPECT_THAT(RenderSummary(report), HasSubstr("bfloat16"));
  EXPECT_THAT(report.elementwise, FieldsAre(1, 0));
}

TEST(Stops, SayWhetherTheyWereFusedAcross) {
  const Report report = ReportOn(R"(g (float[4, 4] x) => (float[4, 4] y, float[4, 4] z) {
    p = MatMul(x, x) a = Relu(p) b = Sin(a) c = Mul(a, b)
    q = MatMul(c, c) y = Hardmax(q) z = Hardmax<axis = 0>(q)
  })",
                                 DefaultPipeline());
  ASSERT_EQ(report.stops.size(), 2);
  EXPECT_TRUE(report.stops[0].fused_across);
  EXPECT_FALSE(report.stops[1].fused_across);
}

TEST(Stops, ListEveryPathDepthFirst) {
  const Report report = ReportOn(R"(g (float[4, 4] x) => (float[4, 4] y, float[4, 4] z) {
    [product] p = MatMul(x, x)
    [other] q = MatMul(x, x)
    [sum] s = Add(p, q)
    [square] t = Mul(s, s)
    u = Softmax(s)
    v = Exp(t)
    y = Add(v, t)
    [unforked] z = MatMul(u, u)
  })",
                                 {});
  EXPECT_EQ(RenderStops(report.stops),
            "Multiple output stops: 1\n\nDetails of Multiple Output Stops:\n  Node: sum\n"
            "    Output: s, Continuous Elementwise Ops: [3, 2, 0]\n");
}

TEST(Stops, AreCutWherePathsMultiply) {
  std::string text = "g (float[2, 2] x) => (float[2, 2] v200) { v0 = MatMul(x, x)\n";
  for (int i = 0; i < 200; ++i)
    text += fmt::format("a{0} = Sin(v{0}) b{0} = Cos(v{0}) v{1} = Add(a{0}, b{0})\n", i, i + 1);
  const Report report = ReportOn(text + "}", {});
  EXPECT_EQ(report.stops.at(0).path_lengths, std::vector(1000, 400));
  EXPECT_THAT(RenderStops(report.stops), HasSubstr("400, ...] (cut after 1000 paths)"));
}

TEST(Escape, KeepsTextAndShowsWhatATerminalWouldObey) {
  EXPECT_EQ(document::Printable("é/层\x1b[2J\n\xff\xc2\x9b"), R"(é/层\x1b[2J\x0a\xff\xc2\x9b)");
  EXPECT_EQ(document::EscapeXml("<a b=\"&\">\n\1"), R"(&lt;a b=&quot;&amp;&quot;&gt;&#10;\x01)");
  EXPECT_EQ(document::EscapeMarkdown("a_b|_c_ ![x](y) <b>`"), R"(a_b&#124;\_c\_ !\[x]\(y) &#60;b&#62;\`)");
  EXPECT_EQ(document::EscapeMarkdown("@all"), "<code>@all</code>");
}

}  // namespace
}  // namespace onnx_fuse
