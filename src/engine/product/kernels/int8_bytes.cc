// x86's multiplication of bytes, for processors without VNNI. It adds each two products in 16 bits, where
// they may saturate. So the rows first give up what they have in common: a = lowest + rest, where lowest × W
// is one more row, and rest ≤ span is small. The span then shows how far each step's sums can go:
//
//   two steps together fit 16 bits   they are widened as one, which saves a quarter of the time
//   one step fits                    it is widened alone
//   not even one                     it loses every other weight, and those follow afterwards

#include "src/engine/product/multiply.h"
#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/product/kernels/int8_bytes.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/kernels/int8_nibbles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
constexpr int kRows = 4;
// A survey costs as much as two to six rows. Fewer than this go quicker in nibbles, and the span of more
// grows wide.
constexpr int64_t kFewestSurveyedRows = 7;
constexpr int64_t kMostSurveyedRows = 144;
// Two products of this fit 16 bits, whatever the weights.
constexpr uint8_t kLargestSafeByte = 128;
constexpr int32_t kEvenBytes = 0x00FF00FF;

// How a panel's steps are taken. A step is named by its first byte in a row.
struct Route {
  struct Single {
    uint32_t at;
    int32_t masks[kPanelVectors];
  };

  Route(Scratch& scratch, int64_t steps)
      : doubles(scratch.Take<uint32_t>(steps)), singles(scratch.Take<Single>(steps + 1)) {
    for (uint32_t*& list : rests) list = scratch.Take<uint32_t>(steps + 1);
  }

  // These move the ends of the lists, without a branch, since overflows come at random.
  HWY_INLINE void AddDouble(uint32_t at, bool is_wanted) {
    *doubles = at;
    doubles += static_cast<int>(is_wanted);
  }
  HWY_INLINE void AddSingle(uint32_t at, bool is_wanted, const bool (&overflows)[kPanelVectors]) {
    singles->at = at;
    ONNX_FUSE_UNROLLED(j, kPanelVectors) {
      singles->masks[j] = kEvenBytes | (static_cast<int>(overflows[j]) - 1);
      *rests[j] = at;
      rests[j] += static_cast<int>(overflows[j]);
    }
    singles += static_cast<int>(is_wanted);
  }

  uint32_t* doubles;
  Single* singles;
  uint32_t* rests[kPanelVectors];
};

struct Memory {
  Memory(Scratch& scratch, int64_t row_count, int64_t steps)
      : stride(RowStride(steps)),
        lowest(scratch.Take<char>(stride)),
        span(scratch.Take<char>(stride)),
        rests(scratch.Take<char>(stride * std::min(row_count, kMostSurveyedRows))),
        route(scratch, steps) {}

  int64_t stride;
  char* lowest;
  char* span;
  char* rests;
  Route route;
};

// One panel, ready for its patches.
struct Panel {
  const char* weights;
  int64_t bytes_ahead;  // Of the weights that its patches fetch as they go.
  Route begin;
  Route end;
  VI common[kPanelVectors];  // lowest × W
};

HWY_INLINE SignedBytes Masked(SignedBytes weights, int32_t mask) {
  return hn::And(weights, hn::BitCast(DI8(), hn::Set(DI(), mask)));
}

// Fills `lowest`, `span` and `rests`.
HWY_FLATTEN void SplitRows(const TileProduct& product, std::span<const char* const> rows,
                           const Memory& memory) {
  ForEachRowVector(product, [&](auto load, auto store) HWY_ATTR {
    Bytes lowest = hn::Set(DU8(), kLargestSafeByte);
    Bytes highest = hn::Zero(DU8());
    for (const char* row : rows) {
      const Bytes v = load(row);
      lowest = hn::Min(lowest, v);
      highest = hn::Max(highest, v);
    }
    store(lowest, memory.lowest);
    store(highest - lowest, memory.span);
    char* rest = memory.rests;
    for (const char* row : rows) store(load(row) - lowest, std::exchange(rest, rest + memory.stride));
  });
}

// The most and the least that 16-bit sums can be. Both saturate.
struct Bounds {
  Halves most;
  Halves least;

  HWY_INLINE static Bounds Of(Bytes span, SignedBytes weights) {
    return {Pairs(span, hn::Max(weights, hn::Zero(DI8()))), Pairs(span, hn::Min(weights, hn::Zero(DI8())))};
  }
  HWY_INLINE Bounds operator+(const Bounds& other) const {
    return {hn::SaturatedAdd(most, other.most), hn::SaturatedAdd(least, other.least)};
  }
  HWY_INLINE bool Overflows() const {
    return !hn::AllFalse(DI16(), hn::Max(most, hn::Not(least)) == hn::Set(DI16(), INT16_MAX));
  }
};

