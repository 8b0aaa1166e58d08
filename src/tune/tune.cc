#include "onnx_fuse/tune.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "src/check/baseline.h"
#include "src/check/edits.h"
#include "src/check/timing.h"
#include "src/inputs/decoder.h"
#include "src/tune/layers.h"
#include "src/tune/sensitivity.h"
#include "src/tune/workshop.h"

namespace onnx_fuse {
namespace tune {
namespace {

using Trial = TuneResult::Trial;

constexpr size_t kFewestCasesToSplit = 4;
constexpr size_t kMostRankingCases = 8;
constexpr int kRankingMeasurements = 32;
// The search leaves some of the allowance unused, for the cases that it has not seen.
constexpr double kSearchStrain = 0.9;
// A lower precision must gain more than the timing's noise.
constexpr double kWorthwhileGain = 1.03;
constexpr int kFewestRounds = 5;

Cases Every(size_t step, size_t first, const Cases& all) {
  Cases some;
  for (size_t i = first; i < all.feeds.size(); i += step) {
    some.feeds.push_back(all.feeds[i]);
    some.expected.push_back(all.expected[i]);
  }
  return some;
}

int64_t Elements(const inputs::Feed& feed) {
  int64_t elements = 0;
  for (const auto& [name, tensor] : feed) elements += tensor.size();
  return elements;
}

size_t MedianCase(const std::vector<inputs::Feed>& feeds) {
  std::vector<size_t> order(feeds.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return Elements(feeds[index]); });
  return order[order.size() / 2];
}

// Ranking takes dozens of runs, and a very long case would be most of each.
Cases ForRanking(const Cases& all) {
  constexpr int64_t kLongestOverMedian = 8;
  const int64_t most = kLongestOverMedian * Elements(all.feeds[MedianCase(all.feeds)]);
  Cases usual;
  for (size_t i = 0; i < all.feeds.size(); ++i) {
    if (Elements(all.feeds[i]) > most) continue;
    usual.feeds.push_back(all.feeds[i]);
    usual.expected.push_back(all.expected[i]);
  }
  return Every((usual.feeds.size() + kMostRankingCases - 1) / kMostRankingCases, 0, usual);
}

// Only the layers from `begin` to `end` take the precision.
Choice OnlyIn(Precision precision, const std::vector<Layer>& layers, size_t begin, size_t end) {
  Choice choice{precision};
  for (size_t i = 0; i < layers.size(); ++i) {
    if (i < begin || i >= end) choice.keep_float.push_back(layers[i].pattern);
  }
  return choice;
}

std::vector<CheckResult::Score> MostStrained(const std::vector<CheckResult::Score>& scores) {
  std::vector<CheckResult::Score> kept;
  for (const CheckResult::Score& score : scores) {
    const auto same = std::ranges::find(kept, score.metric, &CheckResult::Score::metric);
    if (same == kept.end()) {
      kept.push_back(score);
    } else if (Strain(score) > Strain(*same)) {
      *same = score;
    }
  }
  return kept;
}

std::string FirstFailure(const CheckResult& result) {
  const auto step = std::ranges::find(result.steps, false, &CheckResult::Step::passed);
  if (step != result.steps.end()) return fmt::format("{}: {}", step->name, step->detail);
  const auto output = std::ranges::find(result.outputs, false, &CheckResult::Output::passed);
  return fmt::format("output {} ({}): {}", output->name, output->mode, output->detail);
}

class Tuner {
 public:
  Tuner(const check::Subject& original, const runner::Runtime& runtime, const TuneOptions& options)
      : original_(original), options_(options), workshop_(original, runtime, options) {
    result_.input = original.path().string();
    result_.runtime_version = runtime.version();
  }

  absl::StatusOr<TuneResult> Run(const std::filesystem::path& output) && {
    result_.output = output.string();
    ABSL_RETURN_IF_ERROR(FindCases());
    entries_.push_back({.trial = {.bytes = original_.bytes(), .passed = true}});
    for (const auto& [name, precision] : kPrecisions) {
      // Four bits gain only where a run reads each weight for a single row.
      if (precision == Precision::kInt4 && !inputs::GeneratesTokens(original_.expanded())) continue;
      Show(name);
      absl::Status status = Enter({precision});
      if (!status.ok() && precision == Precision::kFloat32) return status;
      if (!status.ok()) result_.notes.push_back(fmt::format("{} was left out: {}", name, status.message()));
    }
    ABSL_RETURN_IF_ERROR(TimeAll());
    ABSL_RETURN_IF_ERROR(RescueFastOnes());
    ABSL_RETURN_IF_ERROR(WriteFastest(output));
    return std::move(result_);
  }

