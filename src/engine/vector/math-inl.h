// One vector function for each row of src/program/elementwise.h. docs/numerics.md has their error bounds.
// The polynomials are minimax fits, rounded to float32 one coefficient at a time.

#if defined(ONNX_FUSE_SRC_ENGINE_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_VECTOR_MATH_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_VECTOR_MATH_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_VECTOR_MATH_INL_H_
#endif

#include <cmath>
#include <numbers>

#include "hwy/contrib/math/math-inl.h"
#include "src/engine/vector/targets.h"
#include "src/engine/vector/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE::math {

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

HWY_INLINE V Copy(V x) { return x; }
HWY_INLINE V Add(V a, V b) { return a + b; }
HWY_INLINE V Sub(V a, V b) { return a - b; }
HWY_INLINE V Mul(V a, V b) { return a * b; }
HWY_INLINE V Div(V a, V b) { return a / b; }
HWY_INLINE V Min(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, AtMost(a, b)); }
HWY_INLINE V Max(V a, V b) { return hn::IfThenElse(hn::IsNaN(b), b, AtLeast(a, b)); }
HWY_INLINE V Clip(V x, V low, V high) { return AtMost(AtLeast(x, low), high); }
HWY_INLINE V Neg(V x) { return hn::Neg(x); }
HWY_INLINE V Abs(V x) { return hn::Abs(x); }
HWY_INLINE V Sign(V x) { return hn::IfThenElse(hn::IsNaN(x), x, Truth(x > Splat(0)) - Truth(x < Splat(0))); }
HWY_INLINE V Floor(V x) { return hn::CopySign(hn::Floor(x), x); }
HWY_INLINE V Ceil(V x) { return hn::CopySign(hn::Ceil(x), x); }
HWY_INLINE V Round(V x) { return hn::CopySign(hn::Round(x), x); }
HWY_INLINE V Square(V x) { return x * x; }
HWY_INLINE V Sqrt(V x) { return hn::Sqrt(x); }
HWY_INLINE V Reciprocal(V x) { return Splat(1) / x; }

HWY_INLINE V Mod(V a, V b) {
  return EachLane([](float x, float y) { return std::fmod(x, y); }, a, b);
}

// x = n ln 2 + r. The first part of ln 2 has few bits, so its product with n is exact.
HWY_INLINE V RemainderOfLn2(V x, V n) {
  return hn::MulAdd(n, Splat(2.12194440e-4f), hn::NegMulAdd(n, Splat(0.693359375f), x));
}

HWY_INLINE V ExpOfRemainder(V x, V n) {
  return Polynomial(RemainderOfLn2(x, n), 1, 1, 0.49999994f, 0.166665211f, 0.0416682623f, 0.00836867001f,
                    0.0013820912f);
}

// eˣ 2^shift for x in [-150, 150].
HWY_INLINE V ScaledExp(V x, float shift) {
  const Whole n = Whole::Nearest(x, kLog2E);
  const V power = ExpOfRemainder(x, n.Value());
  return ScaleByPowerOfTwo(power, shift == 0 ? n : Whole{n.shifted + Splat(shift)});
}

HWY_INLINE V Exp(V x) { return ScaledExp(Within(x, -150, 150), 0); }

// With this added, a number's low bits are the exponent of 2ⁿ, with its bias. For n = -127 that gives 0.
inline constexpr float kBiasedShift = Whole::kShift + 127;
HWY_INLINE V PowerOfTwo(V biased) { return hn::BitCast(D(), hn::ShiftLeft<23>(hn::BitCast(DI(), biased))); }

// eˣ for x ≤ 0, in fewer steps. Below 2⁻¹²⁶ it may be 0.
HWY_INLINE V ExpOfNegative(V x) {
  x = AtLeast(x, Splat(-88));
  const V biased = hn::MulAdd(x, Splat(kLog2E), Splat(kBiasedShift));
  return ExpOfRemainder(x, biased - Splat(kBiasedShift)) * PowerOfTwo(biased);
}

