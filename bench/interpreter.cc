// Times the interpreter beside a compiled loop, on a chain of eight cheap ops: its worst case.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <vector>

#include "hwy/aligned_allocator.h"
#include "src/engine/runtime/kernel.h"
#include "src/engine/runtime/run.h"
#include "src/engine/runtime/serial_host.h"

namespace onnx_fuse::engine {
namespace {

constexpr char kChain[] = R"(onnx-fuse 1
%0 = input f32
%1 = input f32
%2 = const 1.5
%3 = const 0.25
%4 = sub %0 %2
%5 = abs %4
%6 = mul %5 %1
%7 = neg %6
%8 = add %7 %3
%9 = relu %8
%10 = mul %9 %2
%11 = sub %10 %0
output %11 f32
)";

// Compiled for this machine's own instruction set.
[[gnu::noinline]] void Compiled(const float* __restrict a, const float* __restrict b, float* __restrict y,
                                int64_t size) {
  for (int64_t i = 0; i < size; ++i)
    y[i] = std::max(-(std::abs(a[i] - 1.5f) * b[i]) + 0.25f, 0.0f) * 1.5f - a[i];
}

template <typename Body>
double Nanoseconds(int64_t size, Body body) {
  const int64_t repeats = std::max<int64_t>(1, (int64_t{1} << 24) / size);
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < repeats; ++i) body();
  const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - start;
  return time.count() / static_cast<double>(repeats * size);
}

void Compare(int64_t size) {
  hwy::AlignedVector<float> a(size, 1);
  hwy::AlignedVector<float> b(size, 2);
  hwy::AlignedVector<float> y(size);
  Kernel kernel(program::Parse(kChain), ThisMachine().WithThreads(1));
  const auto plan = kernel.PlanFor(Dims{1, size, 1, size});
  const void* const inputs[] = {a.data(), b.data()};
  void* const outputs[] = {y.data()};
  SerialHost host;
  double interpreted = 1e9;
  double compiled = 1e9;
  for (int round = 0; round < 9; ++round) {
    interpreted = std::min(interpreted, Nanoseconds(size, [&] { Run(*plan, inputs, outputs, host); }));
    compiled = std::min(compiled, Nanoseconds(size, [&] { Compiled(a.data(), b.data(), y.data(), size); }));
  }
  std::printf("| %ld KiB | %.3f | %.3f | %.2f |\n", size / 256, compiled, interpreted,
              interpreted / compiled);
}

}  // namespace
}  // namespace onnx_fuse::engine

int main() {
  std::puts("| per tensor | compiled, ns per element | interpreted | ratio |\n|---|--:|--:|--:|");
  for (const int64_t kibibytes : {8, 128, 2048, 65536}) onnx_fuse::engine::Compare(kibibytes * 256);
}
