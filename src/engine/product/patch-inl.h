// The loops of every micro-kernel. A file of kernels/ supplies the arithmetic:
//
//   Sum                     V or VI
//   kActivations            the form of the rows
//   kWeightBytes            of one column in one step
//   kParts                  how many multiplications a step takes
//   Weights(address, part)  a vector of columns, as V whatever its bits mean
//   Factor(address, part)   a row's element in every lane
//   Add(factor, weights, sum)
//
// One with kTakesTwoSteps also has AddPairsOfSteps, as in int8_neon_matrix.cc.

#if defined(ONNX_FUSE_SRC_ENGINE_PRODUCT_PATCH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_PRODUCT_PATCH_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_PRODUCT_PATCH_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_PRODUCT_PATCH_INL_H_
#endif

#include <cstring>
#include <type_traits>
#include <utility>

#include "src/engine/product/destination-inl.h"
#include "src/engine/product/micro_kernel.h"
#include "src/program/panels.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

// The sums take 24 of 32 registers, or 12 of 16.
inline constexpr int kPatchRows = 6;
inline constexpr int kPatchVectors = HWY_ARCH_X86 && kLanes < 16 ? 2 : 4;

inline constexpr int kPanelVectors = program::kPanelWidth / kLanes;

// Where a vector of columns lies in a row of panels.
HWY_INLINE int64_t VectorOffset(int vector, int64_t column_bytes, int64_t panel_stride) {
  return vector % kPanelVectors * kLanes * column_bytes + vector / kPanelVectors * panel_stride;
}

HWY_INLINE V SplatWord(const char* address) {
  float word;
  std::memcpy(&word, address, sizeof(word));
  return Splat(word);
}

// What most arithmetics share: a step is one 32-bit word of each operand.
struct WordSteps {
  static constexpr int kWeightBytes = 4;
  static constexpr int kParts = 1;
  HWY_INLINE static V Weights(const char* address, int /*part*/) {
    return hn::LoadU(D(), reinterpret_cast<const float*>(address));
  }
  HWY_INLINE static V Factor(const char* address, int /*part*/) { return SplatWord(address); }
};

// Integer sums wait in the destination as they are, and wrap around as ONNX's may.
template <typename Sum, int kRows, int kVectors, typename Lanes>
HWY_INLINE void Deliver(Sum (&sums)[kRows][kVectors], const Patch& patch, int64_t row, int64_t column,
                        Lanes lanes) {
  const Destination& to = *patch.to;
  float* const* rows = to.rows + row;
  const hn::DFromV<Sum> tag;
  if (patch.accumulates) {
    ForEachVector(sums, [&](int i, int j, Sum& sum) HWY_ATTR {
      sum = sum + hn::BitCast(tag, lanes.Load(D(), rows[i] + column + j * kLanes));
    });
  }
  V y[kRows][kVectors];
  ForEachVector(sums, [&](int i, int j, Sum& sum) HWY_ATTR { y[i][j] = hn::BitCast(D(), sum); });
  if (patch.finishes) {
    if constexpr (std::is_same_v<Sum, VI>) {
      const auto load = [&](const int32_t* run, int j)
                            HWY_ATTR { return lanes.Load(tag, run + column + j * kLanes); };
      if (const int32_t* offsets = to.column_offsets)
        ForEachVector(sums, [&](int, int j, VI& sum) HWY_ATTR { sum = sum + load(offsets, j); });
      if (const int32_t* zeros = to.weight_zeros) {
        ForEachVector(sums, [&](int i, int j, VI& sum) HWY_ATTR {
          sum = sum - hn::Set(tag, to.row_sums[row + i]) * load(zeros, j);
        });
      }
      ForEachVector(sums, [&](int i, int j, VI& sum) HWY_ATTR { y[i][j] = hn::ConvertTo(D(), sum); });
    }
    Finish(y, to, row, column, lanes);
  }
  StorePatch(y, rows, column, lanes);
}

// For a patch that ends inside its last vector. Its sums lie `stride` apart from row to row.
template <typename Sum, int kRows>
HWY_NOINLINE HWY_FLATTEN void DeliverRagged(const float* spilled, int stride, int64_t columns,
                                            const Patch& patch, int64_t row, int64_t column) {
  ForEachRun(columns, [&](int64_t at, auto lanes) HWY_ATTR {
    Sum sums[kRows][1];
    ForEachVector(sums, [&](int i, int, Sum& sum) HWY_ATTR {
      sum = hn::BitCast(hn::DFromV<Sum>(), hn::Load(D(), spilled + i * stride + at));
    });
    Deliver(sums, patch, row, column + at, lanes);
  });
}

