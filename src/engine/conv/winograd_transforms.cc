#include "src/engine/conv/winograd_transforms.h"

#include "src/engine/conv/winograd_forms.h"
#include "src/engine/vector/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "src/engine/conv/winograd_transforms.cc"
#include "hwy/foreach_target.h"
// This must follow foreach_target.h.
#include "src/engine/product/destination-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {
namespace {

// Σ product[i] × d[first + 2 i], for a product of this degree, whose last coefficient is 1.
template <int kPoints>
HWY_INLINE V EveryOther(const V (&d)[kPoints], int first, const std::array<double, 4>& product, int degree) {
  V sum = d[first + 2 * degree];
  ONNX_FUSE_UNROLLED(i, degree)
    sum = hn::MulAdd(d[first + 2 * i], Splat(static_cast<float>(product[i])), sum);
  return sum;
}

// Point p gets the inputs times the coefficients of Π (x - q) over the other finite points q.
template <WinogradForm kForm>
HWY_INLINE void ToPoints(const V (&d)[kForm.Points()], V (&points)[kForm.Points()]) {
  static constexpr std::array<double, 4> kAll = kForm.EvenProduct(-1);
  static constexpr std::array<double, 4> kOthers[] = {kForm.EvenProduct(0), kForm.EvenProduct(1),
                                                      kForm.EvenProduct(2)};
  points[0] = EveryOther(d, 0, kAll, kForm.Pairs());
  ONNX_FUSE_UNROLLED(pair, kForm.Pairs()) {
    const V even = EveryOther(d, 2, kOthers[pair], kForm.Pairs() - 1);
    const V odd = EveryOther(d, 1, kOthers[pair], kForm.Pairs() - 1);
    const V p = Splat(static_cast<float>(kForm.pairs[pair]));
    points[2 * pair + 1] = hn::MulAdd(odd, p, even);
    points[2 * pair + 2] = hn::NegMulAdd(odd, p, even);
  }
  if constexpr (kForm.HasInfinity()) points[kForm.Points() - 1] = EveryOther(d, 1, kAll, kForm.Pairs());
}

// Output i is Σ pⁱ × the sum at p.
template <WinogradForm kForm>
HWY_INLINE void FromPoints(const V (&points)[kForm.Points()], V (&y)[kForm.outputs]) {
  ONNX_FUSE_UNROLLED(i, kForm.outputs) {
    const bool takes_infinity = kForm.HasInfinity() && i == kForm.outputs - 1;
    y[i] = i == 0 ? points[0] : points[kForm.Points() - 1];
    ONNX_FUSE_UNROLLED(pair, kForm.Pairs()) {
      const V both = i % 2 == 0 ? points[2 * pair + 1] + points[2 * pair + 2]
                                : points[2 * pair + 1] - points[2 * pair + 2];
      const V power = Splat(static_cast<float>(kForm.Power(2 * pair + 1, i)));
      y[i] = i == 0                         ? y[i] + both
             : pair == 0 && !takes_infinity ? both * power
                                            : hn::MulAdd(both, power, y[i]);
    }
  }
}

template <WinogradForm kY, WinogradForm kX>
HWY_FLATTEN void Input(const float* const* pixels, int64_t channels, float* points, int64_t point_stride) {
  ForEachRun(channels, [&](int64_t channel, auto lanes) HWY_ATTR {
    V halfway[kY.Points()][kX.Points()];
    ONNX_FUSE_UNROLLED(x, kX.Points()) {
      V column[kY.Points()];
      V transformed[kY.Points()];
      ONNX_FUSE_UNROLLED(y, kY.Points()) column[y] = lanes.Load(D(), pixels[y * kX.Points() + x] + channel);
      ToPoints<kY>(column, transformed);
      ONNX_FUSE_UNROLLED(y, kY.Points()) halfway[y][x] = transformed[y];
    }
    float* target = points + channel;
    ONNX_FUSE_UNROLLED(y, kY.Points()) {
      V transformed[kX.Points()];
      ToPoints<kX>(halfway[y], transformed);
      ONNX_FUSE_UNROLLED(x, kX.Points()) {
        hn::Store(transformed[x], D(), target);
        target += point_stride;
      }
    }
  });
}

template <WinogradForm kY, WinogradForm kX>
HWY_FLATTEN bool Output(const float* points, int64_t point_stride, int64_t columns,
                        const Destination& destination) {
  // A copy, which the stores cannot be taken to change.
  const Destination to = destination;
  M faulty = hn::MaskFalse(D());
  ForEachRun(columns, [&](int64_t column, auto lanes) HWY_ATTR {
    V halfway[kY.outputs][kX.Points()];
    ONNX_FUSE_UNROLLED(x, kX.Points()) {
      V sums[kY.Points()];
      V outputs[kY.outputs];
      ONNX_FUSE_UNROLLED(y, kY.Points())
        sums[y] = lanes.Load(D(), points + (y * kX.Points() + x) * point_stride + column);
      FromPoints<kY>(sums, outputs);
      ONNX_FUSE_UNROLLED(y, kY.outputs) halfway[y][x] = outputs[y];
    }
    V total = Splat(0);
    ONNX_FUSE_UNROLLED(y, kY.outputs) {
      V outputs[kX.outputs];
      V patch[kX.outputs][1];
      FromPoints<kX>(halfway[y], outputs);
      total = total + ((outputs[0] + outputs[1]) + (outputs[2] + outputs[3]));
      ONNX_FUSE_UNROLLED(x, kX.outputs) patch[x][0] = outputs[x];
      Finish(patch, to, y * kX.outputs, column, lanes);
      StorePatch(patch, to.rows + y * kX.outputs, column, lanes);
    }
    faulty = hn::Or(faulty, hn::IsNaN(total * Splat(0)));
  });
  return hn::AllFalse(D(), faulty);
}

template <WinogradForm kForm>
HWY_INLINE void WeightsToPoints(const V (&taps)[kForm.taps], V (&points)[kForm.Points()]) {
  static constexpr auto kFactors = [] {
    std::array<float, kForm.Points() * kForm.taps> factors{};
    for (size_t i = 0; i < factors.size(); ++i)
      factors[i] = static_cast<float>(kForm.WeightFactor(i / kForm.taps, i % kForm.taps));
    return factors;
  }();
  ONNX_FUSE_UNROLLED(point, kForm.Points()) {
    points[point] = Splat(0);
    ONNX_FUSE_UNROLLED(tap, kForm.taps) {
      const float factor = kFactors[point * kForm.taps + tap];
      if (factor != 0) points[point] = hn::MulAdd(taps[tap], Splat(factor), points[point]);
    }
  }
}

template <WinogradForm kY, WinogradForm kX>
HWY_FLATTEN void TransformWeights(const char* const* taps, program::Type type, float* points,
                                  int64_t point_stride) {
  for (int column = 0; column < program::kPanelWidth; column += kLanes) {
    V halfway[kY.Points()][kX.taps];
    for (int x = 0; x < kX.taps; ++x) {
      V weights[kY.taps];
      V transformed[kY.Points()];
      ONNX_FUSE_UNROLLED(y, kY.taps) {
        const char* tap = taps[y * kX.taps + x];
        weights[y] =
            tap == nullptr ? Splat(0)
            : type == Type::kF16
                ? FromFloat16(hn::LoadU(DHalf(), reinterpret_cast<const hwy::float16_t*>(tap) + column))
                : hn::LoadU(D(), reinterpret_cast<const float*>(tap) + column);
      }
      WeightsToPoints<kY>(weights, transformed);
      ONNX_FUSE_UNROLLED(y, kY.Points()) halfway[y][x] = transformed[y];
    }
    for (int y = 0; y < kY.Points(); ++y) {
      V transformed[kX.Points()];
      WeightsToPoints<kX>(halfway[y], transformed);
      ONNX_FUSE_UNROLLED(x, kX.Points())
        hn::Store(transformed[x], D(), points + (y * kX.Points() + x) * point_stride + column);
    }
  }
}

template <int kForm>
constexpr WinogradTransforms TransformsOf() {
  constexpr WinogradForm kY = kWinogradForms[kForm][0];
  constexpr WinogradForm kX = kWinogradForms[kForm][1];
  return {Input<kY, kX>, Output<kY, kX>, TransformWeights<kY, kX>};
}

constexpr std::array kTransforms = {TransformsOf<0>(), TransformsOf<1>(), TransformsOf<2>(),
                                    TransformsOf<3>()};
static_assert(kTransforms.size() == std::size(kWinogradForms));

}  // namespace
}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onnx_fuse::engine {

const WinogradTransforms& WinogradTransformsFor(int form, const Machine& machine) {
  return (*ONNX_FUSE_FOR_MACHINE(machine, kTransforms))[form];
}

}  // namespace onnx_fuse::engine
#endif
