// Builds variants of one model, and scores them against it.
#ifndef ONNX_FUSE_SRC_TUNE_WORKSHOP_H_
#define ONNX_FUSE_SRC_TUNE_WORKSHOP_H_

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "onnx_fuse/fuse.h"
#include "onnx_fuse/tune.h"
#include "src/check/gates.h"

namespace onnx_fuse::tune {

struct Choice {
  Precision precision;
  std::vector<std::string> keep_float;  // Beside those that the user has named.
};

// Cases, with what the original gives for them.
struct Cases {
  std::vector<inputs::Feed> feeds;
  check::Runs expected;
};

// A model in a temporary folder of its own.
struct Variant {
  check::ScratchFolder folder;
  check::Subject subject;
};

struct Grades {
  std::vector<CheckResult::Score> scores;
  // The greatest share of a gate's allowance that is used. Infinite if an output is broken.
  double strain = 0;
  // The noise in the gated outputs. Unlike some gates, it follows every small change.
  double loss = 0;
  bool passed = true;
};

class Workshop {
 public:
  Workshop(const check::Subject& original, const runner::Runtime& runtime, const TuneOptions& options);

  // Sets the outputs to score. Fails if one has no gate, since no lower precision could then pass.
  absl::Status Prepare(const Cases& cases);

  Options OptionsFor(const Choice& choice) const;
  absl::StatusOr<std::unique_ptr<Variant>> Build(const Choice& choice) const;
  absl::StatusOr<Grades> Grade(const Variant& variant, const Cases& cases) const;

 private:
  const check::Subject& original_;
  const runner::Runtime& runtime_;
  const TuneOptions& options_;
  check::Gatekeeper gates_;
  check::Gatekeeper noise_;
  std::vector<std::string> outputs_;
};

// The share of its allowance that a score uses.
double Strain(const CheckResult::Score& score);

}  // namespace onnx_fuse::tune

#endif  // ONNX_FUSE_SRC_TUNE_WORKSHOP_H_
