// Arm's i8mm multiplies two rows of eight unsigned bytes by two columns of eight signed ones. That is two
// steps, so a run's odd last step goes to its dot product.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/int8_neon_matrix.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_ARM_A64
struct Matrices : WordSteps {
  using Sum = VI;
  static constexpr Activations kActivations = Activations::kUint8;
  static constexpr bool kTakesTwoSteps = true;

  HWY_INLINE static VI Add(V factor, V weights, VI sum) {
    asm(".arch armv8.2-a+i8mm\nusdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(factor.raw), "w"(weights.raw));
    return sum;
  }

  HWY_INLINE static void AddSquare(V rows, V columns, VI& square) {
    asm(".arch armv8.2-a+i8mm\nusmmla %0.4s, %1.16b, %2.16b"
        : "+w"(square.raw)
        : "w"(rows.raw), "w"(columns.raw));
  }

  // Two rows of four sums become two squares, and the other way round.
  HWY_INLINE static void Regroup(VI& first, VI& second) {
    const VI lower = hn::ConcatLowerLower(DI(), second, first);
    second = hn::ConcatUpperUpper(DI(), second, first);
    first = lower;
  }

  // Moves `at` and `b` on until at most one step is left.
  template <int kRows, int kVectors>
  HWY_INLINE static void AddPairsOfSteps(VI (&sums)[kRows][kVectors], const char* const (&ends)[kRows],
                                         int64_t& at, const char*& b, int64_t step_stride) {
    constexpr int kPairs = (kRows + 1) / 2;
    constexpr int64_t kPairBytes = 2 * StepBytes(kActivations);
    // An odd last row is its own partner.
    const auto partner = [](int pair) { return std::min(2 * pair + 1, kRows - 1); };
    VI left[kPairs][kVectors];
    VI right[kPairs][kVectors];
    ForEachVector(left, [&](int i, int j, VI& square) {
      Regroup(square = sums[2 * i][j], right[i][j] = sums[partner(i)][j]);
    });
    for (; at + kPairBytes <= 0; at += kPairBytes, b += 2 * step_stride) {
      const auto eight_bytes = [&](int row) {
        return hn::LoadU(hn::Half<D>(), reinterpret_cast<const float*>(ends[row] + at));
      };
      V rows[kPairs];
      ONNX_FUSE_UNROLLED(i, kPairs) rows[i] = hn::Combine(D(), eight_bytes(partner(i)), eight_bytes(2 * i));
      ONNX_FUSE_UNROLLED(j, kVectors) {
        const V first = Weights(b + j * sizeof(V), 0);
        const V second = Weights(b + j * sizeof(V) + step_stride, 0);
        ONNX_FUSE_UNROLLED(i, kPairs) {
          AddSquare(rows[i], hn::InterleaveLower(D(), first, second), left[i][j]);
          AddSquare(rows[i], hn::InterleaveUpper(D(), first, second), right[i][j]);
        }
      }
    }
    ForEachVector(left, [&](int i, int j, VI& square) {
      Regroup(square, right[i][j]);
      sums[partner(i)][j] = right[i][j];
      sums[2 * i][j] = square;
    });
  }
};

constexpr Patches kInt8NeonMatrix = PatchesOf<Matrices>();
#else
constexpr Patches kInt8NeonMatrix = {};
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* Int8NeonMatrixPatches(const Machine& machine) {
  return ONNX_FUSE_FOR_MACHINE(machine, kInt8NeonMatrix);
}

}  // namespace onnx_fuse::engine
#endif