// 2ˣ for x in [-½, ½].
HWY_INLINE V Exp2OfFraction(V x) {
  return Polynomial(x, 1, 0.693147004f, 0.240222469f, 0.0555071123f, 0.00967129413f, 0.00132694072f);
}

// 2ˣ for x in [-250, 250].
HWY_INLINE V Exp2(V x) {
  const Whole n = Whole::Nearest(x);
  return ScaleByPowerOfTwo(Exp2OfFraction(x - n.Value()), n);
}

// 2ˣ + addend for x in [-127, 128], in fewer steps. The ends of that range give 0 and infinity for 2ˣ.
HWY_INLINE V Exp2Plus(V x, float addend) {
  if (HWY_TARGET == HWY_AVX3) return addend == 0 ? Exp2(x) : Exp2(x) + Splat(addend);
  const V biased = x + Splat(kBiasedShift);
  const V scale = PowerOfTwo(biased);
  const V fraction = Exp2OfFraction(x - (biased - Splat(kBiasedShift)));
  return addend == 0 ? fraction * scale : hn::MulAdd(fraction, scale, Splat(addend));
}

// eˣ - 1 = 2ⁿ (eʳ - 1) + (2ⁿ - 1), which keeps its digits near 0. For x in [-80, 80].
HWY_INLINE V Expm1(V x) {
  const Whole n = Whole::Nearest(x, kLog2E);
  const V r = RemainderOfLn2(x, n.Value());
  const V tail = Polynomial(r, 0.49999997f, 0.166665465f, 0.0416674353f, 0.00836625881f, 0.00138706458f);
  const V scale = ScaleByPowerOfTwo(Splat(1), n);
  return hn::MulAdd(hn::MulAdd(r * r, tail, r), scale, scale - Splat(1));
}

// Highway's functions are defined for finite arguments in their domain. These add the edges.
HWY_INLINE V KeepIfNotFinite(V x, V result) { return hn::IfThenElse(hn::IsFinite(x), result, x); }
HWY_INLINE V NaNUnless(M valid, V result) { return hn::IfThenElse(valid, result, Splat(kNaN)); }

HWY_INLINE V Log(V x) {
  const V positive = KeepIfNotFinite(x, hn::Log(D(), x));
  return hn::IfThenElse(x == Splat(0), Splat(-kInfinity), NaNUnless(x > Splat(0), positive));
}

// |x|ʸ = 2^(y log₂ |x|) in double precision, where a few terms of two series give all of float32's digits.
template <class DD, class VD = hn::Vec<DD>>
HWY_INLINE VD PowInDouble(DD wide, VD x, VD y) {
  const hn::RebindToUnsigned<DD> bits;
  const auto splat = [&](double number) HWY_ATTR { return hn::Set(wide, number); };
  // x = 2ᵉ m with m around 1, and ln m = 2 artanh t.
  const auto biased = hn::ShiftRight<52>(hn::BitCast(bits, x * splat(std::numbers::sqrt2)));
  const VD e = hn::Or(hn::BitCast(wide, biased), splat(0x1p52)) - splat(0x1p52 + 1023);
  const VD power_of_two = hn::BitCast(wide, hn::ShiftLeft<52>(biased));
  const VD t = (x - power_of_two) / (x + power_of_two);
  VD series = splat(1.0 / 13);
  ONNX_FUSE_UNROLLED(i, 6) series = hn::MulAdd(series, t * t, splat(1.0 / (11 - 2 * i)));
  const VD exponent =
      hn::Clamp(y * hn::MulAdd(series, t * splat(2 * std::numbers::log2e), e), splat(-300), splat(300));
  const VD shifted = exponent + splat(0x1.8p52 + 1023);
  const VD r = (exponent - (shifted - splat(0x1.8p52 + 1023))) * splat(std::numbers::ln2);
  double factor = 1.0 / 40320;
  series = splat(factor);
  ONNX_FUSE_UNROLLED(i, 8) series = hn::MulAdd(series, r, splat(factor *= 8 - i));
  return series * hn::BitCast(wide, hn::ShiftLeft<52>(hn::BitCast(bits, shifted)));
}