 private:
  struct Entry {
    Trial trial;
    std::unique_ptr<Variant> variant;  // Null for the original.
    std::vector<std::string> spared;
  };

  void Show(std::string_view step) const {
    if (options_.optimize.progress) options_.optimize.progress(fmt::format("tune: {}", step));
  }

  absl::Status FindCases() {
    Show("the original");
    const CheckOptions& checking = options_.check;
    check::Execution exact(original_, {.threads = checking.threads},
                           check::PinSeeds(original_, original_, original_));
    if (!checking.outputs.empty()) exact = exact.With(check::ExposeValues(checking.outputs));
    if (const absl::Status status = exact.Open(); !status.ok()) return NameFile(original_.path(), status);
    ABSL_ASSIGN_OR_RETURN(check::Baseline baseline, check::Baseline::Find(exact, checking));
    const size_t first_step = baseline.feeds.size() - baseline.steps;
    const Cases all = {{baseline.feeds.begin(), baseline.feeds.begin() + first_step},
                       {baseline.outputs.begin(), baseline.outputs.begin() + first_step}};
    const bool is_given = !checking.inputs.files.empty();
    const bool splits = is_given && all.feeds.size() >= kFewestCasesToSplit;
    search_ = splits ? Every(2, 0, all) : all;
    if (splits) held_out_ = Every(2, 1, all);
    result_.search_cases = search_.feeds.size();
    result_.held_out_cases = held_out_.feeds.size();
    if (!is_given) {
      result_.notes.emplace_back(
          "The inputs were generated, and a model may be more or less accurate on real ones. Give some with "
          "--inputs.");
    } else if (!splits) {
      result_.notes.push_back(fmt::format(
          "The choice was judged on the cases that it was searched on. With {} or more, half are held out.",
          kFewestCasesToSplit));
    }
    ABSL_RETURN_IF_ERROR(workshop_.Prepare(search_));
    // Most of a decoder's time goes to its next tokens.
    if (!is_given) {
      ABSL_ASSIGN_OR_RETURN(const auto usual,
                            check::FindTimedCases(exact, checking.inputs, checking.input_shapes));
      timed_ = usual.back();
    } else {
      const size_t index = baseline.steps > 0 ? first_step : MedianCase(all.feeds);
      timed_ = {baseline.descriptions[index], all.feeds[index]};
    }
    result_.timed_inputs = timed_.description;
    return absl::OkStatus();
  }

  absl::Status Enter(const Choice& choice) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Variant> variant, workshop_.Build(choice));
    ABSL_ASSIGN_OR_RETURN(Grades grades, workshop_.Grade(*variant, search_));
    Trial trial{.precision = choice.precision,
                .keep_float = workshop_.OptionsFor(choice).keep_float,
                .bytes = variant->subject.bytes(),
                .passed = grades.passed};
    if (!held_out_.feeds.empty()) {
      ABSL_ASSIGN_OR_RETURN(grades, workshop_.Grade(*variant, held_out_));
      if (grades.passed && !trial.passed)
        trial.detail = "it misses a gate on the cases that were not held out";
      trial.passed &= grades.passed;
    }
    trial.gates = MostStrained(grades.scores);
    if (trial.gates.empty() && !trial.passed) trial.detail = "an output has another shape, or is not finite";
    entries_.push_back({std::move(trial), std::move(variant), choice.keep_float});
    return absl::OkStatus();
  }

  absl::Status TimeAll() {
    Show("timing");
    std::vector<check::Execution> models;
    for (const Entry& entry : entries_) {
      ABSL_ASSIGN_OR_RETURN(check::Execution model,
                            check::InService(entry.variant ? entry.variant->subject : original_,
                                             options_.check.ops_library, options_.check.threads));
      models.push_back(std::move(model));
    }
    ABSL_ASSIGN_OR_RETURN(
        const std::vector<check::Laps> laps,
        check::Race(models, timed_.feed, options_.seconds_each * models.size(), kFewestRounds));
    for (size_t i = 0; i < entries_.size(); ++i) {
      entries_[i].trial.seconds = check::SpreadOf(laps[i]).median;
      entries_[i].trial.speedup = check::Speedup(laps[0], laps[i]).median;
    }
    return absl::OkStatus();
  }

