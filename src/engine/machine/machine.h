#ifndef ONNX_FUSE_SRC_ENGINE_MACHINE_MACHINE_H_
#define ONNX_FUSE_SRC_ENGINE_MACHINE_MACHINE_H_

// The processor that a plan is made for. Tests and benchmarks may describe one that is not this one.

#include <cstdint>
#include <span>
#include <string_view>

namespace onnx_fuse::engine {

inline constexpr int64_t kCacheLine = 64;

// A set of these says which instructions may be used. SSE2 and NEON are taken for granted.
enum Feature : uint32_t {
  kAvx2 = 1 << 0,  // With FMA, F16C and BMI2.
  kAvxVnni = 1 << 1,
  kAvx512 = 1 << 2,  // F, VL, DQ and BW.
  kAvx512Vnni = 1 << 3,
  kAvx512BFloat16 = 1 << 4,
  kNeonDot = 1 << 5,
  kNeonMatrix = 1 << 6,  // i8mm
  kNeonBFloat16 = 1 << 7,
};
using Features = uint32_t;

struct Machine {
  std::string_view name;  // Of the instruction set, as in ONNX_FUSE_ISA.
  Features features;
  int64_t l1_bytes;  // Of one core, as is the next.
  int64_t l2_bytes;
  int64_t l3_bytes;
  int threads;

  bool Has(Features needed) const { return (features & needed) == needed; }
  // The float32 elements in a vector.
  int Lanes() const { return Has(kAvx512) ? 16 : Has(kAvx2) ? 8 : 4; }

  Machine WithThreads(int count) const {
    Machine machine = *this;
    machine.threads = count;
    return machine;
  }
};

// This processor under each instruction set that it has, slowest first.
std::span<const Machine> SupportedMachines();

// The fastest one, held down to ONNX_FUSE_ISA if that is set. Throws program::Error for an unknown name.
const Machine& ThisMachine();

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_MACHINE_MACHINE_H_
