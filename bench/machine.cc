// Prints this core's peak rate of multiply-adds, and how a transformer layer's work would split for 64 cores.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>

#include "hwy/highway.h"
#include "src/engine/runtime/kernel.h"
#include "src/program/panels.h"

namespace onnx_fuse::engine {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

double PeakGigaflops() {
  constexpr int kChains = 12;
  constexpr int64_t kSteps = 5'000'000;
  const hn::ScalableTag<float> d;
  volatile float seed = 0.5f;
  double best = 0;
  for (int round = 0; round < 20; ++round) {
    const auto factor = hn::Set(d, seed);
    hn::Vec<decltype(d)> sums[kChains];
    for (auto& sum : sums) sum = hn::Set(d, seed);
    const auto start = std::chrono::steady_clock::now();
    for (int64_t step = 0; step < kSteps; ++step) {
      for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
    }
    for (const auto& sum : sums) seed = hn::GetLane(sum) / 2;
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kChains * kSteps * static_cast<double>(hn::Lanes(d)) / time.count());
  }
  return best;
}

// Each task goes to the core that is free first. The balance is the mean core's work over the busiest one's.
void PrintSplit(const std::string& body, const Dims& shapes) {
  constexpr int kCores = 64;
  Kernel kernel(program::Parse("onnx-fuse 1\n%0 = input f32\n%1 = input f32\n" + body),
                ThisMachine().WithThreads(kCores));
  const auto plan = kernel.PlanFor(shapes);
  const Phase& phase = plan->phases.back();
  std::vector<double> loads(kCores);
  double total = 0;
  for (int64_t task = 0; task < phase.tasks; ++task) {
    double& load = *std::ranges::min_element(loads);
    for (int64_t tile = phase.tiles * task / phase.tasks; tile < phase.tiles * (task + 1) / phase.tasks;
         ++tile) {
      int64_t size = 1;
      int64_t rest = tile;
      for (auto axis = phase.axes.rbegin(); axis != phase.axes.rend(); rest /= axis++->tiles) {
        size *= std::min(axis->tile, axis->extent - rest % axis->tiles * axis->tile);
      }
      load += static_cast<double>(size);
      total += static_cast<double>(size);
    }
  }
  std::printf(" %ld, %.0f%% |", phase.tasks, 100 * total / kCores / std::ranges::max(loads));
}

void PrintLayer(int64_t tokens) {
  std::printf("| %ld |", tokens);
  for (const auto& [depth, columns] : {std::pair<int64_t, int64_t>(768, 3072), {3072, 768}}) {
    PrintSplit("%2 = matmul_packed %0 %1 " + std::to_string(columns) + "\n%3 = gelu %2\noutput %3 f32\n",
               {2, tokens, depth, 3, columns / program::kPanelWidth, depth, program::kPanelWidth});
  }
  PrintSplit(
      "%2 = transpose %1 0 2 1\n%3 = matmul %0 %2\n%4 = exp %3\n%5 = sum %4 -1\n%6 = div %4 %5\n"
      "%7 = matmul %6 %1\noutput %7 f32\n",
      {3, 12, tokens, 64, 3, 12, tokens, 64});
  std::puts("");
}

}  // namespace
}  // namespace onnx_fuse::engine

int main() {
  std::printf("Peak of one core: %.0f GFLOP/s\n\n", onnx_fuse::engine::PeakGigaflops());
  std::puts("| tokens | 768 → 3072 | 3072 → 768 | attention, 12 heads |\n|--:|--:|--:|--:|");
  for (const int64_t tokens : {1, 128, 197, 512, 2048}) onnx_fuse::engine::PrintLayer(tokens);
}
