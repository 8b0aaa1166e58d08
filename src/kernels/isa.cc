// Highway's own dispatch lives in libhwy.so. Asking the compiler's runtime instead leaves the ops library
// with no dependency to deploy.

#include "src/kernels/isa.h"

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "src/program/program.h"

namespace onnx_fuse::kernels {
namespace {

constexpr std::string_view kNames[] = {"baseline", "avx2", "avx512", "avx512_bf16"};

Target BestTarget() {
#ifdef __x86_64__
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && __builtin_cpu_supports("bmi2"))) {
    return Target::kBaseline;
  }
  if (!(__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw"))) {
    return Target::kAvx2;
  }
  return __builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vbmi2")
             ? Target::kAvx512BFloat16
             : Target::kAvx512;
#else
  return Target::kBaseline;
#endif
}

}  // namespace

std::span<const Isa> SupportedIsas() {
  static const std::vector<Isa> isas = [] {
    std::vector<Isa> supported;
    for (int i = 0; i <= static_cast<int>(BestTarget()); ++i) {
      supported.push_back(
          {kNames[i], InterpreterFor(static_cast<Target>(i)), MultiplyFor(static_cast<Target>(i))});
    }
    return supported;
  }();
  return isas;
}

const Isa& DefaultIsa() {
  const std::span<const Isa> isas = SupportedIsas();
  const char* limit = std::getenv("ONNX_FUSE_ISA");
  if (limit == nullptr || *limit == '\0') return isas.back();
  const std::string_view* name = std::ranges::find(kNames, limit);
  if (name == std::end(kNames)) {
    throw program::Error("ONNX_FUSE_ISA is '" + std::string(limit) +
                         "'; use baseline, avx2, avx512 or avx512_bf16");
  }
  return isas[std::min<size_t>(name - kNames, isas.size() - 1)];
}

}  // namespace onnx_fuse::kernels
