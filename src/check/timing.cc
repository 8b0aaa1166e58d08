#include "src/check/timing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "src/check/baseline.h"

namespace onnx_fuse::check {
namespace {

constexpr double kMinTurnSeconds = 0.02;  // Quick models run several times a turn, so that caches are warm.
constexpr int kWarmUpRounds = 2;          // ONNX Runtime plans its memory from the first run.

double Percentile(std::vector<double> values, double share) {
  const auto place = values.begin() + std::lround(share * (values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

}  // namespace

absl::StatusOr<Execution> InService(const Subject& subject, const std::filesystem::path& ops_library,
                                    int threads) {
  ABSL_ASSIGN_OR_RETURN(const auto library, LibraryFor(subject, ops_library));
  return Execution(subject, {.optimize = true, .threads = threads, .ops_library = library}, nullptr);
}

absl::StatusOr<std::vector<inputs::Case>> FindTimedCases(Execution& execution, const TestInputs& given,
                                                         const inputs::Shapes& pinned) {
  const Subject& subject = execution.subject();
  if (const absl::Status status = execution.Open(); !status.ok()) return NameFile(subject.path(), status);
  Prober prober(execution);
  auto found = inputs::FindBenchCases(subject.expanded(), given, pinned, std::ref(prober));
  if (!found.ok()) return NameFile(subject.path(), found.status());
  return found;
}

absl::StatusOr<std::vector<Laps>> Race(std::span<Execution> models, const inputs::Feed& feed, double seconds,
                                       int rounds) {
  std::vector<Laps> laps(models.size());
  double spent = 0;
  for (int round = -kWarmUpRounds; round < rounds || spent < seconds; ++round) {
    for (size_t turn = 0; turn < models.size(); ++turn) {
      const size_t index = round % 2 == 0 ? turn : models.size() - 1 - turn;
      const absl::StatusOr<std::vector<double>> runs = models[index].Time(feed, kMinTurnSeconds);
      if (!runs.ok()) return NameFile(models[index].subject().path(), runs.status());
      if (round >= 0) laps[index].push_back(Percentile(*runs, 0.5));
      spent += std::reduce(runs->begin(), runs->end());
    }
  }
  return laps;
}

BenchResult::Spread SpreadOf(const Laps& laps) {
  return {Percentile(laps, 0.5), Percentile(laps, 0.1), Percentile(laps, 0.9)};
}

BenchResult::Spread Speedup(const Laps& baseline, const Laps& candidate) {
  std::vector<double> ratios(baseline.size());
  std::ranges::transform(baseline, candidate, ratios.begin(), std::divides());
  return SpreadOf(ratios);
}

}  // namespace onnx_fuse::check
