#ifndef ONNX_FUSE_SRC_CHECK_TIMING_H_
#define ONNX_FUSE_SRC_CHECK_TIMING_H_

#include <span>
#include <vector>

#include "onnx_fuse/bench.h"
#include "src/check/execution.h"
#include "src/inputs/cases.h"

namespace onnx_fuse::check {

// A model as it runs in service: with all of ONNX Runtime's optimizations, and on the kernels.
absl::StatusOr<Execution> InService(const Subject& subject, const std::filesystem::path& ops_library,
                                    int threads);

// The first given case, or one at sizes that are usual in service, and after a decoder's prompt its next
// token. Errors name the model.
absl::StatusOr<std::vector<inputs::Case>> FindTimedCases(Execution& execution, const TestInputs& given,
                                                         const inputs::Shapes& pinned);

// The seconds of a run in each round.
using Laps = std::vector<double>;

// Lets the models take turns for this long, and for at least so many rounds. Errors name the model.
absl::StatusOr<std::vector<Laps>> Race(std::span<Execution> models, const inputs::Feed& feed, double seconds,
                                       int rounds);

BenchResult::Spread SpreadOf(const Laps& laps);
// Of the ratios, round by round.
BenchResult::Spread Speedup(const Laps& baseline, const Laps& candidate);

}  // namespace onnx_fuse::check

#endif  // ONNX_FUSE_SRC_CHECK_TIMING_H_
