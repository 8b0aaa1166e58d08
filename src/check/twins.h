// Changed copies of a model that compute the same function, and differ only in how they round.
#ifndef ONNX_FUSE_SRC_CHECK_TWINS_H_
#define ONNX_FUSE_SRC_CHECK_TWINS_H_

#include <compare>

#include "src/check/execution.h"
#include "src/check/traits.h"

namespace onnx_fuse::check {

// Computes in float64 wherever ONNX Runtime can.
Edit Widen();

// How to make a twin of the original round as often and as coarsely as either model does.
struct Recipe {
  enum class Sites { kNone, kWeights, kProducts, kEverywhere };

  // Weights and inputs move by a last place of this type, which makes every later rounding fall anew.
  Grade nudge = Grade::kExact;
  bool stepwise = false;  // Later draws move further, since a step that they do not reach says nothing.
  // Where float32 values are rounded to a narrower type.
  Sites sites = Sites::kNone;
  Grade narrow = Grade::kExact;

  static Recipe For(const Traits& original, const Traits& candidate);
  auto operator<=>(const Recipe&) const = default;
};

// Each draw rounds differently. The first rounds weights as a converter would.
class Twin {
 public:
  // Weights that `candidate` holds unchanged are not rounded.
  Twin(const Execution& original, const Subject& candidate, const Recipe& recipe, int draw);

  absl::StatusOr<Outputs> Run(inputs::Feed feed);

 private:
  double nudge_;
  int draw_;
  Execution execution_;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_TWINS_H_