HWY_NOINLINE inline void PowInPlace(float* xs, const float* ys) {
  const V x = hn::Load(D(), xs);
  const V y = hn::Load(D(), ys);
  if (!hn::AllTrue(D(), hn::And(hn::IsFinite(x), hn::IsFinite(y)))) {
    return EachLane([](float a, float b) { return std::pow(a, b); }, xs, ys);
  }
  const hn::Repartition<double, D> wide;
  const hn::Half<D> half;
  const V size = hn::Abs(x);
  const auto lower = PowInDouble(wide, hn::PromoteLowerTo(wide, size), hn::PromoteLowerTo(wide, y));
  const auto upper = PowInDouble(wide, hn::PromoteUpperTo(wide, size), hn::PromoteUpperTo(wide, y));
  V power = hn::Combine(D(), hn::DemoteTo(half, upper), hn::DemoteTo(half, lower));
  const V of_zero = hn::IfThenElse(y < Splat(0), Splat(kInfinity), Truth(y == Splat(0)));
  power = hn::IfThenElse(x == Splat(0), of_zero, power);
  const M whole = hn::Floor(y) == y;
  const M odd = hn::And(whole, hn::Floor(y * Splat(0.5f)) * Splat(2) != y);
  hn::Store(NaNUnless(hn::Or(whole, x >= Splat(0)), hn::IfThenElse(odd, hn::CopySign(power, x), power)), D(),
            xs);
}

// Out of line: eight inlined copies would not fit the instruction cache.
HWY_INLINE V Pow(V x, V y) {
  HWY_ALIGN float xs[kLanes];
  HWY_ALIGN float ys[kLanes];
  hn::Store(x, D(), xs);
  hn::Store(y, D(), ys);
  PowInPlace(xs, ys);
  return hn::Load(D(), xs);
}

// Past this, reducing an angle in float32 loses digits.
inline constexpr float kLargestAngle = HWY_NATIVE_FMA ? 1e6f : 6000.0f;

// (-1)ᵏ sin(x - turns π), with π in pieces whose products with `turns` need no rounding.
HWY_INLINE V SinOfRemainder(V x, V turns, Whole k) {
#if HWY_NATIVE_FMA
  V r = hn::NegMulAdd(turns, Splat(3.14159274f), x);
  r = hn::NegMulAdd(turns, Splat(-8.74227766e-8f), r);
  r = hn::NegMulAdd(turns, Splat(-3.43024902e-15f), r);
#else
  const V r = x - turns * Splat(3.140625f) - turns * Splat(9.67502594e-4f) - turns * Splat(1.50990672e-7f) -
              turns * Splat(5.12668814e-12f);
#endif
  const V signed_r = hn::Xor(r, hn::BitCast(D(), hn::ShiftLeft<31>(hn::BitCast(DI(), k.shifted))));
  const V square = r * r;
  return signed_r * Polynomial(square, 1, -0.166666567f, 0.00833298545f, -0.000198033464f, 2.59153376e-06f);
}

HWY_INLINE V Sin(V x) {
  const Whole k = Whole::Nearest(x, std::numbers::inv_pi_v<float>);
  return SinOfRemainder(x, k.Value(), k);
}

// cos x = (-1)ᵏ sin(x - (k - ½) π)
HWY_INLINE V Cos(V x) {
  const Whole k = Whole::Nearest(hn::MulAdd(x, Splat(std::numbers::inv_pi_v<float>), Splat(0.5f)));
  return SinOfRemainder(x, k.Value() - Splat(0.5f), k);
}

HWY_INLINE V Tan(V x) { return Sin(x) / Cos(x); }

HWY_INLINE V Asin(V x) { return NaNUnless(hn::Abs(x) <= Splat(1), hn::Asin(D(), x)); }
HWY_INLINE V Acos(V x) { return NaNUnless(hn::Abs(x) <= Splat(1), hn::Acos(D(), x)); }
HWY_INLINE V Atan(V x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Atan(D(), x)); }
HWY_INLINE V Asinh(V x) { return KeepIfNotFinite(x, hn::Asinh(D(), x)); }
HWY_INLINE V Acosh(V x) { return NaNUnless(x >= Splat(1), KeepIfNotFinite(x, hn::Acosh(D(), x))); }

