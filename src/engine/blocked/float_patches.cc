// float32 rows times blocked weights.

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/blocked/float_patches.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/blocked/patch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

template <int kBits>
struct Float {
  static constexpr int kRows = 4;
  static constexpr int kVectors = kPanelVectors;
  static constexpr int kCodesPerWord = 32 / kBits;

  // The code less its zero point. Left in place, the code is the end of a float whose first bit is known.
  HWY_INLINE static V Centred(VI word, int index, V zero) {
    const int shift = index * kBits % 16;
    const V lead = Splat(static_cast<float>(1 << (23 - shift)));
    const VI half = index * kBits < 16 ? word : hn::ShiftRight<16>(word);
    return hn::BitCast(D(),
                       hn::OrAnd(hn::BitCast(DI(), lead), half, hn::Set(DI(), ((1 << kBits) - 1) << shift))) -
           (lead + zero);
  }

  // Calls visit(the word's first position, the position in the word, the vector of columns, their codes).
  template <typename Visit>
  HWY_INLINE static void ForEachCode(const BlockedWeights& b, int64_t block, Visit visit) {
    V zeros[kVectors];
    ONNX_FUSE_UNROLLED(j, kVectors)
      zeros[j] = b.zeros == nullptr ? Splat(1 << (kBits - 1)) : hn::ConvertTo(D(), LoadZeros(b, block, j));
    const char* codes = b.codes + block * b.layout.block / kCodesPerWord * kPanelWordBytes;
    for (int64_t k = 0; k < b.layout.block; k += kCodesPerWord, codes += kPanelWordBytes) {
      __builtin_prefetch(codes + kCodesAhead);
      ONNX_FUSE_UNROLLED(j, kVectors) {
        const VI word = LoadWords(codes + j * sizeof(VI));
        ONNX_FUSE_UNROLLED(index, kCodesPerWord) visit(k, index, j, Centred(word, index, zeros[j]));
      }
    }
  }

  // A segment is a whole block.
  template <int kHeight>
  HWY_FLATTEN static void Multiply(const BlockedPatch& patch) {
    // So that a multiply-add need not wait for the last.
    constexpr int kChains = std::max(4 / (kHeight * kVectors), 1);
    V totals[kHeight][kVectors];
    ForEachVector(totals, [](int, int, V& total) HWY_ATTR { total = Splat(0); });
    for (int64_t block = 0; block < patch.segments; ++block) {
      V sums[kChains * kHeight][kVectors];
      ForEachVector(sums, [](int, int, V& sum) HWY_ATTR { sum = Splat(0); });
      const char* a = patch.a + block * patch.segment * sizeof(float);
      ForEachCode(patch.b, block, [&](int64_t k, int index, int j, V codes) HWY_ATTR {
        ONNX_FUSE_UNROLLED(i, kHeight) {
          V& sum = sums[index % kChains * kHeight + i][j];
          sum = hn::MulAdd(SplatWord(a + i * patch.a_stride + (k + index) * sizeof(float)), codes, sum);
        }
      });
      V scales[kVectors];
      LoadScales(patch.b, block, scales);
      ForEachVector(totals, [&](int i, int j, V& total) HWY_ATTR {
        ONNX_FUSE_UNROLLED(chain, kChains - 1) sums[i][j] = sums[i][j] + sums[(chain + 1) * kHeight + i][j];
        total = hn::MulAdd(sums[i][j], scales[j], total);
      });
    }
    DeliverColumns(totals, patch);
  }

  HWY_FLATTEN static void Dequantize(const BlockedWeights& weights, int64_t first_block, int64_t blocks,
                                     float* panel) {
    const BlockedWeights b = weights;
    for (int64_t block = first_block; block < first_block + blocks;
         ++block, panel += b.layout.block * kPanelWidth) {
      V scales[kVectors];
      LoadScales(b, block, scales);
      ForEachCode(b, block, [&](int64_t k, int index, int j, V codes) HWY_ATTR {
        hn::Store(codes * scales[j], D(), panel + (k + index) * kPanelWidth + j * kLanes);
      });
    }
  }
};

constexpr FloatKernel kNibbles = {BlockedTable<Float<4>>::kPatches, Float<4>::Dequantize};
constexpr FloatKernel kBytes = {BlockedTable<Float<8>>::kPatches, Float<8>::Dequantize};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const FloatKernel& FloatKernelFor(int64_t bits, const Machine& machine) {
  return *(bits == 4 ? ONNX_FUSE_FOR_MACHINE(machine, kNibbles) : ONNX_FUSE_FOR_MACHINE(machine, kBytes));
}

}  // namespace onnx_fuse::engine
#endif
