// Decides whether two models differ by more than rounding, by measuring how much the original's is.
#ifndef ONNX_FUSE_SRC_CHECK_REFEREE_H_
#define ONNX_FUSE_SRC_CHECK_REFEREE_H_

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "onnx_fuse/check.h"
#include "src/check/compare.h"
#include "src/check/execution.h"
#include "src/check/twins.h"

namespace onnx_fuse::check {

struct Verdict {
  struct Bounded {
    double error = 0;
    double limit = 0;

    bool exceeded() const { return error > limit; }
  };

  std::vector<Comparison> found;  // For each case.
  std::vector<size_t> wrong;      // The cases that fail.
  std::vector<size_t> unstable;   // Those in which rounding alone upsets the original. They say nothing.
  std::string fault;              // Of the first that is wrong.
  Bounded rms;                    // Where each comes nearest to its limit.
  Bounded peak;
  double rounding = 0;  // The RMS error of the original's twins, if they were needed.
  double atol = 0;      // The loosest bound on an element.
  double rtol = 0;
};

class Referee {
 public:
  enum class Rigor {
    kStrict,
    kAmongMany,  // For one of many tensors.
    kLenient,    // Errors within the type's usual tolerance pass too.
    kHasty,      // One twin decides. For tracing a fault that is known to be there.
  };

  // `expected` is what `original` gives for `feeds`, and must outlive the referee.
  Referee(const Execution& original, const Execution& candidate, std::vector<inputs::Feed> feeds,
          const Runs& expected, const CheckOptions& options);

  // `witness` gives further runs of the original, whose errors the candidate may have too.
  Verdict Judge(const std::string& output, const Runs& actual, Rigor rigor,
                const std::function<const Runs&()>& witness = nullptr);

 private:
  class Hearing;
  using Noise = std::map<std::string, std::vector<Errors>>;  // By output, then by case.

  Noise Measure(Twin twin, const Runs& expected) const;
  const Noise& NoiseOf(const Recipe& recipe, int draw);
  const Noise& NoiseOfExact(const Recipe& recipe);
  const Runs& Widened(const Execution& execution, std::optional<Runs>& cache);

  Execution original_;
  Execution bodies_;  // The candidate, in standard operators.
  std::vector<inputs::Feed> feeds_;
  const Runs& expected_;
  const CheckOptions& options_;
  std::map<std::pair<Recipe, int>, Noise> noise_;
  std::map<Recipe, Noise> exact_noise_;
  std::optional<Runs> exact_original_;
  std::optional<Runs> exact_candidate_;
};

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_REFEREE_H_