  // The fastest that has passed. The precisions are listed from the most exact, which wins a tie.
  std::optional<size_t> Fastest() const {
    std::optional<size_t> best;
    for (size_t i = 1; i < entries_.size(); ++i) {
      const Trial& trial = entries_[i].trial;
      if (trial.passed && (!best || trial.speedup > kWorthwhileGain * entries_[*best].trial.speedup))
        best = i;
    }
    return best;
  }

  // Spares sensitive layers in each precision that would win if it passed.
  absl::Status RescueFastOnes() {
    const std::optional<size_t> best = Fastest();
    if (!best) return absl::OkStatus();
    const size_t count = entries_.size();
    for (size_t i = 1; i < count; ++i) {
      const Trial& trial = entries_[i].trial;
      const bool would_win = trial.speedup > options_.gain_to_search * entries_[*best].trial.speedup;
      if (trial.passed || !would_win || trial.precision == Precision::kFloat32) continue;
      ABSL_RETURN_IF_ERROR(Rescue(*trial.precision));
    }
    return entries_.size() > count ? TimeAll() : absl::OkStatus();
  }

  absl::StatusOr<Grades> Try(const Choice& choice, const Cases& cases) const {
    ABSL_ASSIGN_OR_RETURN(const std::unique_ptr<Variant> variant, workshop_.Build(choice));
    return workshop_.Grade(*variant, cases);
  }

  // Whether each quarter of the layers misses a gate tenfold on its own. Too few would then be left to gain.
  absl::StatusOr<bool> IsHopeless(Precision precision, const std::vector<Layer>& layers) const {
    constexpr size_t kParts = 4;
    constexpr double kHopelessStrain = 10;
    if (layers.size() < 4 * kParts) return false;
    const Cases few = ForRanking(search_);
    for (size_t part = 0; part < kParts; ++part) {
      Show(fmt::format("{}, part {} of {} alone", PrecisionName(precision), part + 1, kParts));
      ABSL_ASSIGN_OR_RETURN(const Grades grades, Try(OnlyIn(precision, layers, layers.size() * part / kParts,
                                                            layers.size() * (part + 1) / kParts),
                                                     few));
      if (grades.strain < kHopelessStrain || std::isinf(grades.strain)) return false;
    }
    return true;
  }

  // The layers' patterns, the most sensitive first.
  absl::StatusOr<std::vector<std::string>> Rank(Precision precision, const std::vector<Layer>& layers) const {
    const Cases few = ForRanking(search_);
    int measured = 0;
    const auto measure = [&](size_t begin, size_t end) -> absl::StatusOr<double> {
      Show(fmt::format("{}, sensitivity {} of at most {}", PrecisionName(precision), ++measured,
                       kRankingMeasurements + 2));
      ABSL_ASSIGN_OR_RETURN(const Grades grades, Try(OnlyIn(precision, layers, begin, end), few));
      return grades.loss;
    };
    std::vector<double> costs(layers.size());
    std::ranges::transform(layers, costs.begin(), &Layer::cost);
    ABSL_ASSIGN_OR_RETURN(const double total, measure(0, layers.size()));
    ABSL_ASSIGN_OR_RETURN(const std::vector<size_t> order,
                          RankLayers(costs, total, kRankingMeasurements, measure));
    std::vector<std::string> patterns(order.size());
    std::ranges::transform(order, patterns.begin(), [&](size_t layer) { return layers[layer].pattern; });
    return patterns;
  }

