#include "src/engine/blocked/rounded_rows.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/blocked/rounded_rows.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/vector/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

constexpr int kChunk = Blocked::kSmallestBlock;
constexpr int kChunkVectors = kChunk / kLanes;
using DChunk = hn::FixedTag<int8_t, kChunk>;

template <int kVectors>
HWY_INLINE hn::Vec<DChunk> Narrow(const VI (&whole)[kVectors]) {
  const hn::Repartition<int16_t, DI> halves;
  const auto pair = [&](int i) HWY_ATTR { return hn::OrderedDemote2To(halves, whole[i], whole[i + 1]); };
#if HWY_TARGET == HWY_AVX3
  static_cast<void>(pair);
  return hn::DemoteTo(DChunk(), whole[0]);
#elif HWY_TARGET == HWY_AVX2
  return hn::DemoteTo(DChunk(), pair(0));
#else
  return hn::OrderedDemote2To(DChunk(), pair(0), pair(2));
#endif
}

// Compared as integers, a NaN is the largest. It then reaches the result through the scale.
HWY_INLINE float LargestSize(const float* x, int64_t count) {
  VI largest = hn::Zero(DI());
  for (int64_t i = 0; i < count; i += kLanes)
    largest = hn::Max(largest, hn::BitCast(DI(), hn::Abs(hn::LoadU(D(), x + i))));
  return std::bit_cast<float>(hn::ReduceMax(DI(), largest));
}

void RoundRow(const RoundedRows& rows, const float* x, char* rounded) {
  constexpr float kLargestByte = 127;
  constexpr float kSmallestInvertible = 1e-36f;
  constexpr int64_t kBlocksAtOnce = 16;
  const RoundedRows form = rows;
  const auto order = form.meets_nibbles ? hn::Dup128VecFromValues(DChunk(), 0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12,
                                                                  14, 9, 11, 13, 15)
                                        : hn::Iota(DChunk(), 0);
  float padded[Blocked::kLargestBlock];
  const int64_t whole = form.depth & -form.block;
  if (whole < form.depth) std::fill(std::copy(x + whole, x + form.depth, padded), padded + form.block, 0.0f);
  const auto block_at = [&](int64_t k) { return k < whole ? x + k : padded; };
  // In two passes, so that one block's reduction and division do not hold up the next.
  for (int64_t first = 0; first < form.depth; first += kBlocksAtOnce * form.block) {
    const int64_t end = std::min(form.depth, first + kBlocksAtOnce * form.block);
    float sizes[kBlocksAtOnce];
    for (int64_t k = first, i = 0; k < end; k += form.block)
      sizes[i++] = LargestSize(block_at(k), form.block);
    for (int64_t k = first, i = 0; k < end; k += form.block, ++i) {
      const V inverse = Splat(sizes[i] > kSmallestInvertible ? kLargestByte / sizes[i] : 0);
      const float* next = block_at(k);
      for (int64_t done = 0; done < form.block; done += form.segment) {
        VI sum = hn::Zero(DI());
        for (int64_t at = 0; at < form.segment; at += kChunk, next += kChunk, rounded += kChunk) {
          VI numbers[kChunkVectors];
          ONNX_FUSE_UNROLLED(j, kChunkVectors) {
            numbers[j] =
                hn::BitCast(DI(), Whole::Nearest(hn::LoadU(D(), next + j * kLanes) * inverse).shifted) -
                hn::BitCast(DI(), Splat(Whole::kShift));
            sum = sum + numbers[j];
          }
          hn::StoreU(hn::TableLookupBytes(Narrow(numbers), order), DChunk(),
                     reinterpret_cast<int8_t*>(rounded));
        }
        const SegmentTrailer trailer{
            sizes[i] / kLargestByte,
            static_cast<int32_t>(int64_t{hn::ReduceSum(DI(), sum)} * form.sum_factor)};
        std::memcpy(rounded, &trailer, sizeof(trailer));
        rounded += sizeof(trailer);
      }
    }
  }
}

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {
namespace {

// Its axes are the rows, the bytes of a rounded row, and the depth.
class RoundRows final : public Routine {
 public:
  RoundRows(const RoundedRows& form, const Machine& machine)
      : Routine({.name = "round_rows",
                 .own_axes = 3,
                 .depth_axes = 1,
                 .first_axis = FirstAxis::kMayBeSplit,
                 .chooses_tiles = false}),
        form_(form),
        round_row_(ONNX_FUSE_FOR_MACHINE(machine, RoundRow)) {}

  int64_t Cost(const OwnAxes& /*extents*/) const override { return 8; }
  int64_t Unit(int axis) const override { return axis == 1 ? form_.RowBytes() : 1; }

  void Run(const Call& call) const override {
    for (int64_t row = 0; row < call.size[0]; ++row) {
      round_row_(form_, reinterpret_cast<const float*>(call.data[1] + row * call.strides[1][0]),
                 call.data[0] + row * call.strides[0][0]);
    }
  }

 private:
  RoundedRows form_;
  void (*round_row_)(const RoundedRows&, const float*, char*);
};

}  // namespace

std::string RoundedRows::Name() const {
  std::string name = "round_rows";
  for (const int64_t number : {block, segment, int64_t{sum_factor}, int64_t{meets_nibbles}})
    name.append(" ").append(std::to_string(number));
  return name;
}

RoutineLoop RoundRowsLoop(const Request& request, const RoundedRows& form) {
  return {.routine = std::make_shared<RoundRows>(form, request.machine),
          .extents = {program::ElementCount(request.Shape(0)) / form.depth, form.RowBytes(), form.depth},
          .result_strides = {form.RowBytes(), 1, 0},
          .readings = {{0, {form.depth, 0, 1}, 2, Type::kF32}},
          .result_type = Type::kU8};
}

}  // namespace onnx_fuse::engine
#endif
