// Rounded rows times blocked weights. A segment's sum is exact, and is then scaled into a float32 total.

#include <bit>
#include <cstddef>

#include "src/engine/blocked/rounded_rows.h"
#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/blocked/integer_patches.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "src/engine/blocked/patch-inl.h"
#include "src/engine/product/dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

using DI8 = hn::Repartition<int8_t, D>;
using DU8 = hn::Repartition<uint8_t, D>;
using DI16 = hn::Repartition<int16_t, D>;

constexpr int64_t kUsualSegment = 32;

// An arithmetic adds four products of codes and signed bytes to each lane of a sum.
struct WideSums {
  static constexpr int64_t kLongestSegment = Blocked::kLargestBlock;
  static constexpr int kCodeBias = 0;
  HWY_INLINE static VI Start(VI offset) { return offset; }
  HWY_INLINE static VI Total(VI sum, VI /*offset*/) { return sum; }
  HWY_INLINE static VI Codes(VI stored) { return stored; }
};

template <typename Base>
struct Centred : Base {
  static constexpr int kCodeBias = 128;
  HWY_INLINE static VI Codes(VI stored) {
    return hn::Xor(stored, hn::BitCast(DI(), hn::Set(DU8(), kCodeBias)));
  }
};

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
struct NibbleDot : WideSums {
  HWY_INLINE static VI Add(VI codes, VI bytes, VI sum) {
    return DotUnsignedBySigned(hn::BitCast(D(), codes), hn::BitCast(D(), bytes), sum);
  }
};
using ByteDot = NibbleDot;
#elif HWY_ARCH_ARM_A64
struct NibbleDot : WideSums {
  HWY_INLINE static VI Add(VI codes, VI bytes, VI sum) {
    return DotSigned(hn::BitCast(D(), codes), hn::BitCast(D(), bytes), sum);
  }
};
using ByteDot = Centred<NibbleDot>;
#endif

HWY_INLINE VI AddHalves(hn::Vec<DI16> halves) {
  return hn::WidenMulPairwiseAdd(DI(), halves, hn::Set(DI16(), 1));
}

// Sixteen products of at most 15 × 127 fit each half of a lane.
struct NibblePairs : WideSums {
  static constexpr int64_t kLongestSegment = 32;
  HWY_INLINE static VI Start(VI /*offset*/) { return hn::Zero(DI()); }
  HWY_INLINE static VI Total(VI sum, VI offset) { return AddHalves(hn::BitCast(DI16(), sum)) + offset; }
  HWY_INLINE static VI Add(VI codes, VI bytes, VI sum) {
    return InRegister(hn::BitCast(
        DI(), hn::BitCast(DI16(), sum) +
                  hn::SatWidenMulPairwiseAdd(DI16(), hn::BitCast(DU8(), codes), hn::BitCast(DI8(), bytes))));
  }
};

// With the code's sign moved to the other factor, two products of at most 128 × 127 do not saturate.
struct BytePairs : Centred<WideSums> {
  HWY_INLINE static VI Add(VI codes, VI bytes, VI sum) {
    const auto signed_codes = hn::BitCast(DI8(), codes);
    return InRegister(sum +
                      AddHalves(hn::SatWidenMulPairwiseAdd(
                          DI16(), hn::BitCast(DU8(), hn::Abs(signed_codes)),
                          hn::IfNegativeThenNegOrUndefIfZero(signed_codes, hn::BitCast(DI8(), bytes)))));
  }
};

HWY_INLINE VI Nibbles(VI word, int half) {
  return hn::And(half == 0 ? word : hn::ShiftRight<4>(word), hn::Set(DI(), 0x0F0F0F0F));
}

HWY_INLINE VI SplatBytes(const char* address) { return hn::BitCast(DI(), SplatWord(address)); }

// Packed codes are read once, so one panel at a time keeps them a single stream. Otherwise the sums and
// totals take 24 of 32 registers, or the sums 8 of 16.
template <typename Arithmetic, bool kPacked>
struct Integer {
  static constexpr int kRows = kPacked || kLanes < 16 ? 4 : 6;
  static constexpr int kVectors = kPacked ? kPanelVectors : std::max(kPanelVectors, 2);

  // Of the smallest block.
  template <int kHeight>
  HWY_INLINE static void AddProducts(const char* const (&rows)[kHeight], int64_t at, const char* codes,
                                     int64_t codes_stride, VI (&sums)[kHeight][kVectors]) {
    ONNX_FUSE_UNROLLED(step, Blocked::kSmallestBlock / 4) {
      VI weights[kVectors];
      ONNX_FUSE_UNROLLED(j, kVectors) {
        const char* word = codes + (kPacked ? step / 2 : step) * kPanelWordBytes +
                           VectorOffset(j, Blocked::kWordBytes, codes_stride);
        if ((kPacked ? step % 2 == 0 : kHeight < 4) && j % kPanelVectors == 0)
          __builtin_prefetch(word + kCodesAhead);
        weights[j] = kPacked ? Nibbles(LoadWords(word), step % 2) : Arithmetic::Codes(LoadWords(word));
      }
      ONNX_FUSE_UNROLLED(i, kHeight) {
        const VI bytes = SplatBytes(rows[i] + at + 4 * step);
        ONNX_FUSE_UNROLLED(j, kVectors) sums[i][j] = Arithmetic::Add(weights[j], bytes, sums[i][j]);
      }
    }
  }