// Quicker than Bounds, since it lets no sign count.
HWY_INLINE bool SurelyFit(const char* span, const SignedBytes (&weights)[2][kPanelVectors]) {
  Halves least = hn::Zero(DI16());
  ONNX_FUSE_UNROLLED(j, kPanelVectors) {
    const auto lowest = [&](int i) HWY_ATTR {
      return Pairs(Factor(span + i * kStepBytes), hn::Neg(hn::Abs(weights[i][j])));
    };
    least = hn::Min(least, hn::SaturatedAdd(lowest(0), lowest(1)));
  }
  return hn::AllFalse(DI16(), least == hn::Set(DI16(), INT16_MIN));
}

// Of one step or two.
template <int kSteps>
HWY_INLINE void SurveySteps(const Memory& memory, const char* panel, uint32_t at, Route& route,
                            VI (&common)[kPanelVectors]) {
  SignedBytes weights[kSteps][kPanelVectors];
  ForEachVector(weights, [&](int i, int j, SignedBytes& w) HWY_ATTR {
    w = WeightsAt(panel, at + i * kStepBytes, j);
    common[j] = InRegister(common[j] + Widen(Pairs(Factor(memory.lowest + at + i * kStepBytes), w)));
  });
  if constexpr (kSteps == 2) {
    if (SurelyFit(memory.span + at, weights)) return route.AddDouble(at, true);
  }
  bool overflows[kSteps][kPanelVectors];
  bool is_apart = kSteps == 1;
  ONNX_FUSE_UNROLLED(j, kPanelVectors) {
    Bounds both{hn::Zero(DI16()), hn::Zero(DI16())};
    ONNX_FUSE_UNROLLED(i, kSteps) {
      const Bounds reach = Bounds::Of(Factor(memory.span + at + i * kStepBytes), weights[i][j]);
      overflows[i][j] = reach.Overflows();
      both = i == 0 ? reach : both + reach;
    }
    is_apart |= both.Overflows();
  }
  route.AddDouble(at, !is_apart);
  ONNX_FUSE_UNROLLED(i, kSteps) route.AddSingle(at + i * kStepBytes, is_apart, overflows[i]);
}

HWY_FLATTEN void Survey(const Memory& memory, int64_t steps, Panel& panel) {
  Route route = panel.begin;
  VI common[kPanelVectors];
  ONNX_FUSE_UNROLLED(j, kPanelVectors) common[j] = hn::Zero(DI());
  uint32_t at = 0;
  for (; at + kStepBytes < steps * kStepBytes; at += 2 * kStepBytes)
    SurveySteps<2>(memory, panel.weights, at, route, common);
  if (steps % 2 != 0) SurveySteps<1>(memory, panel.weights, at, route, common);
  panel.end = route;
  ONNX_FUSE_UNROLLED(j, kPanelVectors) panel.common[j] = common[j];
}

template <int kHeight, int kVectors>
HWY_FLATTEN void MultiplyPatch(const Panel& panel, const char* first_row, int64_t stride,
                               const Patch& patch) {
  const char* rows[kHeight];
  ONNX_FUSE_UNROLLED(i, kHeight) rows[i] = first_row + i * stride;
  VI sums[kHeight][kVectors];
  ForEachVector(sums, [&](int, int j, VI& sum) HWY_ATTR { sum = panel.common[j]; });
  const char* const b = panel.weights;
  const char* const ahead = b + panel.bytes_ahead;
  const auto fetch = [&](int64_t at) { __builtin_prefetch(ahead + at * kPanelWidth, 0, 2); };
  for (const int64_t at : std::span(panel.begin.doubles, panel.end.doubles)) {
    fetch(at);
    fetch(at + kStepBytes);
    SignedBytes weights[2][kVectors];
    ForEachVector(weights,
                  [&](int i, int j, SignedBytes& w) HWY_ATTR { w = WeightsAt(b, at + i * kStepBytes, j); });
    ForEachVector(sums, [&](int i, int j, VI& sum) HWY_ATTR {
      sum = InRegister(sum + Widen(Pairs(Factor(rows[i] + at), weights[0][j]) +
                                   Pairs(Factor(rows[i] + at + kStepBytes), weights[1][j])));
    });
  }
  const auto add = [&](int64_t at, int i, SignedBytes weights, VI& sum)
                       HWY_ATTR { sum = InRegister(sum + Widen(Pairs(Factor(rows[i] + at), weights))); };
  for (const Route::Single& step : std::span(panel.begin.singles, panel.end.singles)) {
    fetch(step.at);
    SignedBytes weights[kVectors];
    ONNX_FUSE_UNROLLED(j, kVectors) weights[j] = Masked(WeightsAt(b, step.at, j), step.masks[j]);
    ForEachVector(sums, [&](int i, int j, VI& sum) HWY_ATTR { add(step.at, i, weights[j], sum); });
  }
  ONNX_FUSE_UNROLLED(j, kVectors) {
    for (const int64_t at : std::span(panel.begin.rests[j], panel.end.rests[j])) {
      const SignedBytes weights = Masked(WeightsAt(b, at, j), ~kEvenBytes);
      ONNX_FUSE_UNROLLED(i, kHeight) add(at, i, weights, sums[i][j]);
    }
  }
  DeliverPatch(sums, patch, patch.columns, patch.row, patch.column);
}