template <typename Sum, int kRows, int kVectors>
HWY_INLINE void DeliverPatch(Sum (&sums)[kRows][kVectors], const Patch& patch, int64_t columns, int64_t row,
                             int64_t column) {
  if (HWY_LIKELY(columns == kVectors * kLanes)) return Deliver(sums, patch, row, column, AllLanes());
  HWY_ALIGN float spilled[kRows][kVectors][kLanes];
  ForEachVector(
      sums, [&](int i, int j, Sum& sum) HWY_ATTR { hn::Store(hn::BitCast(D(), sum), D(), spilled[i][j]); });
  DeliverRagged<Sum, kRows>(spilled[0][0], kVectors * kLanes, columns, patch, row, column);
}

template <typename Arithmetic, int kRows, int kVectors>
HWY_INLINE void MultiplyPatch(const Patch& patch, int64_t row, int64_t column, const char* weights_start,
                              const char*& upcoming) {
  using Sum = Arithmetic::Sum;
  constexpr int64_t kStepBytes = StepBytes(Arithmetic::kActivations);
  Sum sums[kRows][kVectors];
  ForEachVector(sums, [](int, int, Sum& sum) HWY_ATTR { sum = hn::Zero(hn::DFromV<Sum>()); });
  const int64_t step_stride = patch.b_step_stride;
  const int64_t panel_stride = patch.b_panel_stride;
  const int64_t upcoming_stride = patch.upcoming_stride;
  const DepthRun* run = patch.runs;
  do {
    const int64_t bytes = run->steps * kStepBytes;
    const char* ends[kRows];
    ONNX_FUSE_UNROLLED(i, kRows) ends[i] = patch.a[row + i] + (patch.a_offset + run->a_offset + bytes);
    const char* b = weights_start + run->first_step * step_stride;
    int64_t at = -bytes;
    if constexpr (requires { Arithmetic::kTakesTwoSteps; }) {
      Arithmetic::AddPairsOfSteps(sums, ends, at, b, step_stride);
      if (at == 0) continue;
    }
    do {
      __builtin_prefetch(upcoming, 0, 2);
      upcoming += upcoming_stride;
      ONNX_FUSE_UNROLLED(part, Arithmetic::kParts) {
        V weights[kVectors];
        ONNX_FUSE_UNROLLED(j, kVectors)
          weights[j] = Arithmetic::Weights(b + VectorOffset(j, Arithmetic::kWeightBytes, panel_stride), part);
        ONNX_FUSE_UNROLLED(i, kRows) {
          const V factor = Arithmetic::Factor(ends[i] + at, part);
          ONNX_FUSE_UNROLLED(j, kVectors) sums[i][j] = Arithmetic::Add(factor, weights[j], sums[i][j]);
        }
      }
      b += step_stride;
    } while ((at += kStepBytes) != 0);
  } while (++run != patch.runs_end);
  DeliverPatch(sums, patch, patch.columns, row, column);
}

template <typename Arithmetic, int kRows, int kVectors>
HWY_FLATTEN void MultiplyPatches(const Patch& first) {
  int64_t row = first.row;
  int64_t column = first.column;
  const char* weights = first.b;
  const char* upcoming = first.upcoming;
  for (int64_t left = first.repeats; left > 0; --left) {
    MultiplyPatch<Arithmetic, kRows, kVectors>(first, row, column, weights, upcoming);
    if (first.repeats_down) {
      row += kRows;
    } else {
      column += kVectors * kLanes;
      weights += kVectors * kLanes / program::kPanelWidth * first.b_panel_stride;
    }
  }
}

template <typename Arithmetic, int kRows, int kVectors,
          typename = std::make_integer_sequence<int, kRows * kVectors>>
struct PatchTable;

template <typename Arithmetic, int kRows, int kVectors, int... kIndex>
struct PatchTable<Arithmetic, kRows, kVectors, std::integer_sequence<int, kIndex...>> {
  static constexpr void (*kFunctions[])(const Patch&) = {
      MultiplyPatches<Arithmetic, kIndex / kVectors + 1, kIndex % kVectors + 1>...};
  static constexpr Patches kPatches = {kLanes, kRows, kVectors, kFunctions};
};

template <typename Arithmetic>
constexpr Patches PatchesOf() {
  Patches patches = PatchTable<Arithmetic, kPatchRows, kPatchVectors>::kPatches;
  if constexpr (HWY_TARGET == HWY_AVX2)
    patches.flat = &PatchTable<Arithmetic, kPatchRows / 2, 2 * kPatchVectors>::kPatches;
  return patches;
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