HWY_INLINE V Atanh(V x) {
  return hn::IfThenElse(hn::Abs(x) == Splat(1), x * Splat(kInfinity),
                        NaNUnless(hn::Abs(x) < Splat(1), hn::Atanh(D(), x)));
}

HWY_INLINE V HalfExp(V x) { return ScaledExp(AtMost(x, Splat(150)), -1); }

HWY_INLINE V Cosh(V x) {
  const V half = HalfExp(hn::Abs(x));
  return half + Splat(0.25f) / half;
}

// With t = eˣ - 1, 2 sinh x = t + t / (t + 1).
HWY_INLINE V Sinh(V x) {
  const V t = Expm1(AtMost(hn::Abs(x), Splat(16)));
  const V near_zero = (t + t / (t + Splat(1))) * Splat(0.5f);
  return hn::CopySign(hn::IfThenElse(hn::Abs(x) < Splat(16), near_zero, HalfExp(hn::Abs(x))), x);
}

// With t = e²ˣ - 1, tanh x = t / (t + 2).
HWY_INLINE V Tanh(V x) {
  const V size = AtMost(hn::Abs(x), Splat(10));
  const V t = Expm1(size + size);
  return hn::CopySignToAbs(t / (t + Splat(2)), x);
}

// Near 0 an odd polynomial; further out 1 - 2^P(|x|), with P fitted to log₂ erfc.
HWY_INLINE V Erf(V x) {
  const V size = AtMost(hn::Abs(x), Splat(4));
  const V near = Polynomial(x * x, 0.128379151f, -0.376124978f, 0.112818435f, -0.0267673451f, 0.00499402639f,
                            -0.000599441642f);
  const V far = Polynomial(size, -1.62809682f, -0.917166054f, -0.151835725f, 0.0330067426f, -0.0046329312f,
                           0.000308063143f);
  return hn::IfThenElse(size < Splat(0.92f), hn::MulAdd(near, x, x),
                        hn::CopySign(Splat(1) - Exp2Plus(far * size, 0), x));
}

// x Φ(x), where the normal distribution's tail Φ(-|x|) is 2^P(|x|). By |x| = 10.5 that is exactly 0.
HWY_INLINE V Gelu(V x) {
  const V exponent =
      Polynomial(hn::Min(hn::Abs(x), Splat(10.5f)), -1, -1.15110517f, -0.459208518f, -0.0524952449f,
                 0.00706211245f, -0.000135957991f, -0.000186578094f, 3.94601884e-05f, -2.84171074e-06f);
  const V tail = Exp2Plus(HWY_TARGET == HWY_AVX3 ? exponent : hn::Max(exponent, Splat(-127)), 0);
  return x * hn::MaskedSubOr(tail, x > Splat(0), Splat(1), tail);
}

// 1 + 2ˣ: the sigmoid's denominator.
HWY_INLINE V OnePlusExp2(V x) { return Exp2Plus(Within(x, -100, 128), 1); }

HWY_INLINE V Sigmoid(V x) { return Splat(1) / OnePlusExp2(x * Splat(-kLog2E)); }
HWY_INLINE V Swish(V x, V alpha) { return x / OnePlusExp2(x * (alpha * Splat(-kLog2E))); }

// ½ (1 + tanh u) is the sigmoid of 2u, and u = √(2/π) (x + 0.044715 x³).
HWY_INLINE V GeluTanh(V x) {
  constexpr double kFactor = -2 * std::numbers::log2e * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  return x / OnePlusExp2(x * Polynomial(x * x, kFactor, static_cast<float>(kFactor * 0.044715)));
}

