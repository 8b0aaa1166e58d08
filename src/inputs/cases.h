// Finds inputs that a model accepts. A graph does not say which sizes it takes, so they are tried on it.
#ifndef ONNX_FUSE_SRC_INPUTS_CASES_H_
#define ONNX_FUSE_SRC_INPUTS_CASES_H_

#include <functional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/test_inputs.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::inputs {

struct Case {
  std::string description;
  Feed feed;
  Outputs outputs;       // What the probe gave.
  bool is_step = false;  // It gives a decoder the cache from a run before.
};

struct Outcome {
  bool finite = true;
  bool empty = false;  // No output has an element.
  Outputs outputs;
};

// Runs the model on a feed.
using Probe = std::function<absl::StatusOr<Outcome>(const Feed&)>;

// One case for each file. Without files: a few at small and awkward sizes, one that reaches the ends of the
// model's tables, and one for the table rows in which `rival` differs. Where signed floats give outputs that
// are not finite, a case with positive ones follows. `pinned` shapes hold in every case. A decoder's
// cases end with some steps after a prompt.
// The models' functions should be inlined, since what is in them is not seen.
absl::StatusOr<std::vector<Case>> FindCheckCases(const Model& model, const TestInputs& given,
                                                 const Shapes& pinned, const Probe& probe,
                                                 const Model* rival = nullptr);

// The first file, or one case at sizes that are usual in service. After a decoder's prompt comes its next
// token.
absl::StatusOr<std::vector<Case>> FindBenchCases(const Model& model, const TestInputs& given,
                                                 const Shapes& pinned, const Probe& probe);

}  // namespace onnx_fuse::inputs

#endif  // ONNX_FUSE_SRC_INPUTS_CASES_H_
