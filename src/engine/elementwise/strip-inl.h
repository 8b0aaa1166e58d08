// The interpreter's calling convention.

#if defined(ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_STRIP_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_STRIP_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_STRIP_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_ELEMENTWISE_STRIP_INL_H_
#endif

#include "src/engine/elementwise/step.h"
#include "src/engine/vector/targets.h"
#include "src/engine/vector/vector-inl.h"

#define ONNX_FUSE_EACH_VECTOR(j) ONNX_FUSE_UNROLLED(j, kStripVectors)

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

using Strip = V[kStripVectors];
inline constexpr int kVectorBytes = kLanes * sizeof(float);

// The part of a ragged strip, or of a band, that lies within the tensor.
struct Edge {
  StripEnds ends;  // First, for native.cc.
  int rows;
  int lanes[kStripVectors];
  M masks[kStripVectors];

  HWY_INLINE void Set(int j, int count) {
    lanes[j] = count;
    masks[j] = hn::FirstN(D(), count);
  }

  HWY_INLINE V Load(int j, const float* run) const {
    return kHasMaskedLoads ? hn::MaskedLoad(masks[j], D(), run) : hn::LoadN(D(), run, lanes[j]);
  }

  HWY_INLINE void Store(int j, V v, float* run) const {
    HWY_TARGET == HWY_AVX3 ? hn::BlendedStore(v, masks[j], D(), run) : StoreFirst(v, run, lanes[j]);
  }
};

// The step being run, and the strip it is run on.
struct Site {
  const Step* step;
  char* const* bases;
  const Edge* edge;
  int64_t row;
  int64_t column;

  HWY_INLINE char* Address(const Place& place) const {
    return bases[place.base] + (place.offset + row * place.row_stride + column * place.column_stride);
  }
};

// The x86-64 and AArch64 calling conventions both pass eight vectors in registers.
using Raw = decltype(V::raw);
using NativeHandler = void (*)(const Step*, char* const*, const Edge*, int64_t, int64_t, Raw, Raw, Raw, Raw,
                               Raw, Raw, Raw, Raw);

HWY_INLINE void Enter(const Site& site, const Strip& s) {
  reinterpret_cast<NativeHandler>(site.step->handler)(site.step, site.bases, site.edge, site.row, site.column,
                                                      s[0].raw, s[1].raw, s[2].raw, s[3].raw, s[4].raw,
                                                      s[5].raw, s[6].raw, s[7].raw);
}

// Runs one step. The optimizer turns the last call into a jump.
template <void (*kBody)(const Site&, Strip&)>
HWY_FLATTEN void Handle(const Step* step, char* const* bases, const Edge* edge, int64_t row, int64_t column,
                        Raw v0, Raw v1, Raw v2, Raw v3, Raw v4, Raw v5, Raw v6, Raw v7) {
  Strip strip = {V{v0}, V{v1}, V{v2}, V{v3}, V{v4}, V{v5}, V{v6}, V{v7}};
  kBody({step, bases, edge, row, column}, strip);
  Enter({step + 1, bases, edge, row, column}, strip);
}

// Not for loads and stores: out of order, they mislead the hardware's prefetcher.
template <void (*kBody)(const Site&, Strip&)>
ONNX_FUSE_INTERLEAVED HWY_FLATTEN void HandleInterleaved(const Step* step, char* const* bases,
                                                         const Edge* edge, int64_t row, int64_t column,
                                                         Raw v0, Raw v1, Raw v2, Raw v3, Raw v4, Raw v5,
                                                         Raw v6, Raw v7) {
  Handle<kBody>(step, bases, edge, row, column, v0, v1, v2, v3, v4, v5, v6, v7);
}

template <void (*kBody)(const Site&, Strip&), bool kInterleaved = false>
Handler HandlerOf() {
  if constexpr (kInterleaved)
    return reinterpret_cast<Handler>(&HandleInterleaved<kBody>);
  else
    return reinterpret_cast<Handler>(&Handle<kBody>);
}

HWY_INLINE float* Floats(char* bytes) { return reinterpret_cast<float*>(bytes); }

// The vectors of a float32 strip.
template <Layout kLayout, bool kRagged = false>
class Operand {
 public:
  HWY_INLINE Operand(const Site& site, const Place& place)
      : edge_(site.edge),
        start_(site.Address(place)),
        stride_(kLayout == Layout::kDense ? kVectorBytes : place.vector_stride) {}

  HWY_INLINE float* Address(int j) const { return Floats(start_ + j * stride_); }

  HWY_INLINE V operator[](int j) const {
    if constexpr (kLayout == Layout::kOneScalar) return Splat(*Address(0));
    if constexpr (kLayout == Layout::kScalars)
      return Splat(*Address(kRagged && edge_->lanes[j] == 0 ? 0 : j));
    return kRagged ? edge_->Load(j, Address(j)) : hn::LoadU(D(), Address(j));
  }

 private:
  const Edge* edge_;
  char* start_;
  int64_t stride_;
};

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
