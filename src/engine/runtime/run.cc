#include "src/engine/runtime/run.h"

#include <cstring>

#include "src/engine/runtime/phases.h"

namespace onnx_fuse::engine {
namespace {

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
  RunPhases(plan, buffers, host);
}

}  // namespace onnx_fuse::engine
