#include "src/engine/runtime/run.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <exception>
#include <functional>

#include "src/engine/runtime/task.h"

namespace onnx_fuse::engine {
namespace {

// In task order, so that the result does not depend on which thread finished first.
void CombineTaskTotals(const Phase& phase, char* workspace) {
  for (const Totals& totals : phase.totals) {
    auto* result = reinterpret_cast<float*>(workspace + totals.offset);
    for (int64_t task = 1; task < phase.tasks; ++task) {
      const auto* part = reinterpret_cast<float*>(workspace + totals.offset + task * phase.task_totals_bytes);
      if (totals.reduction == Op::kSum) {
        std::transform(result, result + totals.elements, part, result, std::plus());
        continue;
      }
      std::transform(result, result + totals.elements, part, result, [&](float best, float other) {
        return std::isnan(other) || (totals.reduction == Op::kReduceMax ? other > best : other < best) ? other
                                                                                                       : best;
      });
    }
  }
}

void RunPhase(const Plan& plan, const Phase& phase, const Buffers& buffers, Host& host) {
  for (int64_t copy = 0; copy < (phase.task_totals_bytes > 0 ? phase.tasks : 1); ++copy) {
    for (const Totals& totals : phase.totals)
      Reset(buffers.workspace + copy * phase.task_totals_bytes, totals);
  }
  if (phase.tasks == 1) return RunTask(plan, phase, buffers, 0, host);
  struct Work {
    const Plan& plan;
    const Phase& phase;
    const Buffers& buffers;
    Host& host;
    std::atomic_flag failed;
    std::exception_ptr failure;
  } work{plan, phase, buffers, host};
  host.ParallelFor(
      phase.tasks,
      [](void* context, size_t index) {
        Work& shared = *static_cast<Work*>(context);
        try {
          RunTask(shared.plan, shared.phase, shared.buffers, static_cast<int64_t>(index), shared.host);
        } catch (...) {
          if (!shared.failed.test_and_set()) shared.failure = std::current_exception();
        }
      },
      &work);
  if (work.failure) std::rethrow_exception(work.failure);
  if (phase.task_totals_bytes > 0) CombineTaskTotals(phase, buffers.workspace);
}

// Whether running would overwrite some of the input before it is read.
bool IsClobbered(const Plan& plan, size_t input, const void* data, std::span<void* const> outputs) {
  const auto start = reinterpret_cast<uintptr_t>(data);
  for (size_t output = 0; output < outputs.size(); ++output) {
    const auto other = reinterpret_cast<uintptr_t>(outputs[output]);
    const bool overlaps =
        start < other + plan.output_bytes[output] && other < start + plan.input_bytes[input];
    if (overlaps && (start != other || !plan.may_alias[input * outputs.size() + output])) return true;
  }
  return false;
}

}  // namespace

void Run(const Plan& plan, std::span<const void* const> inputs, std::span<void* const> outputs, Host& host,
         PreparedInputs* kept) {
  std::vector<HostMemory> borrowed;
  std::vector<const void*> moved;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (plan.input_bytes[i] == 0 || !IsClobbered(plan, i, inputs[i], outputs)) continue;
    if (moved.empty()) moved.assign(inputs.begin(), inputs.end());
    moved[i] =
        std::memcpy(borrowed.emplace_back(host, plan.input_bytes[i]).data(), inputs[i], plan.input_bytes[i]);
  }
  std::vector<const void*> prepared;
  prepared.reserve(plan.preparations.size());
  for (const Preparation& preparation : plan.preparations) {
    const void* input = inputs[preparation.input];
    if (prepared.emplace_back(kept != nullptr ? kept->Find(preparation, input) : nullptr) != nullptr)
      continue;
    char* const memory = borrowed.emplace_back(host, preparation.bytes).data();
    preparation.make(input, memory);
    prepared.back() = memory;
  }
  alignas(kCacheLine) char small_workspace[16384];
  const bool is_small = plan.workspace_bytes <= std::ssize(small_workspace);
  const HostMemory workspace = is_small ? HostMemory() : HostMemory(host, plan.workspace_bytes);
  const Buffers buffers{moved.empty() ? inputs : moved, prepared, outputs,
                        is_small ? small_workspace : workspace.data()};
  for (const Phase& phase : plan.phases) RunPhase(plan, phase, buffers, host);
}

}  // namespace onnx_fuse::engine
