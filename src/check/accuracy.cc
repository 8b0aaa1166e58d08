#include "src/check/accuracy.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace onnx_fuse::check {
namespace {

using Row = std::span<const double>;

double Dot(Row a, Row b) { return std::inner_product(a.begin(), a.end(), b.begin(), 0.0); }

double Cosine(Row a, Row b) {
  if (std::ranges::equal(a, b)) return 1;
  const double norms = std::sqrt(Dot(a, a)) * std::sqrt(Dot(b, b));
  return norms > 0 ? std::min(Dot(a, b) / norms, 1.0) : 0;
}

bool PicksTheSame(Row original, Row candidate) {
  return original[std::ranges::max_element(candidate) - candidate.begin()] == std::ranges::max(original);
}

bool IsDistribution(Row row) {
  return std::ranges::min(row) >= 0 && std::abs(std::accumulate(row.begin(), row.end(), -1.0)) < 1e-2;
}

std::vector<double> LogProbabilities(Row row, bool is_distribution) {
  constexpr double kSmallest = 1e-12;  // A quantized softmax gives exact zeros.
  std::vector<double> logs(row.begin(), row.end());
  if (is_distribution)
    std::ranges::transform(row, logs.begin(), [&](double p) { return std::log(std::max(p, kSmallest)); });
  const double largest = std::ranges::max(logs);
  double sum = 0;
  for (const double log : logs) sum += std::exp(log - largest);
  const double normalizer = largest + std::log(sum);
  for (double& log : logs) log -= normalizer;
  return logs;
}

double Divergence(Row original, Row candidate) {
  const bool is_distribution = IsDistribution(original);
  const std::vector<double> p = LogProbabilities(original, is_distribution);
  const std::vector<double> q = LogProbabilities(candidate, is_distribution);
  double sum = 0;
  for (size_t i = 0; i < p.size(); ++i) sum += std::exp(p[i]) * (p[i] - q[i]);
  return std::max(sum, 0.0);
}

double NoiseToSignal(Row original, Row candidate) {
  double noise = 0;
  for (size_t i = 0; i < original.size(); ++i) noise += std::pow(original[i] - candidate[i], 2);
  const double signal = Dot(original, original);
  return signal > 0 ? noise / signal : noise > 0;
}

// Each value's rank less the mean rank. Equal values share one.
std::vector<double> CenteredRanks(Row row) {
  std::vector<double> sorted(row.begin(), row.end());
  std::ranges::sort(sorted);
  std::vector<double> ranks;
  for (const double value : row) {
    const auto equals = std::ranges::equal_range(sorted, value);
    ranks.push_back((equals.begin() - sorted.begin()) - (sorted.end() - equals.end()));
  }
  return ranks;
}

double ValueOf(Metric metric, double loss) {
  constexpr double kLeastNoise = 1e-20;  // JSON has no infinity.
  if (metric == Metric::kSnr) return -10 * std::log10(std::max(loss, kLeastNoise));
  return metric == Metric::kKl ? loss : 1 - loss;
}

}  // namespace

double LossOf(Metric metric, double value) {
  if (metric == Metric::kSnr) return std::pow(10, -value / 10);
  return metric == Metric::kKl ? value : 1 - value;
}

void Accuracy::Add(const Tensor& original, const Tensor& candidate,
                   const std::function<bool(int64_t)>& counts) {
  const std::vector<double> x = *original.ToDoubles();
  const std::vector<double> y = *candidate.ToDoubles();
  const auto last = std::ranges::find_if(original.dims().rbegin(), original.dims().rend(),
                                         [](int64_t size) { return size != 1; });
  // Past the batch, a last axis of 1 only wraps the scores along the axis before it.
  const int64_t width = original.dims().rend() - last > 1 ? *last : 1;
  std::vector<double> kept_x;
  std::vector<double> kept_y;
  for (int64_t start = 0; start < original.size(); start += width) {
    kept_x.clear();
    kept_y.clear();
    for (int64_t i = start; i < start + width; ++i) {
      if (!std::isfinite(x[i]) || !counts(i)) continue;
      kept_x.push_back(x[i]);
      kept_y.push_back(y[i]);
    }
    if (!IsFloat(original.type())) {
      // The model has made the choices itself.
      for (size_t i = 0; i < kept_x.size(); ++i) AddLoss(kept_x[i] != kept_y[i]);
    } else if (width == 1) {
      std::ranges::copy(kept_x, std::back_inserter(single_originals_));
      std::ranges::copy(kept_y, std::back_inserter(single_candidates_));
    } else {
      AddRow(kept_x, kept_y);
    }
  }
}

void Accuracy::AddRow(Row original, Row candidate) {
  // One value has no direction and no order.
  if (original.size() < (metric_ == Metric::kSnr ? 1 : 2)) return;
  switch (metric_) {
    case Metric::kCosine:
      return AddLoss(1 - Cosine(original, candidate));
    case Metric::kTop1:
      return AddLoss(!PicksTheSame(original, candidate));
    case Metric::kKl:
      return AddLoss(Divergence(original, candidate));
    case Metric::kSnr:
      return AddLoss(NoiseToSignal(original, candidate));
    case Metric::kRank:
      return AddLoss(1 - Cosine(CenteredRanks(original), CenteredRanks(candidate)));
  }
}

void Accuracy::AddLoss(double loss) {
  ++rows_;
  total_loss_ += loss;
  worst_loss_ = std::max(worst_loss_, loss);
}

void Accuracy::Finish(CheckResult::Score& score) && {
  AddRow(single_originals_, single_candidates_);
  score.rows = rows_;
  score.mean = ValueOf(metric_, rows_ > 0 ? total_loss_ / rows_ : 0);
  score.worst = ValueOf(metric_, worst_loss_);
}

}  // namespace onnx_fuse::check
