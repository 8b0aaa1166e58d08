// Matrix products on one tile, compiled once for each instruction set.

#include <algorithm>
#include <array>
#include <utility>

#include "src/kernels/isa.h"
#include "src/program/program.h"

#define HWY_DISABLED_TARGETS (~(HWY_SSE2 | HWY_AVX2 | HWY_AVX3 | HWY_AVX3_ZEN4 | HWY_NEON_WITHOUT_AES))
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/kernels/multiply.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "src/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::kernels::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;

// The patch of c that stays in registers: 24 of 32 registers, or 12 of 16.
constexpr int kPatchRows = 6;
constexpr int kPatchVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
constexpr int kPatchColumns = kPatchVectors * kLanes;
constexpr int kLineWords = 16;
// A patch's columns of b, this deep, stay in the L2 cache while every row passes over them.
constexpr int64_t kDeepestPass = 1024;

// Everything here counts 32-bit words, each one float32 or two bfloat16 that are neighbours in depth.
struct Patch {
  const float* a;
  int64_t a_row_stride;
  const float* b;
  int64_t b_row_stride;
  int64_t b_vector_stride;
  float* c;
  int64_t c_row_stride;
  int64_t depth;
  int last_lanes;         // Columns in the last vector.
  bool accumulate;        // Whether c holds the sum of earlier passes.
  const float* upcoming;  // Weights that a later patch reads. Each step in depth fetches one cache line.
  int64_t upcoming_stride;
};

template <bool kBFloat16>
HWY_INLINE V AddProduct(V a, V b, V sum) {
  if constexpr (!kBFloat16) {
    return hn::MulAdd(a, b, sum);
  } else {
    const hn::Repartition<hwy::bfloat16_t, D> halves;
    const auto a_pairs = hn::BitCast(halves, a);
    const auto b_pairs = hn::BitCast(halves, b);
#if HWY_TARGET == HWY_AVX3_ZEN4
    V unused = sum;
    return hn::ReorderWidenMulAccumulate(D(), a_pairs, b_pairs, sum, unused);
#else
    sum = hn::MulAdd(hn::PromoteOddTo(D(), a_pairs), hn::PromoteOddTo(D(), b_pairs), sum);
    return hn::MulAdd(hn::PromoteEvenTo(D(), a_pairs), hn::PromoteEvenTo(D(), b_pairs), sum);
#endif
  }
}

#define ONNX_FUSE_UNROLLED(i, count) _Pragma("GCC unroll 8") for (int i = 0; i < count; ++i)

// kRagged: b's rows end inside the last vector. Panels are padded, so never there.
template <int kRows, int kVectors, bool kBFloat16, bool kRagged>
void MultiplyPatch(const Patch& patch) {
  const Patch p = patch;
  V sums[kRows][kVectors];
  ONNX_FUSE_UNROLLED(i, kRows) ONNX_FUSE_UNROLLED(j, kVectors) sums[i][j] = hn::Zero(D());
  const float* b = p.b;
  const float* upcoming = p.upcoming;
  for (const float *a = p.a, *const end = a + p.depth; a != end; ++a, b += p.b_row_stride) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += p.upcoming_stride;
    V weights[kVectors];
    ONNX_FUSE_UNROLLED(j, kVectors) {
      const float* run = b + j * p.b_vector_stride;
      weights[j] = kRagged && j == kVectors - 1 ? hn::LoadN(D(), run, p.last_lanes) : hn::LoadU(D(), run);
    }
    ONNX_FUSE_UNROLLED(i, kRows) {
      const V factor = Splat(a[i * p.a_row_stride]);
      ONNX_FUSE_UNROLLED(j, kVectors) sums[i][j] = AddProduct<kBFloat16>(factor, weights[j], sums[i][j]);
    }
  }
  HWY_ALIGN float last[kRows][kLanes];
  const bool whole = p.last_lanes == kLanes;
  ONNX_FUSE_UNROLLED(i, kRows) ONNX_FUSE_UNROLLED(j, kVectors) {
    float* c = p.c + i * p.c_row_stride + j * kLanes;
    if (j == kVectors - 1 && !whole) {
      hn::Store(sums[i][j], D(), last[i]);
    } else {
      hn::StoreU(p.accumulate ? sums[i][j] + hn::LoadU(D(), c) : sums[i][j], D(), c);
    }
  }
  for (int i = 0; !whole && i < kRows; ++i) {
    float* c = p.c + i * p.c_row_stride + (kVectors - 1) * kLanes;
    const V earlier = hn::LoadN(D(), c, p.accumulate ? p.last_lanes : 0);
    hn::StoreN(hn::Load(D(), last[i]) + earlier, D(), c, p.last_lanes);
  }
}

