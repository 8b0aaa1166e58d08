// The steps that compute: elementwise ops and reductions.

#if defined(ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_COMPUTE_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_COMPUTE_STEPS_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_COMPUTE_STEPS_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_COMPUTE_STEPS_INL_H_
#endif

#include "src/engine/elementwise/strip-inl.h"
#include "src/engine/loops/loop.h"
#include "src/engine/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

using program::Op;

template <auto kFunction, int kOperands, Layout kLayout = Layout::kVectors, bool kReversed = false,
          bool kRagged = false>
HWY_INLINE void Apply(const Site& site, Strip& strip) {
  if constexpr (kOperands == 1) {
    ONNX_FUSE_EACH_VECTOR(j) strip[j] = kFunction(strip[j]);
  } else if constexpr (kOperands == 2) {
    const Operand<kLayout, kRagged> other(site, site.step->first);
    ONNX_FUSE_EACH_VECTOR(j)
      strip[j] = kReversed ? kFunction(other[j], strip[j]) : kFunction(strip[j], other[j]);
  } else {
    const Operand<kLayout> first(site, site.step->first);
    const Operand<kLayout> second(site, site.step->second);
    ONNX_FUSE_EACH_VECTOR(j) strip[j] = kFunction(strip[j], first[j], second[j]);
  }
}

// Angles too large for the vector function go to libm, lane by lane, so that a lane's result never depends
// on its neighbours.
template <V (*kFunction)(V), float (*kExact)(float)>
HWY_NOINLINE void ApplyToLargeAngles(float* angles) {
  for (float* vector = angles; vector < angles + kStripVectors * kLanes; vector += kLanes) {
    HWY_ALIGN float results[kLanes];
    hn::Store(kFunction(hn::Load(D(), vector)), D(), results);
    for (int i = 0; i < kLanes; ++i) {
      vector[i] = std::abs(vector[i]) > math::kLargestAngle ? kExact(vector[i]) : results[i];
    }
  }
}

template <V (*kFunction)(V), float (*kExact)(float)>
HWY_INLINE void ApplyToAngles(const Site& site, Strip& strip) {
  V largest = Splat(0);
  ONNX_FUSE_EACH_VECTOR(j) largest = AtLeast(largest, hn::Abs(strip[j]));
  if (HWY_LIKELY(hn::AllFalse(D(), largest > Splat(math::kLargestAngle))))
    return Apply<kFunction, 1>(site, strip);
  HWY_ALIGN float angles[kStripVectors * kLanes];
  ONNX_FUSE_EACH_VECTOR(j) hn::Store(strip[j], D(), angles + j * kLanes);
  ApplyToLargeAngles<kFunction, kExact>(angles);
  ONNX_FUSE_EACH_VECTOR(j) strip[j] = hn::Load(D(), angles + j * kLanes);
}

template <auto kFunction, bool kReversed>
Handler ApplyHandlerInOrder(const StepKind& kind) {
  if (kind.ragged && kind.layout != Layout::kOneScalar) {
    return kind.layout == Layout::kScalars
               ? HandlerOf<Apply<kFunction, 2, Layout::kScalars, kReversed, true>>()
               : HandlerOf<Apply<kFunction, 2, Layout::kVectors, kReversed, true>>();
  }
  switch (kind.layout) {
    case Layout::kDense:
      return HandlerOf<Apply<kFunction, 2, Layout::kDense, kReversed>>();
    case Layout::kOneScalar:
      return HandlerOf<Apply<kFunction, 2, Layout::kOneScalar, kReversed>>();
    case Layout::kScalars:
      return HandlerOf<Apply<kFunction, 2, Layout::kScalars, kReversed>>();
    default:
      return HandlerOf<Apply<kFunction, 2, Layout::kVectors, kReversed>>();
  }
}

template <Op kOp, auto kFunction>
Handler ApplyHandlerFor(const StepKind& kind) {
  if constexpr (kOp == Op::kSub || kOp == Op::kDiv) {
    if (kind.action == Action::kApplyReversed) return ApplyHandlerInOrder<kFunction, true>(kind);
  }
  if constexpr (IsArithmetic(kOp)) {
    return ApplyHandlerInOrder<kFunction, false>(kind);
  } else if constexpr (kOp == Op::kSin || kOp == Op::kCos || kOp == Op::kTan) {
    return HandlerOf<ApplyToAngles<kFunction, (kOp == Op::kSin   ? sinf
                                               : kOp == Op::kCos ? cosf
                                                                 : tanf)>,
                     true>();
  } else {
    return HandlerOf<Apply<kFunction, program::Info(kOp).operands>, (program::Info(kOp).cost >= 10)>();
  }
}

inline Handler ApplyHandler(const StepKind& kind) {
  switch (*kind.op) {
#define ONNX_FUSE_CASE(id, ...) \
  case Op::k##id:               \
    return ApplyHandlerFor<Op::k##id, math::id>(kind);
    ONNX_FUSE_ELEMENTWISE_OPS(ONNX_FUSE_CASE)
#undef ONNX_FUSE_CASE
    default:
      return nullptr;
  }
}

template <Op kOp>
struct Reduction {
  HWY_INLINE static V Combine(V a, V b) {
    return kOp == Op::kSum ? a + b : kOp == Op::kReduceMax ? math::Max(a, b) : math::Min(a, b);
  }

  // The same, except that a NaN may be lost.
  HWY_INLINE static V Quick(V a, V b) {
    return kOp == Op::kSum ? a + b : kOp == Op::kReduceMax ? hn::Max(a, b) : hn::Min(a, b);
  }

  // Vector j, with the identity in the lanes that do not exist.
  template <bool kRagged>
  HWY_INLINE static V Present(const Site& site, const Strip& strip, int j) {
    return kRagged ? hn::IfThenElse(site.edge->masks[j], strip[j], Splat(Identity(kOp))) : strip[j];
  }

