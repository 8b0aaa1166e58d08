// A next token reads each key and value once, so memory sets the pace. Each product fetches for the other.

#include "src/engine/attention/tile.h"
#include "src/engine/machine/scratch.h"
#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/attention/few_queries.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "src/engine/attention/product-inl.h"
#include "src/engine/attention/weights-inl.h"
#include "src/engine/vector/quads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlock = 32;
constexpr int kVectorsAtOnce = 4;
constexpr int kRowsAtOnce = kPatchVectors == 4 ? 4 : 3;
constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

struct Memory {
  Memory(Scratch& scratch, int64_t rows, int64_t depth, int64_t columns)
      : depth(RoundUp(depth, kLanes)),
        columns(RoundUp(columns, kLanes)),
        q(scratch.Take<float>(rows * this->depth)),
        scores(scratch.Take<float>(rows * kBlock)),
        sums(scratch.Take<float>(rows * this->columns)),
        totals(scratch.Take<float>(rows * kLanes)),
        largest(scratch.Take<float>(rows)),
        ones(scratch.Take<float>(kVectorsAtOnce * kLanes)),
        padded(scratch.Take<float>(kBlock * std::max(this->depth, this->columns))) {}

  int64_t depth;  // In whole vectors, as is the next.
  int64_t columns;
  float* q;
  float* scores;
  float* sums;
  float* totals;
  float* largest;
  float* ones;
  float* padded;
};

HWY_INLINE void CopyPadded(const float* from, int64_t length, float factor, float* to) {
  ForEachRun(length, [&](int64_t at, auto lanes)
                         HWY_ATTR { hn::Store(lanes.Load(D(), from + at) * Splat(factor), D(), to + at); });
}

// The block's rows, copied if they end inside a vector.
KeyRows InWholeVectors(const KeyRows& rows, KeyRange block, float* padded) {
  if (rows.length % kLanes == 0) return {rows.At(block.begin), rows.stride, rows.length};
  const int64_t length = RoundUp(rows.length, kLanes);
  for (int64_t key = block.begin; key < block.end; ++key)
    CopyPadded(rows.At(key), rows.length, 1, padded + (key - block.begin) * length);
  return {padded, length, length};
}

template <int kRows>
HWY_FLATTEN void Score(const float* q, const KeyRows& keys, int64_t count, const KeyRows& upcoming,
                       float* scores) {
  const KeyRows k = keys;
  for (int64_t key = 0; key < count; key += 4) {
    for (int64_t at = 0; at < upcoming.length; at += kLineFloats) {
      ONNX_FUSE_UNROLLED(j, 4) __builtin_prefetch(upcoming.At(key + j) + at);
    }
    const float* rows[4];
    ONNX_FUSE_UNROLLED(j, 4) rows[j] = k.At(std::min(key + j, count - 1));
    V sums[kRows][4];
    ForEachVector(sums, [](int, int, V& sum) HWY_ATTR { sum = Splat(0); });
    int64_t at = 0;
    do {
      ONNX_FUSE_UNROLLED(j, 4) {
        const V part = hn::LoadU(D(), rows[j] + at);
        ONNX_FUSE_UNROLLED(i, kRows)
          sums[i][j] = hn::MulAdd(part, hn::Load(D(), q + i * k.length + at), sums[i][j]);
      }
    } while ((at += kLanes) < k.length);
    ONNX_FUSE_UNROLLED(i, kRows) hn::Store(SumsOfFour(sums[i]), DQuad(), scores + i * kBlock + key);
  }
}

// Turns a row's scores into weights, and shrinks its sums to match.
HWY_INLINE void Weigh(const AttentionTile& tile, const Memory& memory, int64_t query, int64_t head,
                      KeyRange block) {
  constexpr int kVectors = kBlock / kLanes;
  const AttentionForm& form = tile.form;
  const int64_t row = query * tile.heads + head;
  float* const scores = memory.scores + row * kBlock;
  V s[kVectors];
  ONNX_FUSE_UNROLLED(j, kVectors) s[j] = hn::Load(D(), scores + j * kLanes);
  if (tile.cap != 0)
    ONNX_FUSE_UNROLLED(j, kVectors) s[j] = math::Tanh(s[j]) * Splat(tile.cap);
  for (size_t m = 0; m < form.masks.size(); ++m) {
    const float* mask = tile.masks[m].At(query, head);
    ONNX_FUSE_UNROLLED(j, kVectors) {
      const int64_t key = block.begin + j * kLanes;
      s[j] = Masked(form.masks[m], s[j],
                    tile.mask_key_strides[m] == 0 ? Splat(*mask) : LoadFrom(mask, key, block.end));
    }
  }
  if (form.floor > -kInfinity)
    ONNX_FUSE_UNROLLED(j, kVectors) s[j] = AtLeast(s[j], Splat(form.floor));
  if (const KeyRange seen = tile.SeenBy(query, block); seen.end - seen.begin < kBlock) {
    ONNX_FUSE_UNROLLED(j, kVectors) {
      const V key = hn::Iota(D(), j * kLanes);
      const M sees = hn::And(key >= Splat(seen.begin - block.begin), key < Splat(seen.end - block.begin));
      s[j] = hn::IfThenElse(sees, s[j], Splat(-kInfinity));
    }
  }
  V largest = Splat(memory.largest[row]);
  V top = largest;
  ONNX_FUSE_UNROLLED(j, kVectors) top = AtLeast(top, s[j]);
  V total = hn::Load(D(), memory.totals + row * kLanes);
  if (!hn::AllFalse(D(), top > largest)) {
    top = hn::MaxOfLanes(D(), top);
    const V factor = Weight(largest, top);
    float* const sums = memory.sums + row * memory.columns;
    for (int64_t at = 0; at < memory.columns; at += kLanes)
      hn::Store(hn::Load(D(), sums + at) * factor, D(), sums + at);
    total = total * factor;
    memory.largest[row] = hn::GetLane(largest = top);
  }
  ONNX_FUSE_UNROLLED(j, kVectors) {
    const V weight = Weight(s[j], largest);
    total = total + weight;
    hn::Store(weight, D(), scores + j * kLanes);
  }
  hn::Store(total, D(), memory.totals + row * kLanes);
}

