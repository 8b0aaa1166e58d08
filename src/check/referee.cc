#include "src/check/referee.h"

#include <algorithm>
#include <cmath>

#include "fmt/format.h"
#include "src/check/edits.h"

namespace onnx_fuse::check {
namespace {

constexpr int kDraws = 6;
// Right candidates err by up to about 1.4 times what a twin does.
constexpr double kFactor = 2;
// Few samples scatter. The factor grows by these, over the root of their number.
constexpr double kPooledScatter = 2;
constexpr double kCaseScatter = 8;
// An original whose own RMS error is greater says nothing about any candidate.
constexpr double kUnstable = 0.25;
// How much more a candidate may round if its arithmetic is right, as a Winograd convolution does.
constexpr double kCoarserFactor = 16;
constexpr double kCoarsestError = 1e-3;

// The most that any twin has erred.
struct Envelope {
  double rms = 0;
  double peak = 0;
  double samples = 1;

  void Cover(const Envelope& other) {
    if (other.rms > rms) std::tie(rms, samples) = std::pair(other.rms, other.samples);
    peak = std::max(peak, other.peak);
  }
  void Cover(const Errors& errors) { Cover(Envelope{errors.rms(), errors.peak, errors.samples()}); }
  double Factor(double scatter) const { return kFactor + scatter / std::sqrt(samples); }
};

void KeepNearer(Verdict::Bounded& kept, const Verdict::Bounded& other) {
  const bool is_first = kept.error == 0 && kept.limit == 0;
  if (is_first || other.error * kept.limit > kept.error * other.limit) kept = other;
}

const std::vector<Tensor>* Find(const Runs& runs, size_t index, const std::string& output) {
  const auto found = runs[index].find(output);
  return found == runs[index].end() ? nullptr : &found->second;
}

// Empty if a case has no result.
std::vector<Errors> ErrorsOf(const Runs& expected, const Runs& actual, const std::string& output) {
  std::vector<Errors> errors;
  for (size_t i = 0; i < expected.size(); ++i) {
    const auto* first = Find(expected, i, output);
    const auto* second = Find(actual, i, output);
    if (first == nullptr || second == nullptr) return {};
    errors.push_back(Compare(*first, *second, {}).errors);
  }
  return errors;
}

Verdict JudgeByTolerance(std::vector<Comparison> found) {
  Verdict verdict{std::move(found)};
  for (size_t i = 0; i < verdict.found.size(); ++i) {
    const Comparison& one = verdict.found[i];
    verdict.atol = std::max(verdict.atol, one.atol);
    verdict.rtol = std::max(verdict.rtol, one.rtol);
    KeepNearer(verdict.peak, {one.nearest_error, one.nearest_limit});
    if (one.fault.empty()) continue;
    if (verdict.wrong.empty()) verdict.fault = one.fault;
    verdict.wrong.push_back(i);
  }
  return verdict;
}

}  // namespace

// Gathers evidence about one output.
class Referee::Hearing {
 public:
  Hearing(std::vector<Comparison> found, const Traits& traits, double slack)
      : slack_(slack), found_(std::move(found)), stepwise_(traits.stepwise), noise_(found_.size()) {
    for (const Comparison& one : found_) {
      errors_.push_back(one.errors);
      // Functions such as Exp are not exact in any library, and a result is rounded to its own type.
      const Grade grade = std::max({traits.values, std::min(traits.weights, Grade::kFloat32), one.grade});
      const double ulp = one.grade == Grade::kExact ? 0 : Info(grade).ulp;
      const double floor = grade > Grade::kFloat32 ? ulp / 4 : ulp / 2;
      floor_.push_back({floor, 2 * floor, std::max<double>(1, one.errors.count)});
    }
  }

  bool has_noise() const { return !draws_.empty(); }

  void AddNoise(const std::vector<Errors>& draw) {
    if (draw.empty()) return;
    draws_.push_back(draw);
    for (size_t i = 0; i < draw.size(); ++i) noise_[i].Cover(draw[i]);
  }

  void SetErrors(std::vector<Errors> errors) { errors_ = std::move(errors); }

  Verdict Decide(bool lenient) const { return Decide(errors_, lenient); }

  // Whether further twins could not change the verdict. Those of a large output all err alike.
  bool IsBeyondHope(const Verdict& verdict) const {
    constexpr double kManySamples = 1000;
    constexpr double kMargin = 1.3;
    const auto is_settled = [&](size_t i) {
      return noise_[i].samples >= kManySamples && errors_[i].rms() > kMargin * kFactor * noise_[i].rms;
    };
    return !stepwise_ && std::ranges::any_of(verdict.wrong, is_settled);
  }

