#include "src/program/program.h"

#include <cmath>

#include "gmock/gmock.h"
#include "src/program/shapes.h"

namespace onnx_fuse::program {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr char kNorm[] = R"(onnx-fuse 1
%0 = input f16
%1 = input f32
%2 = mean %0 -1
%3 = sub %0 %2
%4 = const 1e-05
%5 = add %1 %4
%6 = mul %3 %5
output %6 f32
output %2 f16
)";

TEST(Text, PrintsWhatItParsed) {
  const Program program = Parse(kNorm);
  EXPECT_EQ(program.InputTypes(), (std::vector{Type::kF16, Type::kF32}));
  EXPECT_EQ(program.instructions[4].constant, 1e-5f);
  EXPECT_EQ(Print(program), kNorm);
  EXPECT_EQ(Formula(program), "y1 = mean(x0, [-1])\ny0 = (x0 - y1) * (x1 + 1e-05)");
}

TEST(Text, KeepsEveryConstantExactly) {
  using Limits = std::numeric_limits<float>;
  const auto reparsed = [](float number) {
    return Parse(Print({{{.op = Op::kConst, .constant = number}}, {{0, Type::kF32}}}))
        .instructions[0]
        .constant;
  };
  for (const float number :
       {-0.0f, 0.1f, Limits::denorm_min(), Limits::min(), Limits::lowest(), -Limits::infinity()})
    EXPECT_EQ(std::bit_cast<uint32_t>(reparsed(number)), std::bit_cast<uint32_t>(number)) << number;
  EXPECT_TRUE(std::isnan(reparsed(Limits::quiet_NaN())));
}

TEST(Text, NamesTheFaultOfAHeader) {
  EXPECT_THAT([] { Parse(""); }, ThrowsMessage<Error>(HasSubstr("expected 'onnx-fuse'")));
  EXPECT_THAT([] { Parse("onnx-fuse 0\n"); }, ThrowsMessage<Error>(HasSubstr("a format version")));
  EXPECT_THAT([] { Parse("onnx-fuse 4\nanything"); }, ThrowsMessage<Error>(HasSubstr("upgrade onnx-fuse")));
}

TEST(Text, NamesTheFaultOfALine) {
  const std::pair<std::string, std::string> cases[] = {
      {"", "no output"},
      {"%3 = neg %0", "the next value"},
      {"%2 neg %0", "'='"},
      {"%2 = \x1b[2J %0", "found '?[2J'"},
      {"%2 = input f64", "a type"},
      {"%2 = const 1x", "a number"},
      {"%2 = sum %0 99999999999999999999", "a number"},
      {"%2 = add %0", "number of operands"},
      {"%2 = concat 0", "number of operands"},
      {"%2 = slice %0 0 1", "number of integers"},
      {"%2 = reshape %0 1 1 1 1 1 1 1 1 1 1 1 1 1", "number of integers"},
      {"%2 = neg %2", "not defined before"},
      {"%2 = neg %-1", "not defined before"},
      {"%2 = neg %1", "a shape and a tensor"},
      {"%2 = expand_to %0 %0", "a shape and a tensor"},
      {"%2 = gather %0 %0", "integer input"},
      {"%2 = neg %0\n%3 = matmul_packed %0 %2 16", "float input"},
      {"output %2 f32", "names no tensor"},
      {"output %1 f32", "names no tensor"},
      {"output %0 i64", "cannot be i64"},
      {std::string(2 << 20, ' '), "longer than"},
  };
  for (const auto& [lines, message] : cases) {
    const std::string text = "onnx-fuse 1\n%0 = input f32\n%1 = input shape\n" + lines;
    EXPECT_THAT([&] { Parse(text); }, ThrowsMessage<Error>(HasSubstr(message))) << lines.substr(0, 60);
  }
}

TEST(Program, HasALimitOnItsLength) {
  Program program{{{Op::kInput}}, {{0, Type::kF32}}};
  while (program.instructions.size() + 1 < kMaxInstructions) program.Add({Op::kNeg, {0}});
  EXPECT_NO_THROW(Validate(program));
  program.Add({Op::kNeg, {0}});
  EXPECT_THAT([&] { Validate(program); }, ThrowsMessage<Error>(HasSubstr("more than")));
}

TEST(Program, DeadCodeGoesAndInputsStay) {
  Program program = Parse(kNorm);
  program.outputs.erase(program.outputs.begin());
  EXPECT_EQ(Print(WithoutDeadCode(program)),
            "onnx-fuse 1\n%0 = input f16\n%1 = input f32\n%2 = mean %0 -1\noutput %2 f16\n");
}