template <int kVectors>
constexpr decltype(&MultiplyPatch<1, 1>) kPatchOfHeight[kRows] = {
    MultiplyPatch<1, kVectors>, MultiplyPatch<2, kVectors>, MultiplyPatch<3, kVectors>,
    MultiplyPatch<4, kVectors>};

void MultiplyRows(const TileProduct& product, int64_t first_row, int64_t rows, Prefetcher& prefetcher,
                  int64_t lines) {
  const int64_t steps = product.depth.steps();
  Scratch scratch(product.scratch);
  const Memory memory(scratch, rows, steps);
  SplitRows(product, {product.a + first_row, static_cast<size_t>(rows)}, memory);
  const int64_t patches = DivideUp(rows, kRows);
  // Many patches share the fetching of the next panel. Few would each have to ask for too much at once.
  const bool has_few_patches = patches < 8;
  Panel panel{product.b.start, has_few_patches ? BytesAhead(product) : 0, memory.route, memory.route};
  const auto other_lines =
      static_cast<int>(DivideUp(lines, patches * DivideUp(product.columns, kPanelWidth)));
  const int weight_lines = has_few_patches ? 0 : static_cast<int>(DivideUp(steps, patches));
  Patch patch{.to = &product.to, .accumulates = product.accumulates, .finishes = product.finishes};
  for (int64_t column = 0; column < product.columns; column += kPanelWidth) {
    Survey(memory, steps, panel);
    Prefetcher upcoming;
    upcoming.Add(panel.weights + product.b.panel_stride, {steps * product.b.step_stride, 1, 0});
    const int64_t width = std::min(kPanelWidth, product.columns - column);
    const auto* functions = width <= kLanes ? kPatchOfHeight<1> : kPatchOfHeight<kPanelVectors>;
    patch.column = product.first_column + column;
    patch.columns = width;
    for (int64_t row = 0; row < rows; row += kRows) {
      upcoming.Fetch(weight_lines);
      prefetcher.Fetch(other_lines);
      patch.row = first_row + row;
      functions[std::min<int64_t>(kRows, rows - row) - 1](panel, memory.rests + row * memory.stride,
                                                          memory.stride, patch);
    }
    panel.weights += product.b.panel_stride;
  }
}

// The runs must cover the weights' steps in order, as those of every integer product do.
void Multiply(const TileProduct& product, Prefetcher& prefetcher, int64_t lines) {
  if (product.rows < kFewestSurveyedRows) return MultiplyInNibbles(product);
  const int64_t rows = EvenTile(product.rows, kMostSurveyedRows, kRows);
  for (int64_t row = 0; row < product.rows; row += rows)
    MultiplyRows(product, row, std::min(rows, product.rows - row), prefetcher, lines * rows / product.rows);
}

int64_t ScratchBytes(int64_t rows, int64_t steps) {
  return std::max(BytesOf<Memory>(rows, steps), 2 * kFewestSurveyedRows * RowStride(steps));
}

// Tiles are told to be four panels wide, which pays for splitting their rows.
constexpr Patches kInt8Bytes = {kLanes, kRows, 4 * kPanelVectors, nullptr, nullptr, Multiply, ScratchBytes};
#else
constexpr Patches kInt8Bytes = {};
#endif

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const Patches* Int8BytesPatches(const Machine& machine) { return ONNX_FUSE_FOR_MACHINE(machine, kInt8Bytes); }

}  // namespace onnx_fuse::engine
#endif
