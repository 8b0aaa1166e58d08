// Computes the transposes, k × qᵀ and vᵀ × weightsᵀ, so that each lane is a query. The softmax then needs no
// step across lanes, and neither keys nor values are transposed.

#include <bit>
#include <cmath>
#include <span>
#include <utility>

#include "src/engine/attention/tile.h"
#include "src/engine/machine/prefetcher.h"
#include "src/engine/machine/scratch.h"
#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/attention/many_queries.cc"
#include "hwy/foreach_target.h"
// These must follow foreach_target.h.
#include "src/engine/attention/lanes-inl.h"
#include "src/engine/attention/product-inl.h"
#include "src/engine/attention/weights-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// The rows that go through a product together are a band.
constexpr int64_t kBand = kPatchVectors * kLanes;
// A band's weights for this many keys stay in L1 beside the values.
constexpr int64_t kLongestBlock = (kBand > 16 ? 12 : 24) * kPatchRows;
// Masked keys are skipped this many at a time.
constexpr int64_t kSkipStep = 4 * kPatchRows;
constexpr int64_t kLineFloats = kCacheLine / sizeof(float);

// An odd number of cache lines, so that a column spreads over all sets of the cache.
int64_t RowStride(int64_t length) { return (DivideUp(length, kLineFloats) | 1) * kLineFloats; }

struct Band {
  int64_t first_row;
  int64_t vectors;
  int64_t first_query;
  int64_t last_query;
  float* q;  // As all that follow, kBand lanes to a row.
  float* sums;
  float* largest;
  float* totals;
  float q_size;  // The largest magnitude.
};

struct Memory {
  Memory(Scratch& scratch, int64_t rows, int64_t depth, int64_t columns)
      : band_count(DivideUp(rows, kBand)),
        bands(scratch.Take<Band>(band_count)),
        lanes(scratch.Take<float>(band_count * (depth + columns + 2) * kBand)),
        row_starts(scratch.Take<float*>((kMostMasks + 2) * band_count * kBand)),
        scores(scratch.Take<float>(kLongestBlock * kBand)),
        k(scratch.Take<float>(kLongestBlock * RowStride(depth))),
        v(scratch.Take<float>(kLongestBlock * RowStride(columns))) {}

  int64_t band_count;
  Band* bands;
  float* lanes;
  float** row_starts;
  float* scores;
  float* k;
  float* v;
};

// Tracks the largest magnitude. Compared as integers, a NaN is the largest.
class Size {
 public:
  HWY_INLINE Size() : bits_(hn::Zero(DI())) {}
  HWY_INLINE V Note(V x) {
    bits_ = hn::Max(bits_, hn::BitCast(DI(), hn::Abs(x)));
    return x;
  }
  HWY_INLINE float Largest() const { return std::bit_cast<float>(hn::ReduceMax(DI(), bits_)); }

 private:
  VI bits_;
};

template <typename Steps>
class Attention {
 public:
  Attention(const AttentionTile& tile, const Memory& memory)
      : tile_(tile),
        form_(tile.form),
        memory_(memory),
        rows_(tile.queries * tile.heads),
        k_stride_(RowStride(tile.k.length)),
        v_stride_(RowStride(tile.v.length)) {}

  void Run() {
    ListRows(kQueryList, tile_.q);
    ListRows(kResultList, tile_.result);
    for (size_t m = 0; m < form_.masks.size(); ++m) ListRows(kMaskLists + m, tile_.masks[m]);
    MakeBands();
    const std::span bands(memory_.bands, memory_.band_count);
    const KeyRange keys = tile_.keys;
    const int64_t length =
        keys.end > keys.begin ? RoundUp(EvenTile(keys.end - keys.begin, kLongestBlock, kPatchRows), 2) : 1;
    const KeyRange seen = SeenBy(0, tile_.queries - 1, keys);
    for (int64_t key = seen.begin - (seen.begin - keys.begin) % length; key < seen.end; key += length) {
      block_ = {key, std::min(key + length, seen.end)};
      CopyBlock();
      FetchAhead({block_.end, std::min(block_.end + length, seen.end)});
      for (const Band& band : bands) AddBlock(band);
    }
    for (const Band& band : bands) Finish(band);
  }