Dims ShapeOf(const std::string& instruction, const Dims& a, const Dims& b = {},
             const std::string& b_type = "f32") {
  const std::string text =
      "onnx-fuse 1\n%0 = input f32\n%1 = input " + b_type + "\n%2 = " + instruction + "\noutput %2 f32\n";
  return InferShapes(Parse(text), std::vector{a, b}).back();
}

TEST(Shapes, FollowOnnx) {
  EXPECT_EQ(ShapeOf("add %0 %1", {2, 1, 0}, {5, 1}), (Dims{2, 5, 0}));
  EXPECT_EQ(ShapeOf("sum %0 0 -1", {2, 3, 4}), (Dims{1, 3, 1}));
  EXPECT_EQ(ShapeOf("reshape %0 0 -1", {2, 3, 4}), (Dims{2, 12}));
  EXPECT_EQ(ShapeOf("reshape %0 0 -1", {0, 3, 4}), (Dims{0, 12}));
  EXPECT_EQ(ShapeOf("reshape_to %0 %1 1", {3, 0}, {0, 7}, "shape"), (Dims{0, 7}));
  EXPECT_EQ(ShapeOf("flatten %0 3", {2, 3, 4}), (Dims{24, 1}));
  EXPECT_EQ(ShapeOf("squeeze %0 -2", {1, 1, 4}), (Dims{1, 4}));
  EXPECT_EQ(ShapeOf("unsqueeze %0 -1 0", {4}), (Dims{1, 4, 1}));
  EXPECT_EQ(ShapeOf("transpose %0 2 0 1", {2, 3, 4}), (Dims{4, 2, 3}));
  EXPECT_EQ(ShapeOf("slice %0 0 -1 -9223372036854775808 -2", {5}), Dims{3});
  EXPECT_EQ(ShapeOf("slice %0 0 1 9223372036854775807 9223372036854775807", {5}), Dims{1});
  EXPECT_EQ(ShapeOf("slice %0 0 4 2 1", {5}), Dims{0});
  EXPECT_EQ(ShapeOf("expand %0 2 1 4", {3, 1}), (Dims{2, 3, 4}));
  EXPECT_EQ(ShapeOf("concat %0 %1 %0 -1", {2, 3}, {2, 0}), (Dims{2, 6}));
  EXPECT_EQ(ShapeOf("gather %0 %1", {9, 4}, {2, 3}, "i64"), (Dims{2, 3, 4}));
  EXPECT_EQ(ShapeOf("matmul %0 %1", {2, 1, 3, 4}, {5, 4, 6}), (Dims{2, 5, 3, 6}));
  EXPECT_EQ(ShapeOf("matmul_packed %0 %1 17", {3, 4}, {2, 2, 16, 2}, "bf16"), (Dims{3, 17}));
}

TEST(Shapes, ThatDoNotFitAreNamed) {
  const std::tuple<std::string, Dims, Dims, std::string> cases[] = {
      {"add %0 %1", {2, 3}, {2}, "cannot broadcast [2,3] with [2]"},
      {"add %0 %1", {1 << 30, 1}, {1 << 30}, "too large"},
      {"neg %0", {-1}, {}, "negative"},
      {"neg %0", Dims(13, 1), {}, "rank is above"},
      {"sum %0 2", {2, 3}, {}, "axis 2 is out of range"},
      {"reshape %0 4 -1", {2, 3}, {}, "cannot reshape"},
      {"reshape %0 -1 -1", {2, 3}, {}, "negative"},
      {"reshape %0 0 0 0", {2, 3}, {}, "cannot reshape"},
      {"squeeze %0 0", {2, 3}, {}, "cannot squeeze"},
      {"transpose %0 0 0", {2, 3}, {}, "repeated"},
      {"slice %0 0 0 1 0", {2}, {}, "step is 0"},
      {"concat %0 %1 0", {2, 3}, {2, 4}, "cannot concatenate"},
      {"matmul %0 %1", {2, 3}, {4, 2}, "cannot multiply"},
      {"matmul_packed %0 %1 17", {2, 3}, {1, 3, 16}, "by the packed"},
  };
  for (const auto& [instruction, a, b, message] : cases)
    EXPECT_THAT([&] { ShapeOf(instruction, a, b); }, ThrowsMessage<Error>(HasSubstr(message))) << instruction;
}

}  // namespace
}  // namespace onnx_fuse::program