using PatchTable = std::array<void (*)(const Patch&), kPatchRows * kPatchVectors>;

template <bool kBFloat16, bool kRagged, int... kIndex>
constexpr PatchTable PatchesOf(std::integer_sequence<int, kIndex...> /*indices*/) {
  return {MultiplyPatch<kIndex / kPatchVectors + 1, kIndex % kPatchVectors + 1, kBFloat16, kRagged>...};
}

template <bool kBFloat16, bool kRagged>
constexpr PatchTable kPatches =
    PatchesOf<kBFloat16, kRagged>(std::make_integer_sequence<int, kPatchRows * kPatchVectors>());

void MultiplyTile(const Product& product) {
  const bool panels = product.weights != Product::Weights::kRows;
  const bool bfloat16 = product.weights == Product::Weights::kBFloat16Panels;
  const int64_t depth = bfloat16 ? product.depth / 2 : product.depth;
  const int64_t passes = (depth + kDeepestPass - 1) / kDeepestPass;
  const int64_t pass_depth = (depth + passes - 1) / passes;
  const int64_t row_patches = (product.rows + kPatchRows - 1) / kPatchRows;
  const auto* a = static_cast<const float*>(product.a);
  const auto* b = static_cast<const float*>(product.b);

  Patch patch;
  patch.a_row_stride = bfloat16 ? product.a_row_stride / 2 : product.a_row_stride;
  patch.b_row_stride = panels ? kPanelWidth : product.b_row_stride;
  patch.b_vector_stride = panels && kLanes == kPanelWidth ? depth * kPanelWidth : kLanes;
  patch.c_row_stride = product.c_row_stride;
  const auto b_at = [&](int64_t k, int64_t column) {
    return b + k * patch.b_row_stride +
           (panels ? column / kPanelWidth * kPanelWidth * depth + column % kPanelWidth : column);
  };

  for (int64_t column = 0; column < product.columns; column += kPatchColumns) {
    const int width = std::min<int64_t>(kPatchColumns, product.columns - column);
    const int vectors = (width + kLanes - 1) / kLanes;
    patch.last_lanes = width - (vectors - 1) * kLanes;
    const PatchTable& patches = bfloat16                               ? kPatches<true, false>
                                : panels || patch.last_lanes == kLanes ? kPatches<false, false>
                                                                       : kPatches<false, true>;
    for (int64_t k = 0; k < depth; k += pass_depth) {
      patch.b = b_at(k, column);
      patch.depth = std::min(pass_depth, depth - k);
      patch.accumulate = k > 0;
      const bool last_pass = k + pass_depth >= depth;
      for (int64_t index = 0, row = 0; index < row_patches; ++index) {
        // Even shares, because a patch of one or two rows cannot keep the multipliers busy.
        const int rows = (product.rows - row + row_patches - index - 1) / (row_patches - index);
        // The last patches each fetch one panel of the next pass. Past the tile's end lies the next tile.
        const int64_t panel = row_patches - 1 - index;
        const bool fetches = panels && row_patches > 1 && panel * kPanelWidth < kPatchColumns;
        patch.upcoming = !fetches    ? patch.b
                         : last_pass ? b_at(0, column + kPatchColumns + panel * kPanelWidth)
                                     : b_at(k + pass_depth, column + panel * kPanelWidth);
        patch.upcoming_stride = fetches ? kLineWords : 0;
        patch.a = a + row * patch.a_row_stride + k;
        patch.c = product.c + row * product.c_row_stride + column;
        patches[(rows - 1) * kPatchVectors + vectors - 1](patch);
        row += rows;
      }
    }
  }
}

}  // namespace
}  // namespace onnx_fuse::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::kernels {

Multiply MultiplyFor([[maybe_unused]] Target target) {
#if HWY_TARGETS & HWY_AVX3_ZEN4
  if (target >= Target::kAvx512BFloat16) return N_AVX3_ZEN4::MultiplyTile;
#endif
#if HWY_TARGETS & HWY_AVX3
  if (target >= Target::kAvx512) return N_AVX3::MultiplyTile;
#endif
#if HWY_TARGETS & HWY_AVX2
  if (target >= Target::kAvx2) return N_AVX2::MultiplyTile;
#endif
  return HWY_STATIC_DISPATCH(MultiplyTile);
}

}  // namespace onnx_fuse::kernels
#endif
