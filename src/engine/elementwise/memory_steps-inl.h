// The steps that load and store strips, converting between stored types and float32.

#if defined(ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_MEMORY_STEPS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_MEMORY_STEPS_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_MEMORY_STEPS_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_MEMORY_STEPS_INL_H_
#endif

#include <type_traits>

#include "src/engine/elementwise/strip-inl.h"
#include "src/engine/machine/prefetcher.h"
#include "src/engine/vector/quads-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

// A bool's byte: anything but 0 is true.
struct Bool {};

// Conversions between a vector of stored elements and a vector of floats.
template <typename T>
struct Stored {
  using Element = std::conditional_t<std::is_same_v<T, Bool>, uint8_t, T>;
  // No vector holds as many int64 as floats, so each is rounded as it is read.
  static constexpr bool kScalarOnly = std::is_same_v<T, int64_t>;
  using Lane = std::conditional_t<kScalarOnly, float, Element>;
  using Tag = hn::Rebind<Lane, D>;

  HWY_INLINE static Element* At(char* bytes) { return reinterpret_cast<Element*>(bytes); }

  HWY_INLINE static V Widen(hn::Vec<Tag> v) {
    if constexpr (std::is_same_v<Lane, float>) {
      return v;
    } else if constexpr (std::is_same_v<T, Bool>) {
      return Truth(hn::RebindMask(D(), hn::PromoteTo(DI(), v) != hn::Zero(DI())));
    } else if constexpr (std::is_same_v<T, int32_t>) {
      return hn::ConvertTo(D(), v);
    } else if constexpr (std::is_integral_v<T>) {
      return hn::ConvertTo(D(), hn::PromoteTo(DI(), v));
    } else if constexpr (std::is_same_v<T, hwy::float16_t>) {
      return FromFloat16(v);
    } else {
      return hn::PromoteTo(D(), v);
    }
  }

  HWY_INLINE static hn::Vec<Tag> Narrow(V v) {
    if constexpr (std::is_same_v<T, float>) {
      return v;
    } else if constexpr (std::is_same_v<T, Bool>) {
      return hn::DemoteTo(Tag(), hn::IfThenZeroElse(hn::RebindMask(DI(), v == Splat(0)), hn::Set(DI(), 1)));
    } else if constexpr (std::is_integral_v<T>) {
      return hn::DemoteTo(Tag(), hn::NearestInt(v));
    } else {
      return hn::DemoteTo(Tag(), v);
    }
  }
};

template <Layout kLayout, bool kRagged = false>
HWY_INLINE void LoadFloats(const Site& site, Strip& strip) {
  const Operand<kLayout, kRagged> source(site, site.step->first);
  ONNX_FUSE_EACH_VECTOR(j) strip[j] = source[j];
}

template <typename T, bool kRagged>
HWY_INLINE void LoadRuns(const Site& site, Strip& strip) {
  using S = Stored<T>;
  const typename S::Tag tag;
  const Operand<Layout::kVectors> source(site, site.step->first);
  ONNX_FUSE_EACH_VECTOR(j) {
    const auto* run = reinterpret_cast<const S::Lane*>(source.Address(j));
    strip[j] = S::Widen(kRagged ? hn::LoadN(tag, run, site.edge->lanes[j]) : hn::LoadU(tag, run));
  }
}

template <typename T, bool kRagged>
HWY_INLINE void LoadScalars(const Site& site, Strip& strip) {
  using S = Stored<T>;
  const Operand<Layout::kVectors> source(site, site.step->first);
  ONNX_FUSE_EACH_VECTOR(j) {
    const auto* element =
        reinterpret_cast<const S::Element*>(source.Address(kRagged && site.edge->lanes[j] == 0 ? 0 : j));
    strip[j] = S::Widen(hn::Set(typename S::Tag(), static_cast<S::Lane>(*element)));
  }
}

// Any strides, an element at a time.
template <typename T, bool kRagged>
HWY_INLINE void LoadElements(const Site& site, Strip& strip) {
  using S = Stored<T>;
  const Place place = site.step->first;
  char* const start = site.Address(place);
  HWY_ALIGN typename S::Lane elements[kStripVectors][kLanes];
  if constexpr (kRagged) hwy::ZeroBytes<sizeof(elements)>(elements);
  for (int j = 0; j < kStripVectors; ++j) {
    char* const first = start + j * place.vector_stride;
#pragma GCC unroll 4
    for (int i = 0; i < (kRagged ? site.edge->lanes[j] : kLanes); ++i) {
      elements[j][i] = static_cast<S::Lane>(*S::At(first + i * place.column_stride));
    }
  }
  ONNX_FUSE_EACH_VECTOR(j) strip[j] = S::Widen(hn::LoadU(typename S::Tag(), elements[j]));
}

