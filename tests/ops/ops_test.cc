// The ops library inside ONNX Runtime, on nodes that the optimizer would never write.

#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "onnx_fuse/ops_library.h"
#include "src/runner/session.h"
#include "tests/support/models.h"

namespace onnx_fuse::testing {
namespace {

using runner::Session;
using ::testing::HasSubstr;

constexpr char kTwoInputs[] = "onnx-fuse 1\n%0 = input f32\n%1 = input f32\n";
const std::string kRowSums = absl::StrCat(kTwoInputs, "%2 = mul %0 %1\n%3 = sum %2 -1\noutput %3 f32");

absl::StatusOr<Session> Load(std::string_view program, std::string_view b_type = "float",
                             std::string_view y_type = "float", std::string_view name = "Fused0",
                             int threads = 2) {
  const std::string text = absl::StrCat(R"(<ir_version: 10, opset_import: ["": 17, "onnx_fuse": 1]>)",
                                        "g (float[?, ?] a, ", b_type, "[?] b) => (", y_type, "[?, ?] y) {",
                                        "y = onnx_fuse.", name, " <program = \"", program, "\"> (a, b) }");
  return Session::FromBytes(ModelBytes(text), {.threads = threads, .ops_library = OpsLibrary().value()});
}

template <typename T>
runner::Tensor Filled(ElementType type, const std::vector<int64_t>& shape, T value) {
  const std::vector<T> values(shape[0] * (shape.size() > 1 ? shape[1] : 1), value);
  return {static_cast<int32_t>(type), shape, std::string(Tensor::From(type, shape, values).bytes())};
}

runner::Tensor Floats(const std::vector<int64_t>& shape, float value = 1) {
  return Filled(ElementType::kFloat32, shape, value);
}

absl::StatusOr<std::vector<float>> Compute(absl::StatusOr<Session>& session, const runner::Tensor& a,
                                           const runner::Tensor& b) {
  if (!session.ok()) return session.status();
  const auto outputs = session->Run(std::vector<runner::Input>{{"a", a.View()}, {"b", b.View()}});
  if (!outputs.ok()) return outputs.status();
  const std::string& bytes = outputs->front().bytes;
  std::vector<float> values(bytes.size() / sizeof(float));
  bytes.copy(reinterpret_cast<char*>(values.data()), bytes.size());
  return values;
}

std::string ErrorOf(absl::StatusOr<Session> session, const runner::Tensor& b = Floats({3})) {
  return Compute(session, Floats({2, 3}), b).status().ToString();
}

TEST(Ops, ABadProgramIsAnError) {
  EXPECT_THAT(ErrorOf(Load("")), HasSubstr("expected 'onnx-fuse'"));
  EXPECT_THAT(ErrorOf(Load(absl::StrCat(kTwoInputs, "%2 = add %0 %7\noutput %2 f32"))),
              HasSubstr("not defined"));
  EXPECT_THAT(ErrorOf(Load("onnx-fuse 1\n%0 = input f32\noutput %0 f32")), HasSubstr("do not match"));
  EXPECT_THAT(ErrorOf(Load(kRowSums + "\noutput %2 f32")), HasSubstr("do not match"));
}

TEST(Ops, ANewerFormatAsksForAnUpgrade) {
  EXPECT_THAT(ErrorOf(Load("onnx-fuse 4\nnew syntax")),
              HasSubstr("program format 4, and this onnx-fuse reads up to 3: upgrade"));
}

TEST(Ops, AWrongTypeIsAnError) {
  EXPECT_THAT(ErrorOf(Load(kRowSums, "uint8"), Filled(ElementType::kUint8, {3}, uint8_t{1})),
              HasSubstr("input 1 is not the f32"));
  EXPECT_THAT(ErrorOf(Load(kRowSums, "float", "bool")), HasSubstr("output 0 is not the f32"));
}

TEST(Ops, WrongShapesAreAnErrorThatTheSessionSurvives) {
  auto session = Load(kRowSums);
  EXPECT_THAT(Compute(session, Floats({2, 3}), Floats({4})).status().ToString(),
              HasSubstr("cannot broadcast [2,3] with [4]"));
  EXPECT_EQ(Compute(session, Floats({2, 3}), Floats({3}, 2)).value(), (std::vector<float>{6, 6}));
}

TEST(Ops, AShapeThatNoMemoryHoldsIsAnError) {
  const char* program = "onnx-fuse 1\n%0 = input f32\n%1 = input shape\n%2 = expand_to %0 %1\noutput %2 f32";
  auto session = Load(program, "int64");
  const auto error = [&](int64_t count, int64_t size) {
    return Compute(session, Floats({1, 1}), Filled(ElementType::kInt64, {count}, size)).status().ToString();
  };
  EXPECT_THAT(error(2, INT64_MAX), HasSubstr("too large"));
  EXPECT_THAT(error(2, -5), HasSubstr("negative"));
  EXPECT_THAT(error(100, 1), HasSubstr("too many dimensions"));
}

TEST(Ops, AnIndexOutOfRangeIsAnErrorOnAnyThread) {
  auto session = Load(
      "onnx-fuse 1\n%0 = input f32\n%1 = input i64\n%2 = gather %0 %1\n%3 = exp %2\noutput %3 f32", "int64");
  const auto gather = [&](int64_t rows, int64_t count, int64_t index) {
    return Compute(session, Floats({rows, 64}, 0), Filled(ElementType::kInt64, {count}, index));
  };
  for (const int64_t count : {1, 5000}) {
    for (const int64_t index : {int64_t{4}, int64_t{-5}, INT64_MAX, INT64_MIN})
      EXPECT_THAT(gather(4, count, index).status().ToString(),
                  HasSubstr("out of range for a table of 4 rows"));
    EXPECT_THAT(gather(0, count, 0).status().ToString(), HasSubstr("out of range"));
    EXPECT_EQ(gather(4, count, -4).value(), std::vector<float>(count * 64, 1));
  }
}

TEST(Ops, ManyThreadsShareSessionsAndMakeTheirOwn) {
  auto shared = Load(kRowSums);
  std::vector<std::jthread> threads;
  for (int thread = 1; thread <= 8; ++thread) {
    threads.emplace_back([&shared, thread] {
      auto own = Load(kRowSums);
      for (int run = 0; run < 60; ++run) {
        const int64_t columns = 1 + (run * 37 + thread) % 400;
        const auto sums =
            Compute(run % 2 == 0 ? shared : own, Floats({300, columns}), Floats({columns}, thread));
        ASSERT_EQ(sums.value(), std::vector<float>(300, columns * thread));
      }
    });
  }
}

TEST(Ops, AChildThatIsForkedDuringPlanningCanPlanToo) {
  auto session = Load(kRowSums, "float", "float", "Fused0", 1);
  const std::jthread planner([&](const std::stop_token& stop) {
    for (int64_t run = 0; !stop.stop_requested(); ++run)
      std::ignore = Compute(session, Floats({1, 1 + run % 500}), Floats({1}));
  });
  for (int child = 0; child < 10; ++child) {
    const pid_t id = fork();
    if (id == 0) {
      alarm(60);
      auto own = Load(kRowSums, "float", "float", "Fused0", 1);
      _exit(Compute(own, Floats({2, 3}), Floats({3})).ok() ? 0 : 1);
    }
    int status = 0;
    waitpid(id, &status, 0);
    ASSERT_EQ(status, 0);
  }
}

TEST(Ops, LargeScratchGoesWithTheSession) {
  const auto bytes_in_use = [] {
    const struct mallinfo heap = mallinfo();
    return int64_t{heap.uordblks} + heap.hblkhd;
  };
  std::ignore = Load(kRowSums);
  const int64_t before = bytes_in_use();
  {
    // Each tile of the two products holds 24 rows of 200,000 numbers.
    auto session = Load(absl::StrCat(
        kTwoInputs, "%2 = reshape %1 1 -1\n%3 = matmul %0 %2\n%4 = exp %3\n%5 = reshape %1 -1 1\n",
        "%6 = matmul %4 %5\noutput %6 f32"));
    EXPECT_EQ(Compute(session, Floats({48, 1}, 0), Floats({200'000})).value(),
              std::vector<float>(48, 200'000));
  }
  EXPECT_LT(bytes_in_use() - before, 9 << 20);
}

TEST(Ops, TheLibraryCanLeaveIntegerProductsToTheRuntime) {
  const auto has_kernel = [](const char* choice) {
    setenv("ONNX_FUSE_INT8", choice, 1);
    const bool loads = Load(kRowSums, "float", "float", "FusedInteger0").ok();
    EXPECT_TRUE(Load(kRowSums).ok());
    unsetenv("ONNX_FUSE_INT8");
    return loads;
  };
  EXPECT_TRUE(has_kernel("kernels"));
  EXPECT_FALSE(has_kernel("runtime"));
}

TEST(Ops, AHundredThousandRunsWithChangingShapesLeakNothing) {
  auto session = Load(kRowSums);
  // More shapes than a kernel keeps plans for, and some runs that fail.
  const auto bytes_after = [&](int runs) {
    for (int run = 0; run < runs; ++run) {
      const int64_t columns = 2 + run / 4 % 200;
      const bool fits = run % 100 != 0;
      EXPECT_EQ(Compute(session, Floats({2, columns}), Floats({fits ? columns : 999})).ok(), fits);
    }
    const struct mallinfo heap = mallinfo();
    return int64_t{heap.uordblks} + heap.hblkhd;
  };
  const int64_t warm = bytes_after(1600);
  // The smallest block, lost on the failing runs alone, would be twice this.
  EXPECT_LT(bytes_after(100'000) - warm, 16'000);
}

}  // namespace
}  // namespace onnx_fuse::testing