 private:
  enum List : uint8_t { kQueryList, kResultList, kMaskLists };
  static constexpr bool kRounds = !std::is_same_v<Steps, FloatSteps>;
  static constexpr int64_t StepsIn(int64_t count) { return kRounds ? (count + 1) / 2 : count; }

  float** RowStarts(int64_t list, int64_t row) const {
    return memory_.row_starts + list * memory_.band_count * kBand + row;
  }

  // Spare lanes repeat the last row.
  void ListRows(int64_t list, const QueryRows& rows) const {
    float** next = RowStarts(list, 0);
    for (int64_t query = 0; query < tile_.queries; ++query) {
      for (int64_t head = 0; head < tile_.heads; ++head) *next++ = rows.At(query, head);
    }
    std::fill(next, RowStarts(list, RoundUp(rows_, kLanes)), next[-1]);
  }

  KeyRange SeenBy(int64_t first_query, int64_t last_query, KeyRange among) const {
    return {tile_.SeenBy(first_query, among).begin, tile_.SeenBy(last_query, among).end};
  }

  void MakeBands() const {
    const int64_t depth = tile_.k.length;
    const int64_t vectors = DivideUp(rows_, kLanes);
    float* lanes = memory_.lanes;
    const auto take = [&](int64_t rows) { return std::exchange(lanes, lanes + rows * kBand); };
    for (int64_t i = 0; i < memory_.band_count; ++i) {
      const int64_t first = vectors * i / memory_.band_count * kLanes;
      const int64_t end = vectors * (i + 1) / memory_.band_count * kLanes;
      Band& band = memory_.bands[i] = {first,
                                       (end - first) / kLanes,
                                       first / tile_.heads,
                                       (std::min(end, rows_) - 1) / tile_.heads,
                                       take(depth),
                                       take(tile_.v.length),
                                       take(1),
                                       take(1)};
      std::fill(band.sums, lanes, 0.0f);
      std::fill_n(band.largest, kBand, kNoScore);
      Size size;
      const V scale = Splat(tile_.scale);
      for (int64_t lane = 0; lane < end - first; lane += kLanes) {
        float* const q = band.q + lane;
        ForEachColumn(RowStarts(kQueryList, first + lane), 0, depth, [&](int64_t k, V column) HWY_ATTR {
          hn::Store(size.Note(column * scale), D(), q + k * kBand);
        });
        for (int64_t k = 0; kRounds && k < depth; k += 2) {
          const V second = k + 1 < depth ? hn::Load(D(), q + (k + 1) * kBand) : Splat(0);
          hn::Store(BFloat16Steps::Pairs(hn::Load(D(), q + k * kBand), second), D(), q + k / 2 * kBand);
        }
      }
      band.q_size = size.Largest();
    }
  }

  // Rows that lie far apart would evict each other.
  HWY_INLINE float CopyRows(KeyRows from, float* to, int64_t stride) const {
    Size size;
    for (int64_t key = block_.begin, end = block_.end; key < end; ++key, to += stride) {
      ForEachRun(from.length, [&](int64_t at, auto lanes) HWY_ATTR {
        hn::Store(size.Note(lanes.Load(D(), from.At(key) + at)), D(), to + at);
      });
    }
    return size.Largest();
  }

  void CopyBlock() {
    if (!kRounds) {
      k_size_ = CopyRows(tile_.k, memory_.k, k_stride_);
      v_size_ = CopyRows(tile_.v, memory_.v, v_stride_);
      return;
    }
    Size k_size;
    Size v_size;
    const KeyRows k = tile_.k;
    const KeyRows v = tile_.v;
    for (int64_t key = block_.begin, end = block_.end; key < end; ++key) {
      const int64_t i = key - block_.begin;
      for (int64_t at = 0; at < k.length; at += 2 * kLanes) {
        hn::Store(BFloat16Steps::InOrder(k_size.Note(LoadFrom(k.At(key), at, k.length)),
                                         k_size.Note(LoadFrom(k.At(key), at + kLanes, k.length))),
                  D(), memory_.k + i * k_stride_ + at / 2);
      }
      for (int64_t at = 0; i % 2 == 0 && at < v.length; at += kLanes) {
        const V second = key + 1 < end ? LoadFrom(v.At(key + 1), at, v.length) : Splat(0);
        hn::Store(BFloat16Steps::Pairs(v_size.Note(LoadFrom(v.At(key), at, v.length)), v_size.Note(second)),
                  D(), memory_.v + i / 2 * v_stride_ + at);
      }
    }
    k_size_ = k_size.Largest();
    v_size_ = v_size.Largest();
  }