  // A tree, which is both quicker and more accurate than a chain.
  template <bool kRagged>
  HWY_INLINE static V CombineAll(const Site& site, const Strip& strip) {
    Strip s;
    ONNX_FUSE_EACH_VECTOR(j) s[j] = Present<kRagged>(site, strip, j);
    V all = Quick(Quick(Quick(s[0], s[1]), Quick(s[2], s[3])), Quick(Quick(s[4], s[5]), Quick(s[6], s[7])));
    if constexpr (kOp != Op::kSum) {
      const M nan = hn::Or(hn::Or(hn::IsEitherNaN(s[0], s[1]), hn::IsEitherNaN(s[2], s[3])),
                           hn::Or(hn::IsEitherNaN(s[4], s[5]), hn::IsEitherNaN(s[6], s[7])));
      all = hn::IfThenElse(nan, Splat(kNaN), all);
    }
    return all;
  }

  HWY_INLINE static void Accumulate(V v, float* total) {
    hn::StoreU(Combine(hn::LoadU(D(), total), v), D(), total);
  }

  // Of a tall strip, whose first vector is as wide as any.
  template <bool kRagged>
  HWY_INLINE static void All(const Site& site, Strip& strip) {
    float* const total = Floats(site.Address(site.step->first));
    const V all = CombineAll<kRagged>(site, strip);
    kRagged ? site.edge->Store(0, Combine(site.edge->Load(0, total), all), total) : Accumulate(all, total);
  }

  template <bool kRagged>
  HWY_INLINE static void Row(const Site& site, Strip& strip) {
    float* const total = Floats(site.Address(site.step->first)) + site.row % kStripVectors * kLanes;
    if constexpr (kRagged && kOp == Op::kSum) {
      // In the order of tall strips. Which of the two takes a row's end depends on its tile.
      V sum = hn::LoadU(D(), total);
      ONNX_FUSE_EACH_VECTOR(j) sum = sum + Present<true>(site, strip, j);
      hn::StoreU(sum, D(), total);
    } else {
      Accumulate(CombineAll<kRagged>(site, strip), total);
    }
  }

  // Into whole vectors: the rows' partial results, or a strip with no missing lanes.
  template <bool kRagged>
  HWY_INLINE static void Each(const Site& site, Strip& strip) {
    const Operand<Layout::kVectors> totals(site, site.step->first);
    ONNX_FUSE_EACH_VECTOR(j)
      hn::StoreU(Combine(totals[j], Present<kRagged>(site, strip, j)), D(), totals.Address(j));
  }

  HWY_INLINE static void EachAtEdge(const Site& site, Strip& strip) {
    const Operand<Layout::kVectors> totals(site, site.step->first);
    ONNX_FUSE_EACH_VECTOR(j) {
      float* total = totals.Address(j);
      site.edge->Store(j, Combine(site.edge->Load(j, total), strip[j]), total);
    }
  }

  HWY_INLINE static void BeginRows(const Site& site, Strip& /*strip*/) {
    const Operand<Layout::kDense> partial(site, site.step->first);
    ONNX_FUSE_EACH_VECTOR(j) hn::Store(Splat(Identity(kOp)), D(), partial.Address(j));
  }

  // Folds all eight rows at once: each level halves the lanes that a row takes, and so the vectors.
  HWY_INLINE static void EndRows(const Site& site, Strip& strip) {
    const Operand<Layout::kDense> partial(site, site.step->first);
    ONNX_FUSE_EACH_VECTOR(j) strip[j] = partial[j];
#pragma GCC unroll 4
    for (int width = 2; width <= kLanes; width *= 2) {
#pragma GCC unroll 4
      for (int j = 0; j < std::max(kStripVectors / width, 1); ++j) {
        const V high = strip[2 * j + 1];
        strip[j] = Combine(hn::ConcatEven(D(), high, strip[2 * j]), hn::ConcatOdd(D(), high, strip[2 * j]));
      }
    }
    const Operand<Layout::kScalars> totals(site, site.step->second);
    const int rows = site.edge->rows;
    if (kLanes >= kStripVectors && site.step->second.vector_stride == sizeof(float)) {
      return StoreFirst(Combine(LoadFirst(D(), totals.Address(0), rows), strip[0]), totals.Address(0), rows);
    }
    HWY_ALIGN float folded[2 * kLanes];
    hn::Store(strip[0], D(), folded);
    hn::Store(strip[1], D(), folded + kLanes);
    for (int j = 0; j < rows; ++j) *totals.Address(j) = hn::GetLane(Combine(totals[j], Splat(folded[j])));
  }

  static Handler HandlerFor(const StepKind& kind) {
    switch (kind.action) {
      case Action::kBeginRows:
        return HandlerOf<BeginRows>();
      case Action::kEndRows:
        return HandlerOf<EndRows>();
      case Action::kReduceAll:
        return kind.ragged ? HandlerOf<All<true>>() : HandlerOf<All<false>>();
      case Action::kReduceRow:
        return kind.ragged ? HandlerOf<Row<true>>() : HandlerOf<Row<false>>();
      default:
        if (!kind.ragged) return HandlerOf<Each<false>>();
        return kind.layout == Layout::kDense ? HandlerOf<Each<true>>() : HandlerOf<EachAtEdge>();
    }
  }
};

inline Handler ReduceHandler(const StepKind& kind) {
  if (kind.op == Op::kSum) return Reduction<Op::kSum>::HandlerFor(kind);
  if (kind.op == Op::kReduceMax) return Reduction<Op::kReduceMax>::HandlerFor(kind);
  return Reduction<Op::kReduceMin>::HandlerFor(kind);
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