void AddBlock(const AttentionTile& tile, const Memory& memory, KeyRange block) {
  static constexpr decltype(&Score<1>) kScorers[] = {Score<1>, Score<2>, Score<3>, Score<kRowsAtOnce>};
  const int64_t rows = tile.queries * tile.heads;
  const int64_t count = block.end - block.begin;
  const KeyRows k = InWholeVectors(tile.k, block, memory.padded);
  for (int64_t row = 0; row < rows; row += kRowsAtOnce) {
    const KeyRows upcoming{tile.v.At(block.begin), tile.v.stride, row == 0 ? tile.v.length : 0};
    kScorers[std::min<int64_t>(rows - row, kRowsAtOnce) - 1](memory.q + row * memory.depth, k, count,
                                                             upcoming, memory.scores + row * kBlock);
  }
  for (int64_t query = 0; query < tile.queries; ++query) {
    for (int64_t head = 0; head < tile.heads; ++head) Weigh(tile, memory, query, head, block);
  }
  const KeyRows v = InWholeVectors(tile.v, block, memory.padded);
  for (int64_t column = 0; column < memory.columns; column += kVectorsAtOnce * kLanes) {
    const SmallProduct product{memory.scores,
                               kBlock,
                               1,
                               v.start + column,
                               v.stride,
                               count,
                               memory.sums + column,
                               memory.columns,
                               memory.ones,
                               tile.k.At(block.end) + column,
                               tile.k.stride};
    for (int64_t row = 0; row < rows; row += kRowsAtOnce)
      MultiplyUpTo<FloatSteps, kRowsAtOnce, kVectorsAtOnce, true>(product, row, rows - row,
                                                                  (memory.columns - column) / kLanes);
  }
}

void Attend(const AttentionTile& tile) {
  const int64_t rows = tile.queries * tile.heads;
  Scratch scratch(tile.scratch);
  const Memory memory(scratch, rows, tile.k.length, tile.v.length);
  for (int64_t row = 0; row < rows; ++row)
    CopyPadded(tile.q.At(row / tile.heads, row % tile.heads), tile.k.length, tile.scale,
               memory.q + row * memory.depth);
  std::fill(memory.scores, memory.largest, 0.0f);
  std::fill_n(memory.largest, rows, kNoScore);
  std::fill_n(memory.ones, kVectorsAtOnce * kLanes, 1.0f);
  for (int64_t key = tile.keys.begin; key < tile.keys.end; key += kBlock)
    AddBlock(tile, memory, {key, std::min(key + kBlock, tile.keys.end)});
  for (int64_t row = 0; row < rows; ++row) {
    float* const result = tile.result.At(row / tile.heads, row % tile.heads);
    const float* sums = memory.sums + row * memory.columns;
    const V total = hn::SumOfLanes(D(), hn::Load(D(), memory.totals + row * kLanes));
    const Normalizer normalize(tile.is_part ? Splat(1) : total, tile.form.blind);
    ForEachRun(tile.v.length, [&](int64_t at, auto lanes) HWY_ATTR {
      lanes.Store(normalize(hn::Load(D(), sums + at)), result + at);
    });
    if (!tile.is_part) continue;
    result[tile.v.length + kPartLargest] = memory.largest[row];
    result[tile.v.length + kPartTotal] = hn::GetLane(total);
  }
}

void JoinParts(const KeyRows& parts, int64_t count, AttentionForm::Blind blind, float* result) {
  const auto field = [&](int64_t part, PartField which) { return parts.At(part)[parts.length + which]; };
  const auto step = static_cast<int64_t>(field(0, kPartStep));
  float largest = kNoScore;
  for (int64_t part = 0; part < count; part += step) largest = std::max(largest, field(part, kPartLargest));
  V total = Splat(0);
  for (int64_t part = 0; part < count; part += step) {
    const V factor = Weight(Splat(field(part, kPartLargest)), Splat(largest));
    total = hn::MulAdd(Splat(field(part, kPartTotal)), factor, total);
    ForEachRun(parts.length, [&](int64_t at, auto lanes) HWY_ATTR {
      lanes.Store(hn::MulAdd(lanes.Load(D(), parts.At(part) + at), factor,
                             part == 0 ? Splat(0) : lanes.Load(D(), result + at)),
                  result + at);
    });
  }
  const Normalizer normalize(total, blind);
  ForEachRun(parts.length, [&](int64_t at, auto lanes) HWY_ATTR {
    lanes.Store(normalize(lanes.Load(D(), result + at)), result + at);
  });
}

int64_t ScratchBytes(int64_t rows, int64_t depth, int64_t columns) {
  return BytesOf<Memory>(rows, depth, columns);
}

constexpr AttentionKernel kFewQueries = {Attend, ScratchBytes, kFewRows};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const AttentionKernel& FewQueriesKernel(const Machine& machine) {
  return *ONNX_FUSE_FOR_MACHINE(machine, kFewQueries);
}
PartJoiner PartJoinerFor(const Machine& machine) { return ONNX_FUSE_FOR_MACHINE(machine, JoinParts); }

}  // namespace onnx_fuse::engine
#endif