  void FetchAhead(KeyRange next) {
    constexpr int64_t kBytes = sizeof(float);
    prefetcher_.Clear();
    const int64_t count = next.end - next.begin;
    if (count <= 0) return;
    for (const KeyRows& rows : {tile_.v, tile_.k})
      prefetcher_.Add(reinterpret_cast<const char*>(rows.At(next.begin)),
                      {rows.length * kBytes, count, rows.stride * kBytes});
    lines_per_patch_ = DivideUp(count * (k_stride_ + v_stride_) / kLineFloats,
                                memory_.band_count * DivideUp(count + tile_.v.length, kPatchRows));
  }

  void Multiply(const SmallProduct& product, int64_t rows, int64_t vectors) {
    for (int64_t row = 0; row < rows;) {
      // Two patches of middling height are quicker than a full one and a sliver.
      const int64_t left = rows - row;
      const int64_t height =
          left > kPatchRows && left < 2 * kPatchRows ? left / 2 : std::min<int64_t>(left, kPatchRows);
      prefetcher_.Fetch(lines_per_patch_);
      MultiplyUpTo<Steps, kPatchRows, kPatchVectors, false>(product, row, height, vectors);
      row += height;
    }
  }

  // No score of these rows and keys exceeds the result, which is NaN if one may be.
  float HighestScore(float unmasked, int64_t first_row, int64_t rows, KeyRange keys) const {
    V highest = Splat(unmasked);
    for (size_t m = 0; m < form_.masks.size(); ++m) {
      const int64_t stride = tile_.mask_key_strides[m];
      const int64_t count = stride == 0 ? 1 : keys.end - keys.begin;
      const V before = highest;
      highest = Splat(-kInfinity);
      const float* const* starts = RowStarts(kMaskLists + m, first_row);
      for (int64_t row = 0; row < rows; ++row) {
        if (row > 0 && starts[row] == starts[row - 1]) continue;
        const float* mask = starts[row] + keys.begin * stride;
        for (int64_t at = 0; at < count; at += kLanes)
          highest = math::Max(
              highest, Masked(form_.masks[m], before, hn::LoadNOr(Splat(*mask), D(), mask + at, count - at)));
      }
      if (!hn::AllFalse(D(), hn::IsNaN(highest))) return kNaN;
      highest = hn::MaxOfLanes(D(), highest);
    }
    return hn::GetLane(AtLeast(highest, Splat(form_.floor)));
  }

  // Drops the last keys if the masks leave them a weight of exactly 0, whatever their scores.
  KeyRange WithoutMasked(const Band& band, KeyRange keys) const {
    constexpr float kRoundingMargin = 1.05f;
    const float unmasked =
        kRoundingMargin * static_cast<float>(tile_.k.length) * band.q_size * k_size_ + std::abs(tile_.cap);
    if (form_.masks.empty() || !std::isfinite(unmasked) || !std::isfinite(v_size_ * kRoundingMargin))
      return keys;
    V lowest = Splat(kInfinity);
    for (int64_t j = 0; j < band.vectors; ++j)
      lowest = hn::Min(lowest, hn::Load(D(), band.largest + j * kLanes));
    const float least_largest = hn::ReduceMin(D(), lowest);
    const auto is_masked = [&](int64_t first_row, int64_t rows, KeyRange part) HWY_ATTR {
      return HighestScore(unmasked, first_row, rows, part) - least_largest < kNegligible;
    };
    const int64_t rows = band.vectors * kLanes;
    while (keys.end > keys.begin) {
      const KeyRange part{std::max(keys.begin, keys.end - kSkipStep), keys.end};
      // The last query is the likeliest to see something.
      if (!is_masked(band.first_row + rows - 1, 1, part) || !is_masked(band.first_row, rows, part)) break;
      keys.end = part.begin;
    }
    return keys;
  }

