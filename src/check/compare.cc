#include "src/check/compare.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "fmt/format.h"
#include "fmt/ranges.h"
#include "src/inputs/feed.h"

namespace onnx_fuse::check {
namespace {

// Runtimes compute sigmoid, tanh and their like to an absolute error, which their smallest results show.
// This share of the tolerance therefore applies to the largest magnitude, up to 1.
constexpr double kFloorShare = 0.05;

struct Magnitudes {
  double typical = 0;  // About the median of those that are not 0.
  double largest = 0;
};

Magnitudes Measure(const std::vector<double>& values) {
  std::vector<double> magnitudes;
  for (const double value : values) {
    if (std::isfinite(value) && value != 0) magnitudes.push_back(std::abs(value));
  }
  if (magnitudes.empty()) return {};
  const auto percentile = [&](size_t percent) {
    const auto place = magnitudes.begin() + (magnitudes.size() - 1) * percent / 100;
    std::ranges::nth_element(magnitudes, place);
    return *place;
  };
  // A mask may fill most of a tensor with huge values, and the median is then one of them.
  return {std::min(percentile(50), 32 * percentile(5)), percentile(100)};
}

std::string Position(const std::vector<int64_t>& dims, int64_t index) {
  std::vector<int64_t> position(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; index /= dims[axis]) position[axis] = index % dims[axis];
  return fmt::format("[{}]", fmt::join(position, ","));
}

std::string TypeAndShape(const Tensor& tensor) {
  return fmt::format("{}[{}]", TypeName(tensor.type()), fmt::join(tensor.dims(), ","));
}

void CompareNumbers(const Tensor& original, const Tensor& candidate, const Tolerance& tolerance,
                    Comparison& result) {
  const std::vector<double> expected = *original.ToDoubles();
  const std::vector<double> actual = *candidate.ToDoubles();
  const Magnitudes scale = Measure(expected);
  result.grade = std::max(tolerance.grade, GradeOf(original.type()));
  const double relative = IsFloat(original.type()) ? Info(result.grade).tolerance : 0;
  result.rtol = tolerance.rtol.value_or(relative);
  result.atol =
      tolerance.atol.value_or(relative * std::max(scale.typical, kFloorShare * std::min(scale.largest, 1.0)));

  int64_t wrong = 0;
  int64_t worst = 0;
  double worst_excess = 0;
  long double dot = 0, expected_square = 0, actual_square = 0,
              error_square = 0;  // Squares of doubles fit these.
  for (size_t i = 0; i < expected.size(); ++i) {
    const long double x = expected[i];
    const long double y = actual[i];
    double excess = 0;
    if (std::isfinite(x) && std::isfinite(y)) {
      const double error = std::abs(expected[i] - actual[i]);
      const double magnitude = std::max(std::abs(expected[i]), scale.typical);
      result.max_absolute = std::max(result.max_absolute, error);
      if (error > 0)
        result.max_relative = std::max(result.max_relative, magnitude > 0 ? error / magnitude : 1);
      dot += x * y;
      expected_square += x * x;
      actual_square += y * y;
      error_square += (x - y) * (x - y);
      excess = error - (result.atol + result.rtol * std::abs(expected[i]));
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      result.measurable = false;
      excess = INFINITY;
    }
    result.nans += std::isnan(x);
    wrong += excess > 0;
    if (excess > worst_excess) std::tie(worst, worst_excess) = std::pair(i, excess);
  }
  if (error_square > 0) {
    result.relative_rms = expected_square > 0 ? std::sqrt(error_square / expected_square) : 1;
    result.cosine = dot == 0 ? 0 : dot / std::sqrt(expected_square * actual_square);
  }
  if (wrong > 0) {
    result.fault =
        fmt::format("{} of {} elements differ; at {} the original has {:.8g} and the candidate {:.8g}", wrong,
                    expected.size(), Position(original.dims(), worst), expected[worst], actual[worst]);
  }
}

Comparison CompareTensors(const Tensor& original, const Tensor& candidate, const Tolerance& tolerance) {
  if (original.type() != candidate.type() || original.dims() != candidate.dims()) {
    return {fmt::format("the original gives {} and the candidate {}", TypeAndShape(original),
                        TypeAndShape(candidate)),
            false};
  }
  Comparison result{.elements = original.size()};
  if (inputs::IsNumeric(original.type())) CompareNumbers(original, candidate, tolerance, result);
  // Doubles hold neither text nor every 64-bit integer.
  const bool exact = !inputs::IsNumeric(original.type()) ||
                     (result.atol == 0 && result.rtol == 0 && !IsFloat(original.type()));
  if (exact && result.fault.empty() && original != candidate) {
    result.fault = "the elements differ";
    result.measurable = false;
  }
  return result;
}

}  // namespace

Comparison Compare(std::span<const Tensor> original, std::span<const Tensor> candidate,
                   const Tolerance& tolerance) {
  if (original.size() != candidate.size()) {
    return {
        fmt::format("the original gives {} tensors and the candidate {}", original.size(), candidate.size()),
        false};
  }
  Comparison all;
  for (size_t i = 0; i < original.size(); ++i) {
    const Comparison one = CompareTensors(original[i], candidate[i], tolerance);
    if (all.fault.empty() && !one.fault.empty()) {
      all.fault = original.size() > 1 ? fmt::format("tensor {}: {}", i, one.fault) : one.fault;
    }
    all.measurable &= one.measurable;
    all.elements += one.elements;
    all.nans += one.nans;
    all.grade = std::max(all.grade, one.grade);
    all.cosine = std::min(all.cosine, one.cosine);
    for (const auto field : {&Comparison::atol, &Comparison::rtol, &Comparison::max_absolute,
                             &Comparison::max_relative, &Comparison::relative_rms}) {
      all.*field = std::max(all.*field, one.*field);
    }
  }
  return all;
}

bool IsWithinNoise(const Comparison& found, const Comparison& noise) {
  constexpr double kFactor = 3;
  return found.measurable && found.max_relative <= kFactor * noise.max_relative &&
         found.relative_rms <= kFactor * noise.relative_rms;
}

bool IsUnstable(const Comparison& noise) { return !noise.measurable || noise.relative_rms > 0.25; }

int64_t CountNonFinite(std::span<const Tensor> tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) {
    if (!IsFloat(tensor.type())) continue;
    count += std::ranges::count_if(*tensor.ToDoubles(), [](double value) { return !std::isfinite(value); });
  }
  return count;
}

bool AllFinite(const std::map<std::string, std::vector<Tensor>>& outputs) {
  return std::ranges::all_of(outputs, [](const auto& output) { return CountNonFinite(output.second) == 0; });
}

}  // namespace onnx_fuse::check
