#include <gmock/gmock.h>

#include "src/program/blocked.h"
#include "tests/engine/harness.h"

namespace onnx_fuse::engine {
namespace {

using program::Blocked;

std::string Sizes(const Blocked& weight) {
  std::string text;
  for (const int64_t integer : weight.Integers()) text += " " + std::to_string(integer);
  return text;
}

// With a bias and an addend. The rows are signed squares, which never lie halfway between two bytes.
Case ProductCase(int64_t rows, const Blocked& weight, bool rounds, bool has_zeros = false,
                 const std::string& scales = "f32") {
  return CaseOf({"abs %0", "mul %0 %6",
                 std::string("matmul_blocked %7 %1 %2") + (has_zeros ? " %3" : "") + Sizes(weight) +
                     (rounds ? " 1" : " 0"),
                 "add %8 %4", "add %9 %5"},
                {{1, rows, weight.depth},
                 weight.CodesShape(),
                 weight.ScalesShape(),
                 weight.ZerosShape(),
                 {weight.columns},
                 {rows, weight.columns}},
                {"f32", "u8", scales, "u8"});
}

using BlockedTest = EachMachine;

TEST_P(BlockedTest, EveryHeightOfPatch) {
  for (const int64_t bits : {4, 8}) {
    for (int64_t rows = 1; rows <= 18; ++rows) {
      for (const bool rounds : {false, true})
        ExpectReference(machine(), ProductCase(rows, {64, 35 + rows, bits, 32}, rounds, rows % 3 == 0));
    }
  }
}

TEST_P(BlockedTest, EveryBlockSizeAndTypeOfScales) {
  for (const int64_t block : {16, 32, 64, 256}) {
    for (const int64_t rows : {2, 14}) {
      for (const bool rounds : {false, true}) {
        ExpectReference(machine(), ProductCase(rows, {block + 7, 32, 4, block}, rounds, true, "f16"));
        ExpectReference(machine(), ProductCase(rows, {block, 20, 8, block}, rounds, block == 64, "bf16"));
      }
    }
  }
}

TEST_P(BlockedTest, SeveralPassesOverTheDepth) {
  ExpectReference(machine(), ProductCase(13, {672, 33, 4, 32}, true, true));
  ExpectReference(machine(), ProductCase(13, {768, 17, 4, 128}, true));
  ExpectReference(machine(), ProductCase(7, {300, 70, 4, 32}, false, true));
}

TEST_P(BlockedTest, LooksUpColumns) {
  for (const Blocked& weight : {Blocked{96, 20, 4, 32}, Blocked{40, 3, 8, 16}}) {
    ExpectReference(machine(),
                    CaseOf({"gather_blocked %0 %1 %2 %3" + Sizes(weight)},
                           {{2, 5}, weight.CodesShape(), weight.ScalesShape(), weight.ZerosShape()},
                           {"i64", "u8", "bf16", "u8"}));
  }
}

TEST_P(BlockedTest, SiblingsRoundTheirRowsOnceAndShareOutTheColumns) {
  const Blocked weight{1024, 4096, 4, 32};
  const std::string product = "matmul_blocked %0 %1 %2" + Sizes(weight) + " 1";
  const Case test = CaseOf({product, product, "mul %3 %4"},
                           {{1, 1024}, weight.CodesShape(), weight.ScalesShape()}, {"f32", "u8"});
  const auto plan = Kernel(test.program, machine().WithThreads(64)).PlanFor(Kernel::KeyOf(test.inputs));
  ASSERT_EQ(plan->phases.size(), 2) << Print(*plan);
  EXPECT_EQ(plan->phases[0].nests.size(), 1);
  EXPECT_GE(plan->phases[1].tasks, 64);
}

TEST(Blocked, RefusesAWeightOfAnotherSize) {
  Case test = ProductCase(1, {64, 32, 4, 32}, true);
  test.inputs[1][1] -= 1;
  EXPECT_THAT([&] { Try(test, ThisMachine()); },
              testing::ThrowsMessage<program::Error>(testing::HasSubstr("as the packed [2,8,16,4]")));
  EXPECT_THROW(ProductCase(1, {64, 32, 4, 24}, true), program::Error);
}

ONNX_FUSE_ON_EACH_MACHINE(BlockedTest);

}  // namespace
}  // namespace onnx_fuse::engine