// Every kStride-th element, picked out of whole vectors. The last vector is loaded early, so that it ends on
// the last element wanted and never runs past the tensor.
template <typename T, int kStride>
HWY_INLINE void LoadInterleaved(const Site& site, Strip& strip) {
  using S = Stored<T>;
  const Operand<Layout::kVectors> source(site, site.step->first);
  const auto positions = hn::Iota(DI(), 0) * hn::Set(DI(), kStride);
#pragma GCC unroll 4
  for (int part = 0; part < kStride; ++part) {
    const int start = std::min(part * kLanes, (kLanes - 1) * (kStride - 1));
    const auto within = positions - hn::Set(DI(), start);
    const M wanted = hn::RebindMask(D(), within >= hn::Zero(DI()));
    const auto lanes = hn::IndicesFromVec(D(), hn::And(within, hn::Set(DI(), kLanes - 1)));
    ONNX_FUSE_EACH_VECTOR(j) {
      const auto* run = reinterpret_cast<const S::Lane*>(source.Address(j)) + start;
      const V picked = hn::TableLookupLanes(S::Widen(hn::LoadU(typename S::Tag(), run)), lanes);
      strip[j] = part == 0 ? picked : hn::IfThenElse(wanted, picked, strip[j]);
    }
  }
}

// Only a tall strip is transposed. At an edge, its last column stands in for those that are missing.
template <bool kRagged>
HWY_INLINE void LoadTransposed(const Site& site, Strip& strip) {
  const int64_t stride = site.step->first.column_stride;
  char* const start = site.Address(site.step->first);
#pragma GCC unroll 2
  for (int j = 0; j < kStripVectors; j += 4) {
    if (kRagged && j >= site.edge->rows) break;
    const auto load = [&](int column) HWY_ATTR {
      if (!kRagged) return hn::LoadU(DQuad(), Floats(start + column * stride) + j);
      return LoadFirst(DQuad(), Floats(start + std::min(column, site.edge->lanes[0] - 1) * stride) + j,
                       site.edge->rows - j);
    };
    V columns[4];
    ONNX_FUSE_UNROLLED(k, 4) columns[k] = JoinQuads([&](int quad) HWY_ATTR { return load(4 * quad + k); });
    TransposeQuads(columns);
    ONNX_FUSE_UNROLLED(k, 4) strip[j + k] = columns[k];
  }
}

template <Layout kLayout>
HWY_INLINE void StoreFloats(const Site& site, Strip& strip) {
  const Operand<kLayout> target(site, site.step->first);
  ONNX_FUSE_EACH_VECTOR(j) hn::StoreU(strip[j], D(), target.Address(j));
}

template <class Tag>
HWY_INLINE void StreamQuads(Tag tag, hn::Vec<Tag> v, float* target) {
  if constexpr (HWY_MAX_LANES_D(Tag) == 4) {
    hn::Stream(v, tag, target);
  } else {
    const hn::Half<Tag> half;
    StreamQuads(half, hn::LowerHalf(half, v), target);
    StreamQuads(half, hn::UpperHalf(half, v), target + HWY_MAX_LANES_D(Tag) / 2);
  }
}

// Streaming needs aligned addresses. malloc, and so NumPy, aligns only to 16 bytes, which will do if the
// strip is one run.
template <Layout kLayout>
HWY_INLINE void StreamFloats(const Site& site, Strip& strip) {
  const Operand<kLayout> target(site, site.step->first);
  const auto address = reinterpret_cast<uintptr_t>(target.Address(0));
  if (address % kVectorBytes == 0 && (kLayout == Layout::kDense || kVectorBytes == kCacheLine)) {
    ONNX_FUSE_EACH_VECTOR(j) hn::Stream(strip[j], D(), target.Address(j));
  } else if (kLayout == Layout::kDense && address % 16 == 0) {
    ONNX_FUSE_EACH_VECTOR(j) StreamQuads(D(), strip[j], target.Address(j));
  } else {
    StoreFloats<kLayout>(site, strip);
  }
}

template <typename T, bool kRagged>
HWY_INLINE void StoreRuns(const Site& site, Strip& strip) {
  using S = Stored<T>;
  const Operand<Layout::kVectors> target(site, site.step->first);
  ONNX_FUSE_EACH_VECTOR(j) {
    auto* run = reinterpret_cast<S::Lane*>(target.Address(j));
    if constexpr (kRagged && std::is_same_v<T, float>) {
      site.edge->Store(j, strip[j], run);
    } else if constexpr (kRagged) {
      hn::StoreN(S::Narrow(strip[j]), typename S::Tag(), run, site.edge->lanes[j]);
    } else {
      hn::StoreU(S::Narrow(strip[j]), typename S::Tag(), run);
    }
  }
}

// Four vectors make one of bytes.
template <typename T>
HWY_INLINE void StoreDenseBytes(const Site& site, Strip& strip) {
  const hn::Repartition<int16_t, D> halves;
  const hn::Repartition<T, D> bytes;
  const auto pair = [&](int j) HWY_ATTR {
    return hn::OrderedDemote2To(halves, hn::NearestInt(strip[j]), hn::NearestInt(strip[j + 1]));
  };
  auto* const run = reinterpret_cast<T*>(site.Address(site.step->first));
  ONNX_FUSE_UNROLLED(i, kStripVectors / 4)
    hn::StoreU(hn::OrderedDemote2To(bytes, pair(4 * i), pair(4 * i + 2)), bytes, run + i * kVectorBytes);
}