  absl::Status Rescue(Precision precision) {
    Options plain = workshop_.OptionsFor({Precision::kFloat32});
    plain.target = Target::kStandard;
    ABSL_ASSIGN_OR_RETURN(const FuseResult simplified, Fuse(original_.path(), plain));
    const std::vector<Layer> layers = FindLayers(simplified);
    ABSL_ASSIGN_OR_RETURN(const bool is_hopeless, IsHopeless(precision, layers));
    if (is_hopeless) {
      result_.notes.push_back(
          fmt::format("No layers were spared in {}: each quarter of them misses a gate tenfold on its own.",
                      PrecisionName(precision)));
      return absl::OkStatus();
    }
    ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> ranked, Rank(precision, layers));
    const auto sparing = [&](size_t count) {
      return Choice{precision, {ranked.begin(), ranked.begin() + count}};
    };
    size_t too_few = 0;
    size_t enough = ranked.size();
    while (enough > too_few + 1) {
      const size_t count = std::midpoint(too_few, enough);
      Show(
          fmt::format("{}, with {} of {} layers in float32", PrecisionName(precision), count, ranked.size()));
      ABSL_ASSIGN_OR_RETURN(const Grades grades, Try(sparing(count), search_));
      (grades.passed && grades.strain <= kSearchStrain ? enough : too_few) = count;
    }
    // If the held-out cases disagree, the search has fitted its own too closely.
    for (size_t count = enough; count < ranked.size(); count += count / 2 + 1) {
      ABSL_RETURN_IF_ERROR(Enter(sparing(count)));
      if (entries_.back().trial.passed) break;
    }
    return absl::OkStatus();
  }

  // Only a full check also runs the function bodies, and the outputs that have no gate.
  absl::Status WriteFastest(const std::filesystem::path& output) {
    for (Entry& entry : entries_) entry.variant.reset();
    while ((result_.chosen = Fastest())) {
      Entry& entry = entries_[*result_.chosen];
      Show(fmt::format("checking {}", PrecisionName(*entry.trial.precision)));
      SaveOptions save{.external_data = options_.external_data};
      save.check = [&](const std::filesystem::path& staged) -> absl::Status {
        ABSL_ASSIGN_OR_RETURN(const CheckResult checked, Check(original_.path(), staged, options_.check));
        entry.trial.passed = checked.passed();
        if (!checked.passed()) entry.trial.detail = "it fails the check: " + FirstFailure(checked);
        return checked.passed() ? absl::OkStatus() : absl::AbortedError("");
      };
      save.before_commit = [&](int64_t bytes) {
        entry.trial.bytes = bytes;
        return Conclude();
      };
      ABSL_ASSIGN_OR_RETURN(
          const FuseResult fused,
          Fuse(original_.path(), workshop_.OptionsFor({*entry.trial.precision, entry.spared})));
      absl::Status status = Save(fused, output, save).status();
      if (entry.trial.passed) return status;
    }
    return Conclude();
  }

  absl::Status Conclude() {
    for (const Entry& entry : entries_) result_.trials.push_back(entry.trial);
    if (result_.chosen) {
      const Entry& chosen = entries_[*result_.chosen];
      result_.flags = fmt::format("--precision {}", PrecisionName(*chosen.trial.precision));
      if (!chosen.spared.empty())
        result_.flags += fmt::format(" --keep-float '{}'", fmt::join(chosen.spared, ","));
      if (chosen.trial.speedup * kWorthwhileGain < 1)
        result_.notes.emplace_back("The original is faster than the choice, on this CPU and these inputs.");
    }
    return options_.before_commit ? options_.before_commit(result_) : absl::OkStatus();
  }

  const check::Subject& original_;
  const TuneOptions& options_;
  Workshop workshop_;
  Cases search_;
  Cases held_out_;
  inputs::Case timed_;
  std::vector<Entry> entries_;  // The original is first.
  TuneResult result_;
};

}  // namespace
}  // namespace tune

absl::StatusOr<TuneResult> Tune(const std::filesystem::path& input, const std::filesystem::path& output,
                                const TuneOptions& given) {
  if (given.check.gates.empty())
    return absl::InvalidArgumentError("tuning needs an accuracy gate, such as --min-cosine 0.999");
  TuneOptions options = given;
  options.check.input_shapes = options.optimize.input_shapes;
  options.check.outputs = options.optimize.outputs;
  options.check.freeze_initializers = options.optimize.freeze_initializers;
  options.check.failing_input.clear();
  ABSL_ASSIGN_OR_RETURN(const runner::Runtime runtime, runner::Runtime::Start(options.check.runtime));
  ABSL_ASSIGN_OR_RETURN(const check::Subject original, check::Subject::Load(input, runtime));
  return tune::Tuner(original, runtime, options).Run(output);
}

}  // namespace onnx_fuse