  // The verdict on a candidate whose errors in exact arithmetic are these.
  Verdict DecideOnExact(const std::vector<Errors>& exact) const {
    Verdict verdict = Decide(exact, false);
    if (!verdict.wrong.empty()) return verdict;
    Verdict coarser{.found = found_, .unstable = verdict.unstable, .rounding = verdict.rounding};
    for (size_t i = 0; i < found_.size(); ++i) {
      if (noise_[i].rms > kUnstable) continue;
      const double limit = std::max(Info(Grade::kFloat32).tolerance * (found_[i].grade != Grade::kExact),
                                    std::min(kCoarserFactor * noise_[i].peak, kCoarsestError));
      Record(i, errors_[i], limit, limit, coarser);
    }
    return coarser;
  }

 private:
  Verdict Decide(const std::vector<Errors>& errors, bool lenient) const {
    Verdict verdict{found_};
    std::vector<size_t> stable;
    Envelope of_all;
    for (size_t i = 0; i < found_.size(); ++i) {
      if (noise_[i].rms <= kUnstable) {
        stable.push_back(i);
        of_all.Cover(noise_[i]);
      } else if (!found_[i].fault.empty()) {
        verdict.unstable.push_back(i);
      }
    }
    Errors pooled;
    Envelope pooled_noise;
    for (const size_t i : stable) {
      // Whether a case comes near a step is chance, so what one has shown holds for all.
      Envelope noise = stepwise_ ? of_all : noise_[i];
      noise.Cover(floor_[i]);
      const double factor = slack_ * noise.Factor(kCaseScatter);
      const double usual = lenient ? found_[i].rtol : 0;
      Record(i, errors[i], std::max(usual, factor * noise.rms), std::max(usual, (factor + 2) * noise.peak),
             verdict);
      pooled += errors[i];
      pooled_noise.Cover(floor_[i]);
    }
    for (const std::vector<Errors>& draw : draws_) {
      Errors sum;
      for (const size_t i : stable) sum += draw[i];
      pooled_noise.Cover(sum);
      verdict.rounding = std::max(verdict.rounding, sum.rms());
    }
    if (!stepwise_ && !lenient && verdict.wrong.empty() && stable.size() > 1) {
      const Verdict::Bounded all = {pooled.rms(), pooled_noise.Factor(kPooledScatter) * pooled_noise.rms};
      KeepNearer(verdict.rms, all);
      if (all.exceeded())
        Fail(*std::ranges::max_element(stable, {}, [&](size_t i) { return errors[i].rms(); }), verdict);
    }
    return verdict;
  }

  void Record(size_t index, const Errors& errors, double rms_limit, double peak_limit,
              Verdict& verdict) const {
    verdict.rtol = std::max(verdict.rtol, peak_limit);
    verdict.atol = std::max(verdict.atol, peak_limit * found_[index].scale);
    if (std::isfinite(errors.peak)) {
      KeepNearer(verdict.rms, {errors.rms(), rms_limit});
      KeepNearer(verdict.peak, {errors.peak, peak_limit});
    }
    if (errors.rms() > rms_limit || errors.peak > peak_limit) Fail(index, verdict);
  }

  void Fail(size_t index, Verdict& verdict) const {
    const Comparison& found = found_[index];
    if (verdict.wrong.empty())
      verdict.fault =
          found.fault.empty() ? "the error is more than rounding explains; " + found.worst : found.fault;
    verdict.wrong.push_back(index);
  }