  // The usual form has code without branches, in which GCC moves no sum from register to register.
  template <int kHeight, bool kIsUsual>
  HWY_INLINE static void AddSegments(const BlockedPatch& patch, V (&totals)[kHeight][kVectors]) {
    const BlockedWeights& b = patch.b;
    const int to_block =
        std::countr_zero<uint64_t>(b.layout.block) - std::countr_zero<uint64_t>(patch.segment);
    const char* rows[kHeight];
    ONNX_FUSE_UNROLLED(i, kHeight) rows[i] = patch.a + i * patch.a_stride;
    const char* codes = b.codes;
    int64_t at = 0;
    for (int64_t segment = patch.first_segment; segment < patch.first_segment + patch.segments; ++segment) {
      const int64_t trailer = at + (kIsUsual ? kUsualSegment : patch.segment);
      VI zeros[kVectors];
      ONNX_FUSE_UNROLLED(j, kVectors) {
        zeros[j] = kIsUsual || b.zeros == nullptr
                       ? hn::Set(DI(), 1)
                       : LoadZeros(b, segment >> to_block, j) - hn::Set(DI(), Arithmetic::kCodeBias);
      }
      const auto offset = [&](int i, int j) HWY_ATTR {
        const VI word = SplatBytes(rows[i] + trailer + offsetof(SegmentTrailer, offset));
        return kIsUsual ? word : word * zeros[j];
      };
      VI sums[kHeight][kVectors];
      ForEachVector(sums, [&](int i, int j, VI& sum) HWY_ATTR { sum = Arithmetic::Start(offset(i, j)); });
      const auto add_products = [&]() HWY_ATTR {
        AddProducts(rows, at, codes, b.codes_stride, sums);
        codes += Blocked::kSmallestBlock * kPanelWidth / (kPacked ? 2 : 1);
        at += Blocked::kSmallestBlock;
      };
      if constexpr (kIsUsual) {
        ONNX_FUSE_UNROLLED(part, kUsualSegment / Blocked::kSmallestBlock) add_products();
      } else {
        for (int64_t done = 0; done < patch.segment; done += Blocked::kSmallestBlock) add_products();
      }
      V scales[kVectors];
      LoadScales(b, segment >> to_block, scales);
      ForEachVector(sums, [&](int i, int j, VI& sum) HWY_ATTR {
        totals[i][j] = hn::MulAdd(hn::ConvertTo(D(), Arithmetic::Total(sum, offset(i, j))),
                                  SplatWord(rows[i] + trailer) * scales[j], totals[i][j]);
      });
      at += sizeof(SegmentTrailer);
    }
  }

  template <int kHeight>
  HWY_FLATTEN static void Multiply(const BlockedPatch& patch) {
    V totals[kHeight][kVectors];
    ForEachVector(totals, [](int, int, V& total) HWY_ATTR { total = Splat(0); });
    patch.b.zeros == nullptr&& patch.segment == kUsualSegment ? AddSegments<kHeight, true>(patch, totals)
                                                              : AddSegments<kHeight, false>(patch, totals);
    DeliverColumns(totals, patch);
  }
};

void Unpack(const char* codes, int64_t words, char* bytes) {
  for (int64_t word = 0; word < words; ++word, codes += kPanelWordBytes, bytes += 2 * kPanelWordBytes) {
    ONNX_FUSE_UNROLLED(j, kPanelVectors) {
      const int64_t at = j * sizeof(VI);
      const VI packed = LoadWords(codes + at);
      ONNX_FUSE_UNROLLED(half, 2)
        hn::Store(Nibbles(packed, half), DI(),
                  reinterpret_cast<int32_t*>(bytes + half * kPanelWordBytes + at));
    }
  }
}

template <typename Arithmetic, bool kPacked>
constexpr IntegerKernel kKernelOf = {
    Arithmetic::kLongestSegment, Arithmetic::kCodeBias, BlockedTable<Integer<Arithmetic, kPacked>>::kPatches,
    BlockedTable<Integer<Arithmetic, false>>::kPatches, kPacked ? Unpack : nullptr};

const IntegerKernel& ChooseKernel(int64_t bits, [[maybe_unused]] const Machine& machine) {
#if HWY_TARGET != HWY_SSE2
  if (machine.Has(kDotFeature)) return bits == 4 ? kKernelOf<NibbleDot, true> : kKernelOf<ByteDot, false>;
#endif
  return bits == 4 ? kKernelOf<NibblePairs, true> : kKernelOf<BytePairs, false>;
}

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const IntegerKernel& IntegerKernelFor(int64_t bits, const Machine& machine) {
  return ONNX_FUSE_FOR_MACHINE(machine, ChooseKernel)(bits, machine);
}

}  // namespace onnx_fuse::engine
#endif