  template <typename Change>
  HWY_INLINE static void ChangeEach(float* scores, int64_t count, Change change) {
    for (int64_t i = 0; i < count; ++i, scores += kBand)
      hn::Store(change(i, hn::Load(D(), scores)), D(), scores);
  }

  void ApplyMask(size_t m, int64_t first_row, KeyRange keys, float* scores) const {
    const MaskStep step = form_.masks[m];
    const int64_t count = keys.end - keys.begin;
    const float* const* rows = RowStarts(kMaskLists + m, first_row);
    const QueryRows& mask = tile_.masks[m];
    if (tile_.mask_key_strides[m] == 0) {
      ForEachColumn(rows, 0, 1, [&](int64_t, V column) HWY_ATTR {
        ChangeEach(scores, count, [&](int64_t, V s) HWY_ATTR { return Masked(step, s, column); });
      });
    } else if ((mask.query_stride == 0 || tile_.queries == 1) &&
               (mask.head_stride == 0 || tile_.heads == 1)) {
      const float* shared = mask.start + keys.begin;
      ChangeEach(scores, count, [&](int64_t i, V s) HWY_ATTR { return Masked(step, s, Splat(shared[i])); });
    } else {
      ForEachColumn(rows, keys.begin, count, [&](int64_t i, V column) HWY_ATTR {
        hn::Store(Masked(step, hn::Load(D(), scores + i * kBand), column), D(), scores + i * kBand);
      });
    }
  }

  void HideUnseen(int64_t first_row, KeyRange keys, float* scores) const {
    HWY_ALIGN float begins[kLanes];
    HWY_ALIGN float ends[kLanes];
    int64_t query = first_row / tile_.heads;
    for (int64_t lane = 0, head = first_row % tile_.heads; lane < kLanes; ++lane) {
      const KeyRange seen = tile_.SeenBy(query, keys);
      begins[lane] = static_cast<float>(seen.begin - keys.begin);
      ends[lane] = static_cast<float>(seen.end - keys.begin);
      if (++head < tile_.heads || query + 1 == tile_.queries) continue;
      head = 0;
      ++query;
    }
    const V begin = hn::Load(D(), begins);
    const V end = hn::Load(D(), ends);
    V key = Splat(-1);
    ChangeEach(scores, keys.end - keys.begin, [&](int64_t, V s) HWY_ATTR {
      key = key + Splat(1);
      return hn::IfThenElse(hn::And(key >= begin, key < end), s, Splat(-kInfinity));
    });
  }

  // Turns one vector of the band's scores into weights. Returns the factor for its sums so far.
  HWY_INLINE V Weigh(const Band& band, int64_t lane, KeyRange keys) const {
    const int64_t count = keys.end - keys.begin;
    float* const scores = memory_.scores + lane;
    if (const float cap = tile_.cap; cap != 0)
      ChangeEach(scores, count, [&](int64_t, V s) HWY_ATTR { return math::Tanh(s) * Splat(cap); });
    for (size_t m = 0; m < form_.masks.size(); ++m) ApplyMask(m, band.first_row + lane, keys, scores);
    if (const float floor = form_.floor; floor > -kInfinity)
      ChangeEach(scores, count, [&](int64_t, V s) HWY_ATTR { return AtLeast(s, Splat(floor)); });
    if (tile_.SeenBy(band.first_query, keys).end < keys.end ||
        tile_.SeenBy(band.last_query, keys).begin > keys.begin)
      HideUnseen(band.first_row + lane, keys, scores);

    const auto score = [&](int64_t i) HWY_ATTR { return hn::Load(D(), scores + i * kBand); };
    const V before = hn::Load(D(), band.largest + lane);
    // Two chains, since each comparison waits for the last. Keys are taken in pairs from here on.
    if (count % 2 != 0) hn::Store(Splat(-kInfinity), D(), scores + count * kBand);
    V even = before;
    V odd = before;
    for (int64_t i = 0; i < count; i += 2) {
      even = AtLeast(even, score(i));
      odd = AtLeast(odd, score(i + 1));
    }
    const V largest = AtLeast(even, odd);
    V total = Splat(0);
    for (int64_t i = 0; i < count; i += 2) {
      const V first = Weight(score(i), largest);
      const V second = Weight(score(i + 1), largest);
      total = total + (first + second);
      if (kRounds) {
        hn::Store(BFloat16Steps::Pairs(first, second), D(), scores + i / 2 * kBand);
      } else {
        hn::Store(first, D(), scores + i * kBand);
        hn::Store(second, D(), scores + (i + 1) * kBand);
      }
    }
    const V factor = Weight(before, largest);
    hn::Store(largest, D(), band.largest + lane);
    hn::Store(hn::MulAdd(hn::Load(D(), band.totals + lane), factor, total), D(), band.totals + lane);
    return factor;
  }

