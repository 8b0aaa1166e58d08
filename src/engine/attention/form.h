#ifndef ONNX_FUSE_SRC_ENGINE_ATTENTION_FORM_H_
#define ONNX_FUSE_SRC_ENGINE_ATTENTION_FORM_H_

// What attention computes: softmax(floor(masks(cap(q × kᵀ × scale)))) × v.

#include <cstdint>
#include <limits>
#include <vector>

namespace onnx_fuse::engine {

inline constexpr int kMostMasks = 3;

// Changes the scores by a tensor that is broadcast to them.
struct MaskStep {
  enum class Kind : uint8_t { kAdd, kFillWhere, kFillUnless };

  Kind kind = Kind::kAdd;
  float fill = 0;
};

struct AttentionForm {
  // What a query gives if all its scores are -∞.
  enum class Blind : uint8_t { kNaN, kZero, kZeroAsForNaNScores };

  std::vector<MaskStep> masks;
  float floor = -std::numeric_limits<float>::infinity();
  int64_t window = 0;  // If not 0, a query sees only this many keys, its own the last.
  bool may_round = false;
  Blind blind = Blind::kNaN;
};

}  // namespace onnx_fuse::engine

#endif  // ONNX_FUSE_SRC_ENGINE_ATTENTION_FORM_H_