  double slack_;
  std::vector<Comparison> found_;
  bool stepwise_;
  std::vector<Errors> errors_;
  std::vector<Envelope> floor_;
  std::vector<Envelope> noise_;
  std::vector<std::vector<Errors>> draws_;
};

Referee::Referee(const Execution& original, const Execution& candidate, std::vector<inputs::Feed> feeds,
                 const Runs& expected, const CheckOptions& options)
    : original_(original.Copy()),
      bodies_(candidate.WithoutKernels()),
      feeds_(std::move(feeds)),
      expected_(expected),
      options_(options) {}

// Each kind of evidence costs runs, and can only speak for the candidate. So it is gathered until that
// passes.
Verdict Referee::Judge(const std::string& output, const Runs& actual, Rigor rigor,
                       const std::function<const Runs&()>& witness) {
  const Traits before = original_.subject().traits().Of(UncutName(output));
  const Traits after = bodies_.subject().traits().Of(UncutName(output));
  Traits both = before;
  both |= after;
  const auto compare = [&](const Tolerance& tolerance) {
    std::vector<Comparison> found(expected_.size());
    for (size_t i = 0; i < found.size(); ++i)
      found[i] = Compare(expected_[i].at(output), actual[i].at(output), tolerance);
    return found;
  };
  if (options_.atol || options_.rtol) {
    Verdict literal = JudgeByTolerance(compare({both.grade(), options_.atol, options_.rtol}));
    if (literal.wrong.empty() || rigor != Rigor::kLenient) return literal;
  }

  // The usual tolerance of a narrow type is far more than most models need.
  const bool lenient = rigor == Rigor::kLenient && both.grade() <= Grade::kFloat32;
  // One of many tensors may pass a limit by chance. In smooth float32, the exact results then settle it.
  const bool is_smooth = both.grade() == Grade::kFloat32 && !both.stepwise;
  const bool has_slack = rigor == Rigor::kLenient || (rigor == Rigor::kAmongMany && !is_smooth);
  Hearing hearing(compare({both.grade()}), both, has_slack ? 2 : 1);
  Verdict verdict;
  const auto passes = [&] { return (verdict = hearing.Decide(lenient)).wrong.empty(); };
  if (passes() || both.grade() == Grade::kExact) return verdict;

  const Recipe recipe = Recipe::For(before, after);
  const auto passes_with_draw = [&](int draw) {
    const Noise& noise = NoiseOf(recipe, draw);
    if (const auto errors = noise.find(output); errors != noise.end()) hearing.AddNoise(errors->second);
    return passes();
  };
  if (passes_with_draw(rigor == Rigor::kHasty && recipe.stepwise ? kDraws / 2 : 0) || rigor == Rigor::kHasty)
    return verdict;
  if (witness) {
    hearing.AddNoise(ErrorsOf(expected_, witness(), output));
    if (passes()) return verdict;
  }

  // The original may be the one that errs. Whatever lies between it and the exact result is right.
  if (recipe.sites == Recipe::Sites::kNone || recipe.nudge > Grade::kFloat32) {
    const Runs& exact = Widened(original_, exact_original_);
    std::vector<Errors> errors;
    for (size_t i = 0; i < expected_.size(); ++i) {
      const std::vector<Tensor>* truth = Find(exact, i, output);
      errors.push_back(
          Compare(expected_[i].at(output), actual[i].at(output), {}, truth ? *truth : std::vector<Tensor>())
              .errors);
    }
    hearing.SetErrors(std::move(errors));
    if (passes()) return verdict;
  }
  for (int draw = 1; draw < kDraws; ++draw) {
    if (passes_with_draw(draw)) return verdict;
    if (hearing.IsBeyondHope(verdict)) break;
  }
  // Without a twin, nothing better is known than what is usual.
  if (!hearing.has_noise()) return hearing.Decide(true);

  if (both.grade() == Grade::kFloat32) {
    // A runtime that flushes tiny results to 0 hides how much they scatter.
    if (const Noise& noise = NoiseOfExact(recipe); noise.contains(output)) hearing.AddNoise(noise.at(output));
    if (passes()) return verdict;
    const std::vector<Errors> exact =
        ErrorsOf(Widened(original_, exact_original_), Widened(bodies_, exact_candidate_), output);
    Verdict coarser = exact.empty() ? hearing.Decide(true) : hearing.DecideOnExact(exact);
    if (coarser.wrong.empty()) return coarser;
  }
  return verdict;
}

Referee::Noise Referee::Measure(Twin twin, const Runs& expected) const {
  Noise noise;
  for (size_t i = 0; i < feeds_.size(); ++i) {
    const absl::StatusOr<Outputs> outputs = twin.Run(feeds_[i]);
    if (!outputs.ok() || expected[i].empty()) return {};
    for (const auto& [name, tensors] : expected[i]) {
      if (outputs->contains(name)) noise[name].push_back(Compare(tensors, outputs->at(name), {}).errors);
    }
  }
  return noise;
}

const Referee::Noise& Referee::NoiseOf(const Recipe& recipe, int draw) {
  const auto [entry, is_new] = noise_.try_emplace({recipe, draw});
  if (is_new) entry->second = Measure({original_, bodies_.subject(), recipe, draw}, expected_);
  return entry->second;
}

const Referee::Noise& Referee::NoiseOfExact(const Recipe& recipe) {
  const auto [entry, is_new] = exact_noise_.try_emplace(recipe);
  if (is_new)
    entry->second =
        Measure({original_.With(Widen()), bodies_.subject(), recipe, 0}, Widened(original_, exact_original_));
  return entry->second;
}

const Runs& Referee::Widened(const Execution& execution, std::optional<Runs>& cache) {
  if (!cache) cache = execution.With(Widen()).RunAll(feeds_).value_or(Runs(feeds_.size()));
  return *cache;
}

}  // namespace onnx_fuse::check