  void AddBlock(const Band& band) {
    KeyRange keys = SeenBy(band.first_query, band.last_query, block_);
    // Pairs are the same in every band.
    keys.begin -= (keys.begin - block_.begin) % 2;
    keys = WithoutMasked(band, keys);
    const int64_t count = keys.end - keys.begin;
    if (count <= 0) return;
    const int64_t skipped = keys.begin - block_.begin;
    Multiply({memory_.k + skipped * k_stride_, k_stride_, 1, band.q, kBand, StepsIn(tile_.k.length),
              memory_.scores, kBand},
             count, band.vectors);
    HWY_ALIGN float factors[kBand];
    for (int64_t lane = 0; lane < band.vectors * kLanes; lane += kLanes)
      hn::Store(Weigh(band, lane, keys), D(), factors + lane);
    Multiply({memory_.v + StepsIn(skipped) * v_stride_, 1, v_stride_, memory_.scores, kBand, StepsIn(count),
              band.sums, kBand, factors},
             tile_.v.length, band.vectors);
  }

  void Finish(const Band& band) const {
    const int64_t columns = tile_.v.length;
    for (int64_t lane = 0; lane < band.vectors * kLanes; lane += kLanes) {
      float* const* rows = RowStarts(kResultList, band.first_row + lane);
      const Normalizer normalize(tile_.is_part ? Splat(1) : hn::Load(D(), band.totals + lane), form_.blind);
      const float* sums = band.sums + lane;
      StoreColumns(rows, columns,
                   [&](int64_t i) HWY_ATTR { return normalize(hn::Load(D(), sums + i * kBand)); });
      for (int i = 0; tile_.is_part && i < kLanes; ++i) {
        rows[i][columns + kPartLargest] = band.largest[lane + i];
        rows[i][columns + kPartTotal] = band.totals[lane + i];
      }
    }
  }

  const AttentionTile& tile_;
  const AttentionForm& form_;
  Memory memory_;
  int64_t rows_;
  int64_t k_stride_;
  int64_t v_stride_;

  KeyRange block_{};
  float k_size_ = 0;
  float v_size_ = 0;
  Prefetcher prefetcher_;
  int lines_per_patch_ = 0;
};

template <typename Steps>
void Attend(const AttentionTile& tile) {
  Scratch scratch(tile.scratch);
  Attention<Steps>(tile, Memory(scratch, tile.queries * tile.heads, tile.k.length, tile.v.length)).Run();
}

int64_t ScratchBytes(int64_t rows, int64_t depth, int64_t columns) {
  return BytesOf<Memory>(rows, depth, columns);
}

constexpr AttentionKernel kFloat32 = {Attend<FloatSteps>, ScratchBytes, kBand};
constexpr AttentionKernel kBFloat16 = {Attend<BFloat16Steps>, ScratchBytes, kBand};

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const AttentionKernel& ManyQueriesKernel(bool rounds, const Machine& machine) {
  return *(rounds ? ONNX_FUSE_FOR_MACHINE(machine, kBFloat16) : ONNX_FUSE_FOR_MACHINE(machine, kFloat32));
}

}  // namespace onnx_fuse::engine
#endif
