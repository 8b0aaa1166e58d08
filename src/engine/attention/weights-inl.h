// The steps from scores to weights, whichever way the lanes run.

#if defined(ONNX_FUSE_SRC_ENGINE_ATTENTION_WEIGHTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ONNX_FUSE_SRC_ENGINE_ATTENTION_WEIGHTS_INL_H_
#undef ONNX_FUSE_SRC_ENGINE_ATTENTION_WEIGHTS_INL_H_
#else
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_WEIGHTS_INL_H_
#endif

#include "src/engine/attention/form.h"
#include "src/engine/vector/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace onnx_fuse::engine::HWY_NAMESPACE {

// The largest score before any is seen. Were it -∞, a score of -∞ would give NaN.
inline constexpr float kNoScore = std::numeric_limits<float>::lowest();
// A score this far below the largest weighs 2⁻¹⁰⁰, and counts as 0. So no product is ever subnormal unless a
// value is tiny, which on some processors takes a hundred times as long.
inline constexpr float kNegligible = -69.3f;

HWY_INLINE V Weight(V score, V largest) {
  const V below = score - largest;
  const V power = math::Exp2Plus(AtLeast(below, Splat(kNegligible)) * Splat(math::kLog2E), 0);
  return hn::IfThenZeroElse(below < Splat(kNegligible), power);
}

HWY_INLINE V Masked(MaskStep step, V score, V mask) {
  if (step.kind == MaskStep::Kind::kAdd) return score + mask;
  const M is_false = mask == Splat(0);
  return step.kind == MaskStep::Kind::kFillWhere ? hn::IfThenElse(is_false, score, Splat(step.fill))
                                                 : hn::IfThenElse(is_false, Splat(step.fill), score);
}

// Divides weighted sums by their weights' total.
class Normalizer {
 public:
  HWY_INLINE Normalizer(V total, AttentionForm::Blind blind)
      : inverse_(Splat(1) / total),
        is_zero_(blind == AttentionForm::Blind::kNaN    ? hn::MaskFalse(D())
                 : blind == AttentionForm::Blind::kZero ? total == Splat(0)
                                                        : hn::Not(total > Splat(0))) {}

  HWY_INLINE V operator()(V sum) const { return hn::IfThenZeroElse(is_zero_, sum * inverse_); }

 private:
  V inverse_;
  M is_zero_;
};

}  // namespace onnx_fuse::engine::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