template <typename T, bool kRagged>
HWY_INLINE void StoreElements(const Site& site, Strip& strip) {
  using S = Stored<T>;
  const Place place = site.step->first;
  char* const start = site.Address(place);
  HWY_ALIGN typename S::Lane elements[kStripVectors][kLanes];
  ONNX_FUSE_EACH_VECTOR(j) hn::StoreU(S::Narrow(strip[j]), typename S::Tag(), elements[j]);
  for (int j = 0; j < kStripVectors; ++j) {
    char* const first = start + j * place.vector_stride;
#pragma GCC unroll 4
    for (int i = 0; i < (kRagged ? site.edge->lanes[j] : kLanes); ++i) {
      *S::At(first + i * place.column_stride) = elements[j][i];
    }
  }
}

template <typename T>
Handler LoadHandlerFor(const StepKind& kind, int64_t lane_stride) {
  constexpr bool kFloat = std::is_same_v<T, float>;
  if (kind.layout == Layout::kOneScalar || kind.layout == Layout::kScalars) {
    if (kFloat && kind.layout == Layout::kOneScalar) return HandlerOf<LoadFloats<Layout::kOneScalar>>();
    return kind.ragged ? HandlerOf<LoadScalars<T, true>>() : HandlerOf<LoadScalars<T, false>>();
  }
  if constexpr (!Stored<T>::kScalarOnly) {
    if (kind.layout == Layout::kDense || kind.layout == Layout::kVectors) {
      if (kind.ragged)
        return kFloat ? HandlerOf<LoadFloats<Layout::kVectors, true>>() : HandlerOf<LoadRuns<T, true>>();
      if (kFloat && kind.layout == Layout::kDense) return HandlerOf<LoadFloats<Layout::kDense>>();
      return HandlerOf<LoadRuns<T, false>>();
    }
  }
  if (kind.ragged)
    return kFloat && kind.layout == Layout::kTransposed ? HandlerOf<LoadTransposed<true>>()
                                                        : HandlerOf<LoadElements<T, true>>();
  if constexpr (kFloat || std::is_same_v<T, uint8_t>) {
    if (lane_stride == 2 * sizeof(T)) return HandlerOf<LoadInterleaved<T, 2>>();
    if (lane_stride == 3 * sizeof(T)) return HandlerOf<LoadInterleaved<T, 3>>();
    if (lane_stride == 4 * sizeof(T)) return HandlerOf<LoadInterleaved<T, 4>>();
  }
  if (kFloat && kind.layout == Layout::kTransposed) return HandlerOf<LoadTransposed<false>>();
  return HandlerOf<LoadElements<T, false>>();
}

template <typename T>
Handler StoreHandlerFor(const StepKind& kind) {
  if (kind.layout != Layout::kDense && kind.layout != Layout::kVectors) {
    return kind.ragged ? HandlerOf<StoreElements<T, true>>() : HandlerOf<StoreElements<T, false>>();
  }
  if (kind.ragged) return HandlerOf<StoreRuns<T, true>>();
  if constexpr (std::is_integral_v<T>) {
    if (kind.layout == Layout::kDense) return HandlerOf<StoreDenseBytes<T>>();
  }
  const bool dense = std::is_same_v<T, float> && kind.layout == Layout::kDense;
  if (kind.action == Action::kStream)
    return dense ? HandlerOf<StreamFloats<Layout::kDense>>() : HandlerOf<StreamFloats<Layout::kVectors>>();
  return dense ? HandlerOf<StoreFloats<Layout::kDense>>() : HandlerOf<StoreRuns<T, false>>();
}

inline Handler LoadHandler(const StepKind& kind, int64_t lane_stride) {
  switch (kind.type) {
    case program::Type::kF32:
      return LoadHandlerFor<float>(kind, lane_stride);
    case program::Type::kF16:
      return LoadHandlerFor<hwy::float16_t>(kind, lane_stride);
    case program::Type::kBF16:
      return LoadHandlerFor<hwy::bfloat16_t>(kind, lane_stride);
    case program::Type::kBool:
      return LoadHandlerFor<Bool>(kind, lane_stride);
    case program::Type::kU8:
      return LoadHandlerFor<uint8_t>(kind, lane_stride);
    case program::Type::kI8:
      return LoadHandlerFor<int8_t>(kind, lane_stride);
    case program::Type::kI32:
      return LoadHandlerFor<int32_t>(kind, lane_stride);
    default:
      return LoadHandlerFor<int64_t>(kind, lane_stride);
  }
}

inline Handler StoreHandler(const StepKind& kind) {
  switch (kind.type) {
    case program::Type::kF16:
      return StoreHandlerFor<hwy::float16_t>(kind);
    case program::Type::kBF16:
      return StoreHandlerFor<hwy::bfloat16_t>(kind);
    case program::Type::kBool:
      return StoreHandlerFor<Bool>(kind);
    case program::Type::kU8:
      return StoreHandlerFor<uint8_t>(kind);
    case program::Type::kI8:
      return StoreHandlerFor<int8_t>(kind);
    default:
      return StoreHandlerFor<float>(kind);
  }
}

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
