// The C runtime knows the features and the caches, so the ops library needs no dependency for them.

#include "src/engine/machine/machine.h"

#include <sched.h>
#include <sys/auxv.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <string>
#include <vector>

#include "src/program/program.h"

namespace onnx_fuse::engine {
namespace {

struct InstructionSet {
  std::string_view name;
  Features features;
};

constexpr InstructionSet kInstructionSets[] = {
    {"baseline", 0},
    {"neon_dot", kNeonDot},
    {"neon_i8mm", kNeonDot | kNeonMatrix},
    {"neon_bf16", kNeonDot | kNeonMatrix | kNeonBFloat16},
    {"avx2", kAvx2},
    {"avx_vnni", kAvx2 | kAvxVnni},
    {"avx512", kAvx2 | kAvx512},
    {"avx512_vnni", kAvx2 | kAvx512 | kAvx512Vnni},
    {"avx512_bf16", kAvx2 | kAvx512 | kAvx512Vnni | kAvx512BFloat16},
};

Features DetectFeatures() {
  const auto when = [](bool present, Feature feature) { return present ? feature : Features{0}; };
#ifdef __x86_64__
  return when(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                  __builtin_cpu_supports("bmi2"),
              kAvx2) |
         when(__builtin_cpu_supports("avxvnni"), kAvxVnni) |
         when(__builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq") &&
                  __builtin_cpu_supports("avx512bw"),
              kAvx512) |
         when(__builtin_cpu_supports("avx512vnni"), kAvx512Vnni) |
         when(__builtin_cpu_supports("avx512bf16") && __builtin_cpu_supports("avx512vbmi2"), kAvx512BFloat16);
#else
  // Linux's bits, which the headers of an old C library do not name.
  constexpr uint64_t kDot = 1 << 20;
  constexpr uint64_t kI8mm = 1 << 13;
  constexpr uint64_t kBf16 = 1 << 14;
  return when((getauxval(AT_HWCAP) & kDot) != 0, kNeonDot) |
         when((getauxval(AT_HWCAP2) & kI8mm) != 0, kNeonMatrix) |
         when((getauxval(AT_HWCAP2) & kBf16) != 0, kNeonBFloat16);
#endif
}

// Virtual machines report a whole socket's cache, of which a guest gets a share, and Arm's report none.
int64_t CacheBytes(int name, int64_t least, int64_t most) {
  const int64_t reported = sysconf(name);
  return reported > 0 ? std::clamp(reported, least, most) : most / 2;
}

int UsableCores() {
  cpu_set_t set;
  return sched_getaffinity(0, sizeof(set), &set) == 0 ? CPU_COUNT(&set) : CPU_SETSIZE;
}

}  // namespace

std::span<const Machine> SupportedMachines() {
  static const std::vector<Machine> machines = [] {
    const Machine whole{.features = DetectFeatures(),
                        .l1_bytes = CacheBytes(_SC_LEVEL1_DCACHE_SIZE, 32 << 10, 64 << 10),
                        .l2_bytes = CacheBytes(_SC_LEVEL2_CACHE_SIZE, 256 << 10, 2 << 20),
                        .l3_bytes = CacheBytes(_SC_LEVEL3_CACHE_SIZE, 8 << 20, 32 << 20),
                        .threads = UsableCores()};
    std::vector<Machine> supported;
    for (const auto& [name, features] : kInstructionSets) {
      if (!whole.Has(features)) continue;
      Machine& machine = supported.emplace_back(whole);
      machine.name = name;
      machine.features = features;
    }
    return supported;
  }();
  return machines;
}

const Machine& ThisMachine() {
  const std::span<const Machine> machines = SupportedMachines();
  const char* limit = std::getenv("ONNX_FUSE_ISA");
  if (limit == nullptr || *limit == '\0') return machines.back();
  const InstructionSet* most = std::ranges::find(kInstructionSets, limit, &InstructionSet::name);
  if (most == std::end(kInstructionSets)) {
    std::string message = "ONNX_FUSE_ISA is '" + std::string(limit) + "'; use one of";
    for (const InstructionSet& known : kInstructionSets) message.append(" ").append(known.name);
    throw program::Error(message);
  }
  return *std::find_if(machines.rbegin(), machines.rend(),
                       [&](const Machine& machine) { return (machine.features & ~most->features) == 0; });
}

}  // namespace onnx_fuse::engine
