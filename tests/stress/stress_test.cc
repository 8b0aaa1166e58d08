#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <utility>

#include "src/engine/machine/team.h"
#include "tests/engine/harness.h"
#include "tests/engine/reference/random_programs.h"

namespace onnx_fuse::engine {
namespace {

class ThreadedHost final : public SerialHost {
 public:
  void ParallelFor(size_t count, void (*task)(void*, size_t), void* context) override {
    std::atomic<size_t> next = 0;
    const auto work = [&] {
      // Relaxed, so that taking a task does not hide a race with the one before.
      for (size_t i = 0; (i = next.fetch_add(1, std::memory_order_relaxed)) < count;) {
        task(context, i);
        std::this_thread::yield();
      }
    };
    const std::jthread threads[] = {std::jthread(work), std::jthread(work), std::jthread(work)};
  }
};

TEST(StressTest, ThreadsShareAPlanAndGetTheSerialResult) {
  const std::vector<std::vector<std::string>> bodies = {
      {"gelu %0", "transpose %2 1 0", "add %3 %1"},
      {"mean %0 -1", "sub %0 %2", "square %3", "mean %4 -1", "sqrt %5", "div %3 %6"},
      {"exp %0", "sum %2 0 1", "div %2 %3"},
      {"tanh %0", "reduce_max %2 0", "sub %0 %3"},
      {"matmul %0 %1", "reduce_max %2 -1", "sub %2 %3", "exp %4", "matmul %5 %0"},
  };
  const Floats a = Random({400, 190});
  const Floats b = Random({190, 400}, 2);
  for (const std::vector<std::string>& body : bodies) {
    const auto plan = PlanOf(ThisMachine(), body, {a.dims, b.dims}, 8);
    EXPECT_GT(std::ranges::max(plan->phases, {}, &Phase::tasks).tasks, 1) << body[0];
    const auto result = [&](Host&& host) {
      std::vector<float> values(plan->output_bytes[0] / sizeof(float));
      engine::Run(*plan, std::array<const void*, 2>{a.values.data(), b.values.data()},
                  std::array<void*, 1>{values.data()}, host);
      return values;
    };
    const std::vector<float> expected = result(SerialHost());
    std::vector<std::jthread> callers(3);
    for (std::jthread& caller : callers)
      caller = std::jthread([&] { EXPECT_TRUE(result(ThreadedHost()) == expected) << body[0]; });
  }
}

TEST(StressTest, ThreadsInATeamRunEachTaskOnceAndInOrder) {
  struct Work {
    static int64_t Tasks(int64_t stage) { return 1 + stage * 7 % 23; }
    void Run(int64_t stage, int64_t task) { runs[task] += stage == ended ? 1 : 100; }
    int64_t End(int64_t stage) {
      for (int64_t task = 0; task < std::ssize(runs); ++task)
        faults += std::exchange(runs[task], 0) == (task < Tasks(stage) ? 1 : 0) ? 0 : 1;
      return ended = stage + 1 + stage % 2;
    }

    std::array<int, 23> runs{};
    int64_t ended = 0;
    int faults = 0;
  } work;
  constexpr int64_t kStages = 20001;
  Team team;
  {
    // Two have one share, and one share has nobody.
    std::vector<std::jthread> members;
    for (const int own : {0, 1, 1, 3}) members.emplace_back([&, own] { team.Join(own, 4, kStages, work); });
  }
  EXPECT_EQ(work.ended, kStages);
  EXPECT_EQ(work.faults, 0);
}

TEST(StressTest, ThreadsGoThroughASequenceTogether) {
  const std::vector<Floats> inputs = {Random({40, 1, 384}), Random({24, 128, 16}, 2), Random({384}, 3),
                                      Random({}, 4)};
  const std::vector<std::string> body = {"gru %0 %1 %2 %3 128 0 0"};
  const std::vector<float> expected = Evaluate(ThisMachine(), body, inputs).values;
  std::vector<float> actual(expected.size());
  ThreadedHost host;
  engine::Run(*PlanOf(ThisMachine(), body, {inputs[0].dims, inputs[1].dims, inputs[2].dims, {}}, 4),
              std::array<const void*, 4>{inputs[0].values.data(), inputs[1].values.data(),
                                         inputs[2].values.data(), inputs[3].values.data()},
              std::array<void*, 1>{actual.data()}, host);
  EXPECT_EQ(actual, expected);
}

// Tensors this large are prefetched and written around the cache, which no other test reaches.
TEST(StressTest, AHugeTensorGivesWhatItsRowsGiveAlone) {
  constexpr int64_t kRows = 5500;
  const std::vector<std::vector<std::string>> bodies = {
      {"mul %0 %1", "relu %2"},
      {"reduce_max %0 -1", "sub %0 %2", "mul %3 %1"},
      {"slice %0 1 0 100 1", "neg %2", "add %0 %1", "concat %3 %4 1"},
  };
  for (const int64_t columns : {1001, 1024}) {
    const Floats weights = Random({columns}, 2);
    const Floats few_rows = Random({11, columns});
    Floats all_rows{{kRows, columns}};
    while (std::ssize(all_rows.values) < kRows * columns)
      all_rows.values.insert(all_rows.values.end(), few_rows.values.begin(), few_rows.values.end());
    for (const std::vector<std::string>& body : bodies) {
      EXPECT_TRUE(PlanOf(ThisMachine(), body, {all_rows.dims, weights.dims})->phases.back().streams);
      const std::vector<float> expected = Evaluate(ThisMachine(), body, {few_rows, weights}).values;
      const std::vector<float> actual = Evaluate(ThisMachine(), body, {all_rows, weights}).values;
      for (size_t at = 0; at < actual.size(); at += expected.size())
        ASSERT_EQ(std::memcmp(&actual[at], expected.data(), expected.size() * sizeof(float)), 0)
            << body[0] << at;
    }
  }
}

TEST(StressTest, ThreadsPlanMoreShapesThanAKernelKeeps) {
  Kernel kernel(program::Parse("onnx-fuse 1\n%0 = input f32\n%1 = sum %0 0\noutput %1 f32\n"),
                ThisMachine().WithThreads(2));
  std::vector<std::jthread> callers;
  for (const int64_t step : {1, 7, 11, 13}) {
    callers.emplace_back([&kernel, step] {
      for (int64_t i = 0; i < 600; ++i) {
        const int64_t columns = 1 + i * step % 300;
        EXPECT_EQ(kernel.PlanFor(Dims{2, 3, columns})->output_shapes[0], (Dims{1, columns}));
      }
    });
  }
}

// The fuzzer's checks on seeded bytes.
TEST(StressTest, RandomProgramsMatchTheReference) {
  const char* count = std::getenv("ONNX_FUSE_PROGRAMS");
  const int programs = count != nullptr ? std::stoi(count) : 1500;
  std::mt19937 random(programs);
  int checked = 0;
  for (int i = 0; i < programs; ++i) {
    std::string bytes(20 + random() % 150, 0);
    for (char& byte : bytes) byte = static_cast<char>(random());
    const Verdict verdict = TryBytes(bytes);
    ASSERT_EQ(verdict.fault, "");
    checked += verdict.checked > verdict.elements / 2 ? 1 : 0;
  }
  EXPECT_GT(checked, programs / 3)
      << "Too few programs are run, or the reference knows too little about them";
}

}  // namespace
}  // namespace onnx_fuse::engine