HWY_INLINE V Relu(V x) { return AtLeast(x, Splat(0)); }
HWY_INLINE V PRelu(V x, V slope) { return hn::IfThenElse(x > Splat(0), x, x * slope); }
HWY_INLINE V LeakyRelu(V x, V alpha) { return hn::IfThenElse(x >= Splat(0), x, x * alpha); }
HWY_INLINE V ThresholdedRelu(V x, V alpha) { return hn::IfThenElseZero(x > alpha, x); }
HWY_INLINE V Elu(V x, V alpha) { return hn::IfThenElse(x >= Splat(0), x, alpha * Expm1(Within(x, -80, 0))); }
HWY_INLINE V Selu(V x, V alpha, V gamma) { return gamma * Elu(x, alpha); }
HWY_INLINE V Celu(V x, V alpha) {
  return hn::IfThenElse(x >= Splat(0), x, alpha * Expm1(Within(x / alpha, -80, 80)));
}
HWY_INLINE V HardSigmoid(V x, V alpha, V beta) { return Within(x * alpha + beta, 0, 1); }
HWY_INLINE V HardSwish(V x) { return x * HardSigmoid(x, Splat(1.0f / 6), Splat(0.5f)); }
HWY_INLINE V Softsign(V x) { return x / (Splat(1) + hn::Abs(x)); }
HWY_INLINE V Softplus(V x) { return Relu(x) + hn::Log1p(D(), Exp(hn::Neg(hn::Abs(x)))); }

HWY_INLINE V Shrink(V x, V lambda, V bias) {
  return hn::IfThenElse(x < hn::Neg(lambda), x + bias, hn::IfThenElseZero(x > lambda, x - bias));
}

// With t = eˣ (eˣ + 2), tanh(softplus x) = t / (t + 2).
HWY_INLINE V Mish(V x) {
  const V e = ScaledExp(Within(x, -150, 20), 0);
  const V t = e * (e + Splat(2));
  return x * (t / (t + Splat(2)));
}

HWY_INLINE V Equal(V a, V b) { return Truth(a == b); }
HWY_INLINE V Less(V a, V b) { return Truth(a < b); }
HWY_INLINE V LessOrEqual(V a, V b) { return Truth(a <= b); }
HWY_INLINE V Greater(V a, V b) { return Truth(a > b); }
HWY_INLINE V GreaterOrEqual(V a, V b) { return Truth(a >= b); }
HWY_INLINE V IsNaN(V x) { return Truth(hn::IsNaN(x)); }
HWY_INLINE V Not(V x) { return Truth(x == Splat(0)); }
HWY_INLINE V And(V a, V b) { return hn::And(a, b); }
HWY_INLINE V Or(V a, V b) { return hn::Or(a, b); }
HWY_INLINE V Xor(V a, V b) { return hn::Xor(a, b); }
HWY_INLINE V Where(V condition, V yes, V no) { return hn::IfThenElse(condition == Splat(0), no, yes); }
HWY_INLINE V ToBool(V x) { return hn::IfThenZeroElse(x == Splat(0), Splat(1)); }

HWY_INLINE V IsInf(V x, V negative, V positive) {
  return hn::IfThenElseZero(hn::IsInf(x), ToBool(hn::IfThenElse(x < Splat(0), negative, positive)));
}

HWY_INLINE V ToFloat16(V x) { return FromFloat16(hn::DemoteTo(DHalf(), x)); }
HWY_INLINE V ToBFloat16(V x) { return hn::PromoteTo(D(), hn::DemoteTo(hn::Rebind<hwy::bfloat16_t, D>(), x)); }

// As QuantizeLinear, after its division. A NaN becomes the lowest number.
HWY_INLINE V Quantize(V x, V zero, float low, float high) {
  const V shifted = hn::Round(x) + zero;
  return AtMost(
      HWY_ARCH_X86 ? hn::Max(shifted, Splat(low)) : hn::IfThenElse(shifted > Splat(low), shifted, Splat(low)),
      Splat(high));
}
HWY_INLINE V ToUint8(V x, V zero) { return Quantize(x, hn::Round(zero), 0, 255); }
HWY_INLINE V ToInt8(V x, V zero) { return Quantize(x, hn::Round(zero), -128, 127); }

}  // namespace onnx_fuse::engine::HWY_NAMESPACE::math
HWY_AFTER_NAMESPACE();

#endif
