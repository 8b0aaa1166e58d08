#include <gmock/gmock.h>

#include <cmath>

#include "src/program/windows.h"
#include "tests/engine/harness.h"

namespace onnx_fuse::engine {
namespace {

using program::WindowAttributes;
using testing::HasSubstr;

constexpr WindowAttributes kThreeByThree = {.size = {3, 3}, .before = {1, 1}, .after = {1, 1}};

std::string Line(std::string head, const std::vector<int64_t>& integers) {
  for (const int64_t integer : integers) head += " " + std::to_string(integer);
  return head;
}

Dims PanelsFor(Type type, const WindowAttributes& window, int64_t channels, int64_t columns) {
  const program::Panels tap{type, channels, columns};
  return program::Panels{type, window.size[0] * window.size[1] * tap.Steps() * tap.Group(), columns}.Shape();
}

// With a bias and a Relu.
Case ConvCase(const std::string& op, const Dims& image, const WindowAttributes& window, int64_t columns,
              int64_t groups = 1, Type type = Type::kF32) {
  return CaseOf({Line(op + " %0 %1", window.Integers({columns, groups})), "add %3 %2", "relu %4"},
                {image, PanelsFor(type, window, image.back() / groups, columns), {columns}},
                {"f32", std::string(Info(type).text)});
}

std::string PlanText(const Machine& machine, const Case& test) {
  return Print(*Kernel(test.program, machine).PlanFor(Kernel::KeyOf(test.inputs)));
}

using ConvTest = EachMachine;

TEST_P(ConvTest, DirectWithStridesDilationsAndGroups) {
  ExpectReference(machine(), ConvCase("conv", {2, 9, 7, 20}, {}, 70));
  ExpectReference(machine(), ConvCase("conv", {1, 17, 15, 3}, {{7, 7}, {2, 2}, {1, 1}, {3, 3}, {2, 3}}, 17));
  ExpectReference(machine(), ConvCase("conv", {1, 9, 11, 6}, {{3, 2}, {2, 1}, {6, 9}, {6, 5}, {6, 5}}, 5));
  ExpectReference(machine(), ConvCase("conv", {1, 6, 6, 12}, kThreeByThree, 48, 3));
  ExpectReference(machine(), ConvCase("conv", {1, 1, 1, 12}, kThreeByThree, 20, 4, Type::kF16));
  ExpectReference(
      machine(), ConvCase("conv", {2, 30, 5},
                          {.size = {1, 3}, .stride = {1, 2}, .auto_pad = program::AutoPad::kSameLower}, 33, 1,
                          Type::kBF16));
}

TEST_P(ConvTest, SmallGroups) {
  for (const int64_t size : {2, 4, 8})
    ExpectReference(machine(), ConvCase("conv", {1, 4, 14, 40}, kThreeByThree, 40, 40 / size));
}

TEST_P(ConvTest, GroupsThatWiden) {
  EXPECT_THAT(PlanText(machine(), ConvCase("conv", {1, 9, 9, 24}, kThreeByThree, 48, 24)),
              HasSubstr("widening"));
  for (const auto& [channels, width] :
       {std::pair(1, 2), {1, 3}, {1, 10}, {2, 4}, {2, 5}, {3, 3}, {3, 8}, {4, 12}}) {
    for (const char* op : {"conv", "conv_transpose"})
      ExpectReference(machine(), ConvCase(op, {2, 5, 13, 11 * channels},
                                          {{3, 2}, {2, 1}, {1, 1}, {1, 0}, {1, 1}}, 11 * width, 11));
  }
}

TEST_P(ConvTest, FewColumns) {
  EXPECT_THAT(PlanText(machine(), ConvCase("conv", {1, 9, 9, 32}, kThreeByThree, 1)),
              HasSubstr("by columns"));
  for (const int64_t columns : {1, 2, 3, 4}) {
    ExpectReference(machine(), ConvCase("conv", {2, 6, 21, 16 + 7 * columns}, kThreeByThree, columns));
    ExpectReference(machine(), ConvCase("conv", {1, 9, 11, 32}, {}, columns));
    ExpectReference(machine(), ConvCase("conv_transpose", {1, 30, 16},
                                        {{1, 8}, {1, 4}, {1, 1}, {0, 2}, {0, 2}}, columns));
  }
}

TEST_P(ConvTest, TransposedEvenWhereNoTapReaches) {
  ExpectReference(machine(), ConvCase("conv_transpose", {1, 5, 6, 9}, {{2, 2}, {2, 2}}, 20));
  ExpectReference(machine(),
                  ConvCase("conv_transpose", {2, 40, 8}, {{1, 8}, {1, 4}, {1, 1}, {0, 2}, {0, 2}}, 16));
  ExpectReference(machine(),
                  ConvCase("conv_transpose", {1, 4, 5, 6}, {{2, 3}, {3, 2}, {1, 2}, {0, 1}, {-2, 0}}, 10, 2));
}

TEST_P(ConvTest, EachOfWinogradsForms) {
  const std::pair<const char*, Case> cases[] = {
      {"winograd 6×6", ConvCase("conv", {1, 15, 15, 35}, kThreeByThree, 41)},
      {"winograd 6×6",
       ConvCase("conv", {1, 16, 15, 32}, {{3, 3}, {1, 1}, {2, 2}, {2, 2}, {2, 2}}, 48, 1, Type::kF16)},
      {"winograd 1×6", ConvCase("conv", {1, 71, 64}, {{1, 3}, {1, 1}, {1, 3}, {0, 3}, {0, 3}}, 64)},
      {"winograd 1×7", ConvCase("conv", {1, 130, 24}, {{1, 11}, {1, 1}, {1, 5}, {0, 25}, {0, 25}}, 32)},
      {"winograd 1×8", ConvCase("conv", {1, 8, 14, 16}, {{5, 5}, {1, 1}, {1, 1}, {2, 2}, {2, 2}}, 20)},
  };
  for (const auto& [form, test] : cases) {
    EXPECT_THAT(PlanText(machine(), test), HasSubstr(form));
    ExpectReference(machine(), test);
  }
}

TEST_P(ConvTest, AnInfinityStaysInItsWindow) {
  constexpr int64_t kSide = 16;
  constexpr int64_t kChannels = 48;
  const std::vector<std::string> body = {Line("conv %0 %1", kThreeByThree.Integers({kChannels, 1}))};
  Floats image = Random({1, kSide, kSide, kChannels});
  const Floats weights = Random(PanelsFor(Type::kF32, kThreeByThree, kChannels, kChannels), 2);
  ASSERT_THAT(PlanText(machine(), CaseOf(body, {image.dims, weights.dims})), HasSubstr("winograd"));
  const Floats clean = Evaluate(machine(), body, {image, weights});
  image.values[(5 * kSide + 7) * kChannels] = INFINITY;
  const Floats result = Evaluate(machine(), body, {image, weights});
  for (int64_t i = 0; i < std::ssize(result.values); ++i) {
    if (std::abs(i / kChannels / kSide - 5) <= 1 && std::abs(i / kChannels % kSide - 7) <= 1) {
      ASSERT_FALSE(std::isfinite(result.values[i])) << i;
    } else {
      ASSERT_NEAR(result.values[i], clean.values[i], 1e-3) << i;
    }
  }
}

TEST_P(ConvTest, IntegersPadWithTheirZeroPoint) {
  for (const std::string left : {"u8", "i8"}) {
    for (const int64_t channels : {3, 42}) {
      ExpectReference(
          machine(),
          CaseOf(
              {Line("conv_integer %0 %1 %2 %3",
                    kThreeByThree.Integers({21, channels == 3 ? 1 : 7, left == "i8"}))},
              {{2, 7, 6, channels}, PanelsFor(Type::kI8, kThreeByThree, channels == 3 ? 3 : 6, 21), {}, {21}},
              {left, "i8", left, "i8"}));
    }
  }
}

TEST_P(ConvTest, ChannelsKeepToThemselves) {
  const WindowAttributes strided = {{3, 5}, {2, 2}, {1, 1}, {1, 2}, {0, 2}};
  const Dims image = {2, 13, 22, 75};
  for (const char* op : {"depthwise %0 %1", "depthwise_transpose %0 %1"})
    ExpectReference(machine(), CaseOf({Line(op, strided.Integers()), "sigmoid %2"}, {image, {15, 75}}));
  ExpectReference(machine(), CaseOf({Line("max_pool %0", strided.Integers({1}))}, {image}));
  for (const int64_t counts_padding : {0, 1})
    ExpectReference(machine(),
                    CaseOf({Line("average_pool %0", strided.Integers({1, counts_padding}))}, {image}));
}

TEST_P(ConvTest, DepthwiseRowsOfEachWidthAndPadding) {
  std::mt19937 random(1);
  const auto below = [&](int64_t end) { return static_cast<int64_t>(random() % end); };
  for (int i = 0; i < 40; ++i) {
    const int64_t width = 3 + i % 3 * 2;
    const WindowAttributes window = {{1 + below(3), width},
                                     {1 + below(2), 1 + i % 2},
                                     {1 + below(2), 1},
                                     {below(5), below(width + 1)},
                                     {below(5), below(width + 3)}};
    const Dims image = {1 + below(2), 5 + below(3), 7 + below(14), 1 + below(40)};
    ExpectReference(machine(), CaseOf({Line("depthwise %0 %1", window.Integers()), "add %3 %2"},
                                      {image, {window.size[0] * width, image[3]}, {image[3]}}));
  }
}

// With the same cache on every machine, since that decides.
TEST_P(ConvTest, AWindowIsFedTileByTile) {
  Machine small = machine();
  small.l2_bytes = 512 << 10;
  const std::string expand = Line("conv %0 %1", WindowAttributes().Integers({72, 1}));
  const WindowAttributes strided = {{3, 5}, {2, 2}, {1, 1}, {1, 2}, {0, 2}};
  const WindowAttributes wide = {{2, 2}, {2, 2}, {2, 1}, {4, 0}, {5, 3}};
  const std::vector<Dims> inputs = {{2, 41, 38, 2}, PanelsFor(Type::kF32, {}, 2, 72), {15, 72}, {4, 72}};
  const std::vector<std::string> bodies[] = {
      {expand, "relu %4", Line("depthwise %5 %2", strided.Integers())},
      {expand, "neg %4", Line("depthwise %5 %3", wide.Integers()), "abs %6"},
      {expand, Line("max_pool %4", WindowAttributes{{2, 2}, {2, 2}}.Integers({1})), "mean %5 1 2",
       "mul %5 %6"},
      {expand, "reduce_max %4 -1", "sub %4 %5", Line("depthwise %6 %2", strided.Integers()),
       "reduce_min %7 -1"},
  };
  for (const std::vector<std::string>& body : bodies) {
    const Case test = CaseOf(body, inputs);
    EXPECT_THAT(PlanText(small.WithThreads(2), test), HasSubstr("fed by conv"));
    ExpectReference(small, test);
  }
}

TEST_P(ConvTest, PadsAndResizes) {
  const Dims image = {2, 7, 9, 19};
  for (const int64_t mode : {0, 1, 2})
    ExpectReference(machine(), CaseOf({"const 3", Line("pad %0 %1", {2, 0, 1, 4, mode})}, {image}));
  for (int64_t form = 0; form < 20; ++form)
    ExpectReference(
        machine(), CaseOf({"const 2", "const 0.75", Line("resize %0 %1 %2", {form / 4, form % 4})}, {image}));
}

ONNX_FUSE_ON_EACH_MACHINE(ConvTest);

TEST(ConvPlanTest, DepthwiseAndPointwiseShareTheirTiles) {
  const Case test = CaseOf({Line("depthwise %0 %1", kThreeByThree.Integers()), "relu %3",
                            Line("conv %4 %2", WindowAttributes().Integers({32, 1}))},
                           {{1, 56, 56, 96}, {9, 96}, PanelsFor(Type::kF32, {}, 96, 32)});
  EXPECT_THAT(PlanText(ThisMachine(), test), HasSubstr("workspace 0\n"));
}

}  // namespace
}  // namespace onnx_fuse::engine
