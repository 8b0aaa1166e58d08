#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "tests/engine/harness.h"

namespace onnx_fuse::engine {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::ThrowsMessage;

struct Sizes {
  int64_t heads;  // That share their keys.
  int64_t queries;
  int64_t keys;
  int64_t depth = 16;
  int64_t columns = 16;
  std::string first = "inf";
  std::string count = "inf";
  int window = 0;
  float cap = 0;
  std::optional<Dims> bias;
  bool rounds = false;
};

Case AttentionCase(const Sizes& s) {
  return CaseOf({"const 0.25", "const " + std::to_string(s.cap), "const " + s.first, "const " + s.count,
                 std::string("attention %0 %1 %2 %4 %5 %6 %7 ") + (s.bias ? "%3 " : "") +
                     std::to_string(s.window) + (s.rounds ? " 1" : " 0")},
                {{2, s.heads, s.queries, s.depth},
                 {2, 1, s.keys, s.depth},
                 {2, 1, s.keys, s.columns},
                 s.bias.value_or(Dims())});
}

// Softmax of the last line of `scores`, times %2. The inputs are q, k, v and a mask.
std::vector<std::string> Spelled(std::vector<std::string> lines, const std::string& product = "matmul") {
  lines.insert(lines.begin(), {"transpose %1 0 2 1", product + " %0 %4"});
  const auto value = [s = lines.size() + 3](int after) { return " %" + std::to_string(s + after); };
  lines.insert(lines.end(), {"reduce_max" + value(0) + " -1", "sub" + value(0) + value(1), "exp" + value(2),
                             "sum" + value(3) + " -1", "reciprocal" + value(4), "mul" + value(3) + value(5),
                             product + value(6) + " %2"});
  return lines;
}

std::string PlanText(const Machine& machine, const Case& test) {
  return Print(*Kernel(test.program, machine).PlanFor(Kernel::KeyOf(test.inputs)));
}

using AttentionTest = EachMachine;

TEST_P(AttentionTest, FewQueries) {
  for (int64_t heads = 1; heads <= 8; ++heads)
    ExpectReference(machine(), AttentionCase({heads, 1, 30 + 7 * heads, 8 * heads, 80 - 8 * heads}));
  ExpectReference(machine(), AttentionCase({2, 3, 41, 5, 3, "36", "38", 9, 2, Dims{2, 3, 41}}));
  ExpectReference(machine(), AttentionCase({1, 2, 1, 1, 1}));
}

TEST_P(AttentionTest, ManyQueries) {
  for (const int64_t queries : {9, 17, 40, 64, 101})
    ExpectReference(machine(), AttentionCase({1, queries, 170 - queries, 7, queries % 11 + 1}));
  ExpectReference(machine(), AttentionCase({3, 50, 160, 8, 8, "110"}));
  ExpectReference(machine(), AttentionCase({2, 60, 160, 8, 8, "95", "130", 13, 3}));
  for (const Dims& bias : {Dims{37}, Dims{11, 37}, Dims{2, 2, 11, 1}, Dims{2, 1, 37}})
    ExpectReference(machine(), AttentionCase({.heads = 2, .queries = 11, .keys = 37, .bias = bias}));
}

TEST_P(AttentionTest, KeysInPartsOfWhichSomeAreEmpty) {
  const Sizes cache{3, 1, 600, 8, 8};
  EXPECT_THAT(PlanText(machine(), AttentionCase(cache)), HasSubstr("join_parts"));
  for (const char* first : {"-1", "0", "70", "130", "599"})
    ExpectReference(machine(), AttentionCase({3, 1, 600, 8, 8, first}));
  ExpectReference(machine(), AttentionCase({1, 2, 600, 8, 8, "500", "inf", 300}));
  ExpectReference(machine(), AttentionCase({2, 5, 700, 4, 5, "650"}));
}

TEST_P(AttentionTest, RoundedToBFloat16) {
  // Narrower vectors have a plain form of the instructions.
  Machine rounding = machine();
  if (!rounding.Has(kAvx512)) rounding.features |= kAvx512BFloat16;
  for (const int window : {0, 21}) {
    const Case test = AttentionCase({.heads = 1,
                                     .queries = 70,
                                     .keys = 151,
                                     .depth = 5,
                                     .columns = 19,
                                     .first = "81",
                                     .window = window,
                                     .rounds = true});
    for (const int threads : {2, 64}) EXPECT_EQ(Try(test, rounding.WithThreads(threads)).fault, "");
  }
  // Such bounds are wide, so this also compares with float32.
  const std::vector<Floats> inputs = {Random({1, 40, 37}, 1), Random({1, 99, 37}, 2), Random({1, 99, 20}, 3),
                                      Random({}, 4)};
  const std::vector<std::string> scale = {"const 0.1", "mul %5 %6"};
  EXPECT_THAT(
      Evaluate(rounding, Spelled(scale, "matmul_bf16"), inputs).values,
      testing::Pointwise(testing::FloatNear(0.02f), Evaluate(machine(), Spelled(scale), inputs).values));
}

TEST_P(AttentionTest, FoundWhereItIsSpelledOut) {
  const std::vector<std::vector<std::string>> forms = {
      {"const 4", "div %5 %6", "add %3 %7"},
      {"const 0.2", "mul %6 %5", "tanh %7", "const 3", "mul %8 %9", "add %10 %3", "add %11 %3", "const -1",
       "max %12 %13"},
      {"const 0", "greater %3 %6", "const -2", "where %7 %5 %8", "where %7 %8 %9"},
      {"mean %3 0 1", "mul %5 %6"}};
  for (const std::vector<std::string>& form : forms) {
    for (const int64_t queries : {2, 21}) {
      const Case test = CaseOf(Spelled(form), {{3, queries, 6}, {3, 33, 6}, {3, 33, 5}, {queries, 33}});
      EXPECT_THAT(PlanText(machine(), test), Not(HasSubstr("matmul")));
      ExpectReference(machine(), test);
    }
  }
}

TEST_P(AttentionTest, FoundWhereTheHeadsAreInTheBatch) {
  const auto with_masks = [](int64_t queries, const Dims& mask, const std::string& first) {
    const std::string matrix = " " + std::to_string(queries) + " 33";
    return CaseOf(Spelled({"reshape %5 " + first + matrix, "add %6 %3", "reshape %7 2 3" + matrix,
                           "add %8 %3", "reshape %9 6" + matrix}),
                  {{6, queries, 6}, {6, 33, 6}, {6, 33, 5}, mask});
  };
  for (const int64_t queries : {1, 21}) {
    for (const Case& test :
         {with_masks(queries, {2, 1, 1, 33}, "2 3"), with_masks(queries, {3, queries, 33}, "2 3"),
          with_masks(queries, {33}, "3 2"), with_masks(queries, {1, 1, 1, 33}, "6")}) {
      EXPECT_THAT(PlanText(machine(), test), Not(HasSubstr("matmul")));
      ExpectReference(machine(), test);
    }
  }
  // No one batch suits two masks that cut it differently.
  const Case crossed = CaseOf({"transpose %1 0 2 1", "matmul %0 %5", "reshape %6 2 3 4 9", "add %7 %3",
                               "reshape %8 3 2 4 9", "add %9 %4", "reshape %10 6 4 9", "reduce_max %11 2",
                               "sub %11 %12", "exp %13", "sum %14 2", "div %14 %15", "matmul %16 %2"},
                              {{6, 4, 5}, {6, 9, 5}, {6, 9, 5}, {2, 1, 1, 9}, {3, 1, 1, 9}});
  ExpectReference(machine(), crossed);
}

TEST_P(AttentionTest, RepeatedHeadsShareTheirKeys) {
  const Case test = CaseOf({"expand %1 2 3 1 1", "reshape %3 6 9 4", "transpose %4 0 2 1", "matmul %0 %5",
                            "reduce_max %6 2", "sub %6 %7", "exp %8", "sum %9 2", "div %9 %10",
                            "expand %2 2 3 1 1", "reshape %12 6 9 4", "matmul %11 %13"},
                           {{6, 3, 4}, {2, 1, 9, 4}, {2, 1, 9, 4}});
  // Three heads of three queries are many.
  EXPECT_THAT(PlanText(machine(), test), testing::AllOf(HasSubstr("attention"), Not(HasSubstr("few"))));
  ExpectReference(machine(), test);
}

// A product with 1 keeps the softmax apart from the last product, and so gives the plain ops' result.
TEST_P(AttentionTest, SkipsMaskedKeysOnlyWhereThatChangesNothing) {
  constexpr int64_t kLength = 200;
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const std::vector<std::string> body = Spelled({"add %5 %3"});
  std::vector<std::string> plain = body;
  plain.back() = "const 1";
  plain.insert(plain.end(), {"mul %12 %13", "matmul %14 %2"});
  for (const float masked : {-kInfinity, std::numeric_limits<float>::lowest(), -10000.0f}) {
    for (const int poisoned : {0, 1, 2}) {
      std::vector<Floats> inputs = {Random({1, kLength, 4}, 1), Random({1, kLength, 4}, 2),
                                    Random({1, kLength, 4}, 3), Random({kLength, kLength})};
      for (int64_t i = 0; i < kLength * kLength; ++i) {
        if (i % kLength > i / kLength || i / kLength == 100) inputs[3].values[i] = masked;
      }
      if (poisoned > 0) inputs[poisoned].values.back() = std::nanf("");
      EXPECT_THAT(Evaluate(machine(), body, inputs).values,
                  testing::Pointwise(testing::NanSensitiveFloatNear(masked == -10000 ? 2e-3f : 1e-5f),
                                     Evaluate(machine(), plain, inputs).values));
    }
  }
}

TEST_P(AttentionTest, Rotates) {
  for (const char* form : {"0 0", "0 1", "1 0", "1 1"}) {
    for (const int64_t pairs : {3, 16, 21}) {
      ExpectReference(machine(),
                      CaseOf({"transpose %0 1 0 2", std::string("rotary %4 %1 %2 %3 ") + form},
                             {{5, 3, 42}, {6, pairs}, {6, pairs}, {3, 5, 1}}, {"f32", "f32", "f32", "i64"}));
    }
  }
  const Case beyond = CaseOf({"const 2", "rotary %0 %1 %1 %2 0 1"}, {{3, 8}, {4, 4}});
  EXPECT_THAT([&] { Try(beyond, machine()); },
              ThrowsMessage<program::Error>(HasSubstr("position 4 is out of range")));
}

Case AppendCase(int64_t past, int64_t added, int64_t start, int64_t length) {
  return CaseOf({"const " + std::to_string(start), "transpose %0 1 0 2", "append %2 %4 %3 %1"},
                {{added, 3, 10}, {length}, {3, past, 10}}, {"f32", "length"});
}

TEST_P(AttentionTest, AppendsToACache) {
  for (const Case& test : {AppendCase(0, 4, 0, 4), AppendCase(900, 1, 900, 901), AppendCase(50, 3, 7, 10),
                           AppendCase(5, 0, 5, 5)})
    ExpectReference(machine(), test);
  for (const Case& test : {AppendCase(5, 2, 4, 5), AppendCase(5, 1, 6, 9), AppendCase(5, 1, -1, 6)})
    EXPECT_THAT([&] { Try(test, machine()); },
                ThrowsMessage<program::Error>(HasSubstr("in a cache that has 5")));
}

TEST_P(AttentionTest, AConcatThatLengthensACacheAppendsToIt) {
  for (const Case& test :
       {CaseOf({"neg %1", "concat %0 %2 2"}, {{2, 3, 700, 16}, {2, 3, 1, 16}}),
        CaseOf({"transpose %1 0 1 3 2 4", "concat %0 %2 -2"}, {{2, 1, 3, 9, 17}, {2, 1, 2, 3, 17}})}) {
    EXPECT_THAT(PlanText(machine(), test), HasSubstr("append"));
    ExpectReference(machine(), test);
  }
}

TEST_P(AttentionTest, ACacheOfFixedSizeNeedsOnePlanAndNoCopy) {
  const Case test = AppendCase(4, 1, 2, 3);
  Kernel kernel(test.program, machine());
  const auto plan = kernel.PlanFor(Kernel::KeyOf(test.inputs));
  EXPECT_EQ(kernel.PlanFor(Kernel::KeyOf(AppendCase(4, 1, 2, 4).inputs)), plan);
  const std::vector<float> added(30, 2);
  std::vector<float> cache(120, 1);
  const void* const inputs[] = {added.data(), nullptr, cache.data()};
  void* const outputs[] = {cache.data()};
  SerialHost host;
  engine::Run(*plan, inputs, outputs, host);
  for (size_t i = 0; i < cache.size(); ++i) ASSERT_EQ(cache[i], i / 10 % 4 == 2 ? 2 : 1) << i;
}

ONNX_FUSE_ON_EACH_MACHINE(AttentionTest);

}  // namespace
}  // namespace onnx_fuse::engine
