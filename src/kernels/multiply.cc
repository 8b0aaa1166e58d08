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
#include "src/kernels/multiply_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::kernels::HWY_NAMESPACE {
namespace {

using program::kPanelWidth;
using Weights = Product::Weights;

// The patch of c that stays in registers: 24 of 32 registers, or 12 of 16.
constexpr int kPatchRows = 6;
constexpr int kPatchVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;
constexpr int kPatchColumns = kPatchVectors * kLanes;

// A patch's columns of b, this deep, stay in the L2 cache while every row passes over them.
constexpr int64_t kDeepestPass = 1024;
// Rounding error grows with the length of a running sum. ONNX Runtime's are this long too.
constexpr int64_t kLongestSum = 256;

// A step in depth takes one float32 of a, or two bfloat16. The strides of b count bytes.
struct Patch {
  const float* a;
  int64_t a_row_stride;
  const char* b;
  int64_t b_row_stride;
  int64_t b_vector_stride;
  float* c;
  int64_t c_row_stride;
  int64_t depth;
  int last_lanes;        // Columns in the last vector.
  bool accumulate;       // Whether c holds the sum of earlier passes.
  const char* upcoming;  // Weights that a later patch reads. Each step in depth fetches one cache line.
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

// Panels are padded to whole vectors. Plain rows are read as panels too, except where they end inside a
// vector.
template <int kRows, int kVectors, Weights kWeights>
void MultiplyPatch(const Patch& patch) {
  const Patch p = patch;
  V sums[kRows][kVectors];
  ONNX_FUSE_UNROLLED(i, kRows)
    ONNX_FUSE_UNROLLED(j, kVectors) sums[i][j] = hn::Zero(D());
  const char* b = p.b;
  const char* upcoming = p.upcoming;
  for (const float *a = p.a, *const end = a + p.depth; a != end; ++a, b += p.b_row_stride) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += p.upcoming_stride;
    V weights[kVectors];
    ONNX_FUSE_UNROLLED(j, kVectors) {
      const char* run = b + j * p.b_vector_stride;
      if constexpr (kWeights == Weights::kFloat16Panels) {
        weights[j] = FromFloat16(hn::LoadU(DHalf(), reinterpret_cast<const hwy::float16_t*>(run)));
      } else if (kWeights == Weights::kRows && j == kVectors - 1) {
        weights[j] = hn::LoadN(D(), reinterpret_cast<const float*>(run), p.last_lanes);
      } else {
        weights[j] = hn::LoadU(D(), reinterpret_cast<const float*>(run));
      }
    }
    ONNX_FUSE_UNROLLED(i, kRows) {
      const V factor = Splat(a[i * p.a_row_stride]);
      ONNX_FUSE_UNROLLED(j, kVectors)
        sums[i][j] = AddProduct<kWeights == Weights::kBFloat16Panels>(factor, weights[j], sums[i][j]);
    }
  }
  HWY_ALIGN float last[kRows][kLanes];
  const bool whole = p.last_lanes == kLanes;
  ONNX_FUSE_UNROLLED(i, kRows)
    ONNX_FUSE_UNROLLED(j, kVectors) {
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

template <Weights kWeights, int... kIndex>
const PatchTable& PatchesOf(std::integer_sequence<int, kIndex...> /*indices*/) {
  static constexpr PatchTable kPatches = {
      MultiplyPatch<kIndex / kPatchVectors + 1, kIndex % kPatchVectors + 1, kWeights>...};
  return kPatches;
}

const PatchTable& PatchesFor(Weights weights, bool ragged) {
  constexpr std::make_integer_sequence<int, kPatchRows * kPatchVectors> kAll;
  if (weights == Weights::kBFloat16Panels) return PatchesOf<Weights::kBFloat16Panels>(kAll);
  if (weights == Weights::kFloat16Panels) return PatchesOf<Weights::kFloat16Panels>(kAll);
  return weights == Weights::kRows && ragged ? PatchesOf<Weights::kRows>(kAll)
                                             : PatchesOf<Weights::kPanels>(kAll);
}

void MultiplyTile(Product product, Prefetcher& prefetcher, int64_t lines) {
  if (product.weights == Weights::kRows || product.weights == Weights::kRoundableRows) {
    // Both preparations read all of b, which pays only if many rows use it.
    const bool many_rows = product.rows >= 2 * kPatchRows;
    [[maybe_unused]] const bool roundable =
        std::exchange(product.weights, Weights::kRows) == Weights::kRoundableRows;
    if (many_rows) product.depth = DepthThatMatters(product);
#if HWY_TARGET == HWY_AVX3_ZEN4
    if (many_rows && roundable) product = InBFloat16(product);
#endif
  }
  const bool panels = product.weights != Weights::kRows;
  const bool bfloat16 = product.weights == Weights::kBFloat16Panels;
  const int64_t depth = bfloat16 ? product.depth / 2 : product.depth;
  const int64_t passes = DivideUp(depth, kDeepestPass);
  const int64_t pass_depth = DivideUp(depth, passes);
  const int64_t longest_sum = bfloat16 ? pass_depth : kLongestSum;
  const int64_t row_patches = DivideUp(product.rows, kPatchRows);
  const auto* a = static_cast<const float*>(product.a);
  const auto* b = static_cast<const char*>(product.b);
  const int64_t bytes = product.weights == Weights::kFloat16Panels ? 2 : 4;

  const int lines_per_patch =
      DivideUp(lines, row_patches * DivideUp(product.columns, kPatchColumns) * DivideUp(depth, longest_sum));

  Patch patch;
  patch.a_row_stride = bfloat16 ? product.a_row_stride / 2 : product.a_row_stride;
  patch.b_row_stride = (panels ? kPanelWidth : product.b_row_stride) * bytes;
  patch.b_vector_stride = (panels && kLanes == kPanelWidth ? depth * kPanelWidth : kLanes) * bytes;
  patch.c_row_stride = product.c_row_stride;
  const auto b_at = [&](int64_t k, int64_t column) {
    return b + k * patch.b_row_stride +
           (panels ? column / kPanelWidth * kPanelWidth * depth + column % kPanelWidth : column) * bytes;
  };

  for (int64_t column = 0; column < product.columns; column += kPatchColumns) {
    const int width = std::min<int64_t>(kPatchColumns, product.columns - column);
    const int vectors = DivideUp(width, kLanes);
    patch.last_lanes = width - (vectors - 1) * kLanes;
    const PatchTable& patches = PatchesFor(product.weights, patch.last_lanes < kLanes);
    for (int64_t k = 0; k < depth; k += pass_depth) {
      const int64_t pass_end = std::min(k + pass_depth, depth);
      const bool last_pass = pass_end == depth;
      for (int64_t index = 0, row = 0; index < row_patches; ++index) {
        // Even shares, because a patch of one or two rows cannot keep the multipliers busy.
        const int rows = DivideUp(product.rows - row, row_patches - index);
        // The last patches each fetch one panel of the next pass. Past the tile's end lies the next tile.
        const int64_t panel = row_patches - 1 - index;
        const bool fetches = panels && row_patches > 1 && panel * kPanelWidth < kPatchColumns;
        patch.upcoming = !fetches    ? b
                         : last_pass ? b_at(0, column + kPatchColumns + panel * kPanelWidth)
                                     : b_at(k + pass_depth, column + panel * kPanelWidth);
        patch.upcoming_stride = fetches ? patch.b_row_stride : 0;

        patch.c = product.c + row * product.c_row_stride + column;
        for (int64_t start = k; start < pass_end; start += longest_sum) {
          patch.a = a + row * patch.a_row_stride + start;
          patch.b = b_at(start, column);
          patch.depth = std::min(longest_sum, pass_end - start);
          patch.accumulate = start > 0;
          prefetcher.Fetch(lines_per_patch);
          patches[(rows - 1) * kPatchVectors + vectors - 1](patch);
          patch.upcoming += patch.depth * patch.upcoming_stride;
        }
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
