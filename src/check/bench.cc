#include "onnx_fuse/bench.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/status/status_macros.h"
#include "src/check/baseline.h"
#include "src/check/profile.h"
#include "src/check/subject.h"
#include "src/inputs/cases.h"

namespace onnx_fuse {
namespace {

using check::Subject;

constexpr int kMinRounds = 10;
constexpr double kMinTurnSeconds = 0.02;  // Quick models run several times a turn, so that caches are warm.
constexpr double kProfileSeconds = 0.5;
constexpr double kMaxProfileEvents = 200'000;  // ONNX Runtime stops recording at a million.

double Percentile(std::vector<double> values, double share) {
  const auto place = values.begin() + std::lround(share * (values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

BenchResult::Spread SpreadOf(const std::vector<double>& values) {
  return {Percentile(values, 0.5), Percentile(values, 0.1), Percentile(values, 0.9)};
}

class Contender {
 public:
  static absl::StatusOr<Contender> Load(const std::filesystem::path& path, const runner::Runtime& runtime,
                                        const BenchOptions& options) {
    ABSL_ASSIGN_OR_RETURN(Subject subject, Subject::Load(path, runtime));
    ABSL_ASSIGN_OR_RETURN(const auto library, check::LibraryFor(subject, options.ops_library));
    Contender contender(std::move(subject),
                        {.optimize = true, .threads = options.threads, .ops_library = library});
    ABSL_RETURN_IF_ERROR(contender.Open());
    return contender;
  }

  const Model& model() const { return subject_.model(); }
  const std::vector<double>& turns() const { return turns_; }

  absl::StatusOr<inputs::Case> FindCase(const TestInputs& given, const inputs::Shapes& pinned) const {
    check::Execution execution(subject_, options_, nullptr);
    check::Prober prober(execution);
    const auto probe = [&](const inputs::Feed& feed) -> absl::StatusOr<inputs::Outcome> {
      ABSL_ASSIGN_OR_RETURN(const check::Outputs outputs, prober.Run(feed));
      return check::OutcomeOf(outputs);
    };
    return inputs::FindBenchCase(subject_.expanded(), given, pinned, probe);
  }

  // Runs for a turn, and returns the seconds spent.
  absl::StatusOr<double> TakeTurn(const inputs::Feed& feed, bool record) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> runs, Time(feed, kMinTurnSeconds));
    if (record) turns_.push_back(Percentile(runs, 0.5));
    return std::reduce(runs.begin(), runs.end());
  }

  absl::StatusOr<std::map<std::string, check::OpTotal>> Profile(const inputs::Feed& feed) {
    check::ScratchFolder scratch;
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path folder, scratch.Make());
    options_.profile_prefix = folder / "profile";
    ABSL_RETURN_IF_ERROR(Open());
    const double affordable =
        std::min(kProfileSeconds / Percentile(turns_, 0.5), kMaxProfileEvents / (model().CountNodes() + 2));
    for (int run = 0; run < 1 + std::clamp(affordable, 1.0, 200.0); ++run)
      ABSL_RETURN_IF_ERROR(Time(feed, 0).status());
    ABSL_ASSIGN_OR_RETURN(const std::filesystem::path trace, session_->EndProfiling());
    session_.reset();
    return check::ReadProfile(trace, model());
  }

 private:
  Contender(Subject subject, runner::SessionOptions options)
      : subject_(std::move(subject)), options_(std::move(options)) {}

  absl::Status Open() {
    session_.reset();
    absl::StatusOr<runner::RemoteSession> session = subject_.Open(options_);
    if (!session.ok()) return NameFile(subject_.path(), session.status());
    session_ = *std::move(session);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<double>> Time(const inputs::Feed& feed, double seconds) {
    const auto runs = session_->Time(check::ArgumentsFor(model(), feed), seconds);
    return runs.ok() ? runs : NameFile(subject_.path(), runs.status());
  }

  Subject subject_;
  runner::SessionOptions options_;
  std::optional<runner::RemoteSession> session_;
  std::vector<double> turns_;
};

// The sizes that the candidate has fixed, which the baseline must then run at too.
inputs::Shapes FixedSizes(const Model& baseline, const Model& candidate) {
  inputs::Shapes shapes;
  for (const Value* input : inputs::RequiredInputs(candidate)) {
    if (!input->shape() || std::ranges::count(baseline.graph().inputs(), input->name(), &Value::name) == 0)
      continue;
    std::vector<int64_t>& shape = shapes[input->name()];
    for (const Dim& dim : *input->shape()) shape.push_back(dim.is_constant() ? dim.value() : -1);
  }
  return shapes;
}

absl::StatusOr<std::vector<BenchResult::OpTime>> TimeByOp(Contender& baseline, Contender& candidate,
                                                          const inputs::Feed& feed) {
  ABSL_ASSIGN_OR_RETURN(auto before, baseline.Profile(feed));
  ABSL_ASSIGN_OR_RETURN(auto after, candidate.Profile(feed));
  for (const auto& [op, total] : after) before[op];
  std::vector<BenchResult::OpTime> ops;
  ops.reserve(before.size());
  for (const auto& [op, total] : before)
    ops.emplace_back(op, total.seconds, after[op].seconds, total.calls, after[op].calls);
  std::ranges::stable_sort(ops, std::greater(), [](const BenchResult::OpTime& op) {
    return std::max(op.baseline_seconds, op.candidate_seconds);
  });
  return ops;
}

}  // namespace

absl::StatusOr<BenchResult> Bench(const std::filesystem::path& baseline,
                                  const std::filesystem::path& candidate, const BenchOptions& options) {
  ABSL_ASSIGN_OR_RETURN(const runner::Runtime runtime, runner::Runtime::Start(options.runtime));
  ABSL_ASSIGN_OR_RETURN(Contender a, Contender::Load(baseline, runtime, options));
  ABSL_ASSIGN_OR_RETURN(Contender b, Contender::Load(candidate, runtime, options));
  const absl::StatusOr<inputs::Case> timed = a.FindCase(options.inputs, FixedSizes(a.model(), b.model()));
  if (!timed.ok()) return NameFile(baseline, timed.status());

  // The first two rounds warm up: ONNX Runtime plans its memory from the first run.
  double spent = 0;
  for (int round = -2; round < kMinRounds || spent < options.seconds; ++round) {
    for (Contender* contender : round % 2 == 0 ? std::array{&a, &b} : std::array{&b, &a}) {
      ABSL_ASSIGN_OR_RETURN(const double seconds, contender->TakeTurn(timed->feed, round >= 0));
      spent += seconds;
    }
  }
  std::vector<double> ratios(a.turns().size());
  std::ranges::transform(a.turns(), b.turns(), ratios.begin(), std::divides());

  BenchResult result{baseline.string(),   candidate.string(),  runtime.version(),
                     timed->description,  options.threads,     static_cast<int>(ratios.size()),
                     SpreadOf(a.turns()), SpreadOf(b.turns()), SpreadOf(ratios)};
  if (options.profile) {
    ABSL_ASSIGN_OR_RETURN(result.ops, TimeByOp(a, b, timed->feed));
  }
  return result;
}

}  // namespace onnx_fuse
