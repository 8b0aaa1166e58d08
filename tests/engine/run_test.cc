// Programs at awkward shapes, against plain loops in double precision.

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "src/engine/loops/loop.h"
#include "src/program/panels.h"
#include "tests/engine/harness.h"

namespace onnx_fuse::engine {
namespace {

const std::vector<std::string> kLayerNorm = {"mean %0 -1", "sub %0 %1", "square %2",
                                             "mean %3 -1", "sqrt %4",   "div %2 %5"};
const std::vector<std::string> kAttention = {"transpose %1 0 2 1", "matmul %0 %3", "reduce_max %4 -1",
                                             "sub %4 %5",          "exp %6",       "sum %7 -1",
                                             "div %7 %8",          "matmul %9 %2"};

void ExpectNear(const Floats& actual, double tolerance, const std::function<double(int64_t)>& expected) {
  for (int64_t i = 0; i < std::ssize(actual.values); ++i) {
    ASSERT_NEAR(actual.values[i], expected(i), tolerance)
        << "element " << i << " of " << testing::PrintToString(actual.dims);
  }
}

// Products and sums of these are exact in float32, in any order.
Floats InEighths(Floats tensor) {
  for (float& value : tensor.values) value = std::round(value * 8) / 8;
  return tensor;
}

using RunTest = EachMachine;

TEST_P(RunTest, BroadcastsRowsAndColumnsOfAnyLength) {
  for (const Dims& dims : {Dims{1, 1}, {9000, 3}, {700, 49}, {130, 197}, {2, 40001}, {0, 5}}) {
    const Floats x = Random(dims);
    const Floats row = Random({dims[1]}, 2);
    const Floats column = Random({dims[0], 1}, 3);
    ExpectNear(Evaluate(machine(), {"sub %0 %1"}, {x, row}), 0,
               [&](int64_t i) { return x.values[i] - row.values[i % dims[1]]; });
    ExpectNear(Evaluate(machine(), {"sub %1 %0"}, {x, column}), 0,
               [&](int64_t i) { return column.values[i / dims[1]] - x.values[i]; });
  }
}

TEST_P(RunTest, ReducesEachAxis) {
  for (const Dims& dims : {Dims{5, 7, 3}, {3, 96, 301}, {1, 200003, 1}, {2, 30000, 3}, {197, 49, 2}}) {
    const Floats x = Random(dims);
    const Dims strides = ContiguousStrides(dims);
    for (int axis = 0; axis < 3; ++axis) {
      const auto fold = [&](int64_t i, double total, auto combine) {
        const int64_t first = i / strides[axis] * strides[axis] * dims[axis] + i % strides[axis];
        for (int64_t k = 0; k < dims[axis]; ++k) total = combine(total, x.values[first + k * strides[axis]]);
        return total;
      };
      ExpectNear(Evaluate(machine(), {"mean %0 " + std::to_string(axis)}, {x}), 1e-6,
                 [&](int64_t i) { return fold(i, 0, std::plus()) / static_cast<double>(dims[axis]); });
      ExpectNear(Evaluate(machine(), {"reduce_max %0 " + std::to_string(axis)}, {x}), 0,
                 [&](int64_t i) { return fold(i, -9, [](double a, double b) { return std::max(a, b); }); });
    }
  }
}

const std::vector<std::string> kSoftmax = {"reduce_max %0 -1", "sub %0 %1", "exp %2", "sum %3 -1",
                                           "div %3 %4"};

TEST_P(RunTest, SoftmaxOfAnyRows) {
  const std::vector<std::string> logarithm = {"reduce_max %0 -1", "sub %0 %1", "exp %2",
                                              "sum %3 -1",        "log %4",    "sub %2 %5"};
  for (const Dims& shape : {Dims{5, 16}, {2, 7, 49}, {4, 33}, {9, 1100}}) {
    for (const std::vector<std::string>& body : {kSoftmax, logarithm}) {
      EXPECT_NE(Print(*PlanOf(machine(), body, {shape})).find("softmax"), std::string::npos);
      ExpectReference(machine(), CaseOf(body, {shape}));
    }
  }
}

TEST_P(RunTest, SoftmaxKeepsTinyProbabilitiesAndEachRowsOwnNaN) {
  Floats x{{5, 17}, std::vector<float>(85, -INFINITY)};
  x.values[0] = 0;
  x.values[16] = -80;
  x.values[17] = NAN;
  x.values[18] = 1;
  x.values[34 + 16] = INFINITY;
  x.values[68 + 9] = -3e38f;
  for (const bool in_place : {false, true}) {
    const std::vector<float> y = Evaluate(machine(), kSoftmax, {x}, in_place).values;
    EXPECT_EQ(y[0], 1);
    EXPECT_EQ(y[1], 0);
    EXPECT_FLOAT_EQ(y[16], std::exp(-80.0f));
    EXPECT_TRUE(std::all_of(&y[17], &y[68], [](float p) { return std::isnan(p); }));
    EXPECT_EQ(y[68 + 9], 1);
  }
}

TEST_P(RunTest, ANaNSurvivesAMaximum) {
  for (const int64_t at : {0, 77, 128, 299}) {
    Floats x = Random({300});
    x.values[at] = NAN;
    EXPECT_TRUE(std::isnan(Evaluate(machine(), {"reduce_max %0 0"}, {x}).values[0])) << at;
  }
}

TEST_P(RunTest, TransposesAndSlices) {
  for (const Dims& dims : {Dims{197, 64}, {3, 5000}, {5000, 3}, {300, 301}}) {
    const Floats x = Random(dims);
    ExpectNear(Evaluate(machine(), {"transpose %0 1 0"}, {x}), 0,
               [&](int64_t i) { return x.values[i % dims[0] * dims[1] + i / dims[0]]; });
    const Floats odd = Evaluate(machine(), {"slice %0 1 -1 -99999 -2"}, {x});
    ExpectNear(odd, 0, [&](int64_t i) {
      return x.values[(i / odd.dims[1] + 1) * dims[1] - 1 - i % odd.dims[1] * 2];
    });
  }
}

TEST_P(RunTest, AnEmptyPieceNeedNotFitTheOthers) {
  const Floats x = Random({3, 2, 8});
  EXPECT_EQ(Evaluate(machine(), {"concat %0 %1 1"}, {Random({1, 0, 8}), x}).values, x.values);
}

TEST_P(RunTest, AnOutputMayBeItsInput) {
  const Floats x = Random({200, 200});
  for (const auto& body : {kLayerNorm, {"transpose %0 1 0", "add %0 %1"}, {"matmul %0 %0"}}) {
    EXPECT_EQ(Evaluate(machine(), body, {x}, true).values, Evaluate(machine(), body, {x}).values) << body[0];
  }
  EXPECT_TRUE(PlanOf(machine(), kLayerNorm, {x.dims})->may_alias[0]);
}

TEST_P(RunTest, MultipliesByPanels) {
  for (const auto& [rows, depth, columns] : {std::tuple(1, 40, 300), {77, 1100, 83}, {310, 9, 129}}) {
    const Floats a = InEighths(Random({rows, depth}));
    const Floats b = InEighths(Random({(columns + 15) / 16, depth, 16}, 2));
    const auto product = [&, k_end = depth, n = columns](int64_t i) {
      double sum = 0;
      for (int k = 0; k < k_end; ++k)
        sum += 1.0 * a.values[i / n * k_end + k] * b.values[(i % n / 16 * k_end + k) * 16 + i % n % 16];
      return std::max(sum, 0.0);
    };
    ExpectNear(Evaluate(machine(), {"matmul_packed %0 %1 " + std::to_string(columns), "relu %2"}, {a, b}), 0,
               product);
  }
}

TEST_P(RunTest, MaskedKeysAreSkippedOnlyIfTheirValuesAreFinite) {
  Floats probabilities = InEighths(Random({48, 100}));
  for (size_t i = 0; i < probabilities.values.size(); ++i)
    probabilities.values[i] *= i % 100 <= i / 100 ? 1 : 0;
  Floats values = InEighths(Random({100, 21}, 2));
  const auto product = [&](int64_t i) {
    double sum = 0;
    for (int k = 0; k < 100; ++k)
      sum += probabilities.values[i / 21 * 100 + k] * values.values[k * 21 + i % 21];
    return sum;
  };
  // Eighths are exact in bfloat16 too.
  for (const char* op : {"matmul %0 %1", "matmul_bf16 %0 %1"})
    ExpectNear(Evaluate(machine(), {op}, {probabilities, values}), 0, product);
  values.values.back() = INFINITY;
  EXPECT_TRUE(std::isnan(Evaluate(machine(), {"matmul %0 %1"}, {probabilities, values}).values[20]));
}

TEST_P(RunTest, AttentionWeighsItsValuesByTheScores) {
  ExpectReference(machine(), CaseOf(kAttention, {{3, 50, 20}, {3, 131, 20}, {3, 131, 21}}));
}

TEST_P(RunTest, ARowsSumDoesNotDependOnItsTile) {
  for (const int64_t rows : {26, 49, 91}) {
    ExpectReference(machine(),
                    CaseOf({"matmul_packed %0 %1 112", "sum %2 -1", "mul %2 %3"}, {{rows, 40}, {7, 40, 16}}));
  }
}

TEST_P(RunTest, AProductAppliesWhatFollowsIt) {
  for (const int64_t columns : {16, 83}) {
    const Case test = CaseOf(
        {"matmul_packed %0 %1 " + std::to_string(columns), "mul %6 %2", "mul %3 %7", "add %8 %4", "add %5 %9",
         "relu %10"},
        {{2, 29, 300}, {(columns + 15) / 16, 300, 16}, {29, 1}, {columns}, {1, columns}, {29, columns}});
    EXPECT_EQ(Kernel(test.program, machine()).PlanFor(Kernel::KeyOf(test.inputs))->phases.size(), 1);
    ExpectReference(machine(), test);
  }
}

TEST_P(RunTest, IntegerProductsTakeEitherSignAndAnyZeroPoints) {
  for (const std::string left : {"u8", "i8"}) {
    for (const auto& [rows, depth, columns] :
         {std::tuple<int64_t, int64_t, int64_t>(1, 7, 5), {31, 128, 96}, {14, 4202, 37}}) {
      ExpectReference(
          machine(),
          CaseOf({"matmul_integer %0 %1 %2 %3 " + std::to_string(columns) + (left == "u8" ? " 0" : " 1")},
                 {{rows, depth}, {(columns + 15) / 16, (depth + 3) / 4, 16, 4}, {}, {columns}},
                 {left, "i8", left, "i8"}));
    }
  }
}

// x86's multiplication of bytes would saturate on these.
TEST_P(RunTest, IntegerSumsAreExactAtTheExtremes) {
  constexpr int64_t kDepth = 8192;
  const Case test = CaseOf({"const 0", "matmul_integer %0 %1 %2 %2 16 0"},
                           {{7, kDepth}, {1, kDepth / 4, 16, 4}}, {"u8", "i8"});
  const std::vector<uint8_t> left(7 * kDepth, 255);
  const std::vector<int8_t> weights(16 * kDepth, -128);
  std::vector<float> result(7 * 16);
  SerialHost host;
  engine::Run(*Kernel(test.program, machine()).PlanFor(Kernel::KeyOf(test.inputs)),
              std::vector<const void*>{left.data(), weights.data()}, std::vector<void*>{result.data()}, host);
  EXPECT_EQ(result, std::vector<float>(result.size(), -255.0f * 128 * kDepth));
}

// Without VNNI, the way that each step is summed follows from the ranges of both operands.
TEST_P(RunTest, IntegerSumsAreExactInAnyRanges) {
  std::mt19937 random(1);
  const auto between = [&](int low, int high) { return low + static_cast<int>(random() % (high - low + 1)); };
  for (int trial = 0; trial < 60; ++trial) {
    const int64_t rows = between(1, trial % 6 == 0 ? 300 : 14);
    const program::Panels panels{Type::kI8, between(1, 90), between(1, 40)};
    const int lowest = between(0, 200);
    const int highest = between(lowest, 255);
    const int largest = between(20, 127);
    std::vector<uint8_t> left(rows * panels.depth);
    for (uint8_t& x : left) x = between(0, 300) == 0 ? between(0, 1) * 255 : between(lowest, highest);
    std::vector<int8_t> weights(panels.Bytes());
    std::vector<float> expected(rows * panels.columns);
    for (int64_t column = 0; column < panels.columns; ++column) {
      for (int64_t k = 0; k < panels.depth; ++k) {
        const int weight = between(0, 300) == 0 ? -128 : between(-largest - 1, largest);
        weights[panels.At(k, column)] = static_cast<int8_t>(weight);
        for (int64_t row = 0; row < rows; ++row)
          expected[row * panels.columns + column] +=
              static_cast<float>(left[row * panels.depth + k] * weight);
      }
    }
    const Case test =
        CaseOf({"const 0", "matmul_integer %0 %1 %2 %2 " + std::to_string(panels.columns) + " 0"},
               {{rows, panels.depth}, panels.Shape()}, {"u8", "i8"});
    std::vector<float> result(expected.size());
    SerialHost host;
    engine::Run(*Kernel(test.program, machine().WithThreads(1)).PlanFor(Kernel::KeyOf(test.inputs)),
                std::vector<const void*>{left.data(), weights.data()}, std::vector<void*>{result.data()},
                host);
    ASSERT_EQ(result, expected) << trial;
  }
}

TEST_P(RunTest, RecursInBothDirections) {
  // The reference's bounds widen with each step, the faster the more units there are.
  for (const auto& [steps, rows, units] : {std::array<int64_t, 3>{2, 1, 16},
                                           {2, 70, 16},
                                           {1, 30, 32},
                                           {1, 1, 80},
                                           {2, 1, 5},
                                           {2, 9, 21},
                                           {1, 1, 100}}) {
    const auto expect = [&](const std::string& op, int64_t gates, const char* rest) {
      const int64_t columns = 2 * gates * units;
      ExpectReference(
          machine(),
          CaseOf(
              {op + " " + std::to_string(units) + rest},
              {{steps, rows, columns}, {(columns + 15) / 16, units, 16}, {columns}, {2, rows, units}, {}}));
    };
    expect("lstm %0 %1 %2 %3 %4", 4, " 2");
    expect("gru %0 %1 %2 %3", 3, " 2 1");
    expect("gru %0 %1 %2 %4", 3, " 2 0");
  }
}

TEST_P(RunTest, LooksUpColumnsOfAPackedWeight) {
  for (const Type type : {Type::kF32, Type::kF16, Type::kI8}) {
    for (const auto& [depth, columns] : {std::pair(7, 37), {9000, 5}})
      ExpectReference(
          machine(),
          CaseOf({"gather_packed %0 %1 " + std::to_string(depth) + " " + std::to_string(columns), "neg %2"},
                 {{2, 3}, program::Panels{type, depth, columns}.Shape()},
                 {"i64", std::string(Info(type).text)}));
  }
}

TEST_P(RunTest, SimpleStepsBecomeMachineCode) {
  // More operands than there are registers for their rows, in each layout.
  const std::vector<std::string> body = {
      "const 3",    "abs %0",     "sqrt %13", "add %14 %12", "div %2 %15", "sub %1 %16",
      "mul %17 %3", "add %18 %4", "neg %19",  "sub %20 %5",  "square %21", "clip %22 %6 %7",
      "mul %23 %8", "sub %9 %24", "relu %25", "add %26 %10", "mul %27 %11"};
  for (const int64_t columns : {24, 48, 128, 300}) {
    const Dims all = {67, columns};
    const Dims row = {columns};
    const Dims column = {67, 1};
    const std::vector<Dims> inputs = {all, row, column, {}, all, column, row, all, all, {}, all, all};
    for (const char* last : {"copy %28", "sum %28 0", "sum %28 1", "tanh %28"}) {
      std::vector<std::string> lines = body;
      lines.emplace_back(last);
      ExpectReference(machine(), CaseOf(lines, inputs));
    }
    if (columns < 128) continue;
    EXPECT_EQ(Print(*PlanOf(machine(), body, inputs)).find("compiled") != std::string::npos,
              machine().Has(kAvx2));
  }
}

TEST_P(RunTest, RotatesBlocks) {
  ExpectReference(machine(), CaseOf({"neg %0", "hadamard %1", "abs %2"}, {{3, 45, 192}}));
}

ONNX_FUSE_ON_EACH_MACHINE(RunTest);

TEST(PlanTest, ANormIsOnePassWithNoTemporaryTensor) {
  const auto plan = PlanOf(ThisMachine(), kLayerNorm, {{8, 512, 768}});
  EXPECT_EQ(plan->phases.size(), 1);
  EXPECT_EQ(plan->workspace_bytes, 0);
}

TEST(PlanTest, ASoftmaxMayOverwriteItsInput) {
  EXPECT_TRUE(PlanOf(ThisMachine(), kSoftmax, {{300, 49}})->may_alias[0]);
  const std::vector<std::string> scaled = {"neg %0", "reduce_max %1 -1", "sub %1 %2",
                                           "exp %3", "sum %4 -1",        "div %4 %5"};
  EXPECT_TRUE(PlanOf(ThisMachine(), scaled, {{300, 49}})->may_alias[0]);
}

TEST(PlanTest, WorkOnABroadcastOperandIsDoneOnce) {
  const auto plan = PlanOf(ThisMachine(), {"exp %1", "mul %0 %2"}, {{4096, 768}, {768}});
  EXPECT_EQ(plan->workspace_bytes, 768 * sizeof(float));
}

TEST(PlanTest, AttentionNeverHoldsItsScores) {
  const Dims dims = {12, 8192, 64};
  const auto plan = PlanOf(ThisMachine(), kAttention, {dims, dims, dims});
  EXPECT_LE(plan->workspace_bytes, program::ElementCount(dims) * sizeof(float));
  EXPECT_LE(plan->phases.back().scratch_bytes, 8192 * 100 * sizeof(float));
}

TEST(PlanTest, WorkSplitsForManyCores) {
  EXPECT_GE(
      PlanOf(ThisMachine(), {"matmul_packed %0 %1 768"}, {{128, 3072}, {48, 3072, 16}}, 64)->phases[0].tasks,
      64);
  EXPECT_GE(PlanOf(ThisMachine(), {"sum %0 0"}, {{4000000}}, 64)->phases[0].tasks, 64);
}

TEST(PlanTest, EveryPassOverOneLongRowIsShared) {
  const auto plan = PlanOf(ThisMachine(), kLayerNorm, {{1, 1000000}});
  EXPECT_EQ(std::ranges::count_if(plan->phases, [](const Phase& phase) { return phase.tasks > 1; }), 3);
}

TEST(PlanTest, APrintedPlanSaysWhyItsPhasesAreApart) {
  EXPECT_THAT(Print(*PlanOf(ThisMachine(), {"exp %1", "mul %0 %2"}, {{4096, 768}, {768}})),
              testing::HasSubstr("apart: "));
}

TEST(PlanTest, RepeatedShapesAreNotPlannedAgain) {
  Kernel kernel(program::Parse("onnx-fuse 1\n%0 = input f32\n%1 = exp %0\noutput %1 f32\n"),
                ThisMachine().WithThreads(2));
  const auto first = kernel.PlanFor(Dims{1, 5});
  EXPECT_NE(kernel.PlanFor(Dims{1, 6}), first);
  EXPECT_EQ(kernel.PlanFor(Dims{1, 5}), first);
}

}  // namespace
}  // namespace onnx_fuse::engine
