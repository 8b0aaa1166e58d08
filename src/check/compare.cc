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
// So no element counts as smaller than this share of the largest, or of 1.
constexpr double kFloorShare = 0.05;

// Passes a tensor's elements on as doubles, a piece at a time, since all at once may take gigabytes.
class Pieces {
 public:
  static constexpr int64_t kSize = 1 << 14;

  explicit Pieces(const Tensor& tensor) : tensor_(tensor) {}

  std::vector<double> At(int64_t start) const {
    const int64_t count = std::min(kSize, tensor_.size() - start);
    const int64_t width = BitWidth(tensor_.type()) / 8;
    const std::string_view bytes = tensor_.bytes().substr(start * width, count * width);
    return *Tensor::FromBytes(tensor_.type(), {count}, std::string(bytes)).ToDoubles();
  }

 private:
  const Tensor& tensor_;
};

struct Magnitudes {
  double typical = 0;  // About the median of those that are not 0.
  double largest = 0;
};

Magnitudes Measure(const Tensor& tensor) {
  constexpr int64_t kSamples = 1 << 15;
  const int64_t stride = (tensor.size() / kSamples) | 1;
  std::vector<double> magnitudes;
  double largest = 0;
  for (int64_t start = 0, skip = 0; start < tensor.size(); start += Pieces::kSize) {
    for (const double value : Pieces(tensor).At(start)) {
      if (!std::isfinite(value) || value == 0) continue;
      largest = std::max(largest, std::abs(value));
      if (--skip > 0) continue;
      magnitudes.push_back(std::abs(value));
      skip = stride;
    }
  }
  if (magnitudes.empty()) return {};
  const auto percentile = [&](size_t percent) {
    const auto place = magnitudes.begin() + (magnitudes.size() - 1) * percent / 100;
    std::ranges::nth_element(magnitudes, place);
    return *place;
  };
  // A mask may fill most of a tensor with huge values, and the median is then one of them.
  return {std::min(percentile(50), 32 * percentile(5)), largest};
}

std::string Position(const std::vector<int64_t>& dims, int64_t index) {
  std::vector<int64_t> position(dims.size());
  for (size_t axis = dims.size(); axis-- > 0; index /= dims[axis]) position[axis] = index % dims[axis];
  return fmt::format("[{}]", fmt::join(position, ","));
}

std::string TypeAndShape(const Tensor& tensor) {
  return fmt::format("{}[{}]", TypeName(tensor.type()), fmt::join(tensor.dims(), ","));
}

bool HaveOneLayout(const Tensor& a, const Tensor& b) { return a.type() == b.type() && a.dims() == b.dims(); }

Comparison Incomparable(std::string fault) {
  Comparison result{std::move(fault)};
  result.errors.Add(INFINITY);
  return result;
}

class NumberComparer {
 public:
  NumberComparer(const Tensor& original, const Tolerance& tolerance, const Tensor* exact)
      : dims_(original.dims()), magnitudes_(Measure(original)) {
    if (magnitudes_.largest == 0 && exact != nullptr) magnitudes_ = Measure(*exact);
    result_.elements = original.size();
    result_.grade = GradeOf(original.type());
    result_.scale = std::max(magnitudes_.typical, kFloorShare * std::min(magnitudes_.largest, 1.0));
    const double usual =
        IsFloat(original.type()) ? Info(std::max(tolerance.grade, result_.grade)).tolerance : 0;
    result_.rtol = tolerance.rtol.value_or(usual);
    result_.atol = tolerance.atol.value_or(usual * result_.scale);
  }

  void Add(int64_t index, double x, double y, double exact) {
    result_.nans += std::isnan(x);
    if (!std::isfinite(x) || !std::isfinite(y)) {
      if (x == y || (std::isnan(x) && std::isnan(y))) return;
      ++wrong_;
      return AddError(index, x, y, INFINITY);
    }
    // Squares of doubles may overflow.
    const double unit = magnitudes_.largest > 0 ? 1 / magnitudes_.largest : 1;
    dot_ += (x * unit) * (y * unit);
    x_square_ += (x * unit) * (x * unit);
    y_square_ += (y * unit) * (y * unit);
    if (x == y) return result_.errors.Add(0);

    const double error = std::abs(x - y);
    const double limit = result_.atol + result_.rtol * std::abs(x);
    wrong_ += error > limit;
    if (result_.nearest_error == 0 || error * result_.nearest_limit > result_.nearest_error * limit)
      std::tie(result_.nearest_error, result_.nearest_limit) = std::pair(error, limit);
    result_.max_absolute = std::max(result_.max_absolute, error);
    const double magnitude = std::max(std::abs(x), magnitudes_.typical);
    if (error > result_.max_relative * magnitude)
      result_.max_relative = magnitude > 0 ? error / magnitude : 1;
    const double nearest = std::isfinite(exact) ? std::clamp(y, std::min(x, exact), std::max(x, exact)) : x;
    const double size = std::abs(x) + result_.scale;
    AddError(index, x, y, size > 0 ? std::abs(y - nearest) / size : y != nearest);
  }

  Comparison Finish() && {
    if (result_.max_absolute > 0) result_.cosine = dot_ == 0 ? 0 : dot_ / std::sqrt(x_square_ * y_square_);
    if (result_.errors.peak > 0) {
      result_.worst = fmt::format("at {} the original has {:.8g} and the candidate {:.8g}",
                                  Position(dims_, worst_.index), worst_.x, worst_.y);
    }
    if (wrong_ > 0)
      result_.fault = fmt::format("{} of {} elements differ; {}", wrong_, result_.elements, result_.worst);
    return std::move(result_);
  }

 private:
  void AddError(int64_t index, double x, double y, double error) {
    if (error > result_.errors.peak) worst_ = {index, x, y};
    result_.errors.Add(error);
  }

  const std::vector<int64_t>& dims_;
  Magnitudes magnitudes_;
  Comparison result_;
  int64_t wrong_ = 0;
  struct {
    int64_t index;
    double x, y;
  } worst_ = {};
  double dot_ = 0, x_square_ = 0, y_square_ = 0;
};

Comparison CompareTensors(const Tensor& original, const Tensor& candidate, const Tolerance& tolerance,
                          const Tensor* exact) {
  if (!HaveOneLayout(original, candidate)) {
    return Incomparable(fmt::format("the original gives {} and the candidate {}", TypeAndShape(original),
                                    TypeAndShape(candidate)));
  }
  Comparison result{.elements = original.size()};
  if (inputs::IsNumeric(original.type())) {
    if (exact != nullptr && !HaveOneLayout(original, *exact)) exact = nullptr;
    NumberComparer comparer(original, tolerance, exact);
    for (int64_t start = 0; start < original.size(); start += Pieces::kSize) {
      const std::vector<double> x = Pieces(original).At(start);
      const std::vector<double> y = Pieces(candidate).At(start);
      const std::vector<double> z = exact != nullptr ? Pieces(*exact).At(start) : x;
      for (size_t i = 0; i < x.size(); ++i) comparer.Add(start + i, x[i], y[i], z[i]);
    }
    result = std::move(comparer).Finish();
  }
  // Doubles hold neither text nor every 64-bit integer.
  const bool must_be_equal = !IsFloat(original.type()) && result.atol == 0 && result.rtol == 0;
  if (must_be_equal && result.fault.empty() && original != candidate)
    return Incomparable("the elements differ");
  return result;
}

}  // namespace

void Errors::Add(double error) {
  ++count;
  squares += error * error;
  fourth_powers += (error * error) * (error * error);
  peak = std::max(peak, error);
}

Errors& Errors::operator+=(const Errors& other) {
  *this = {count + other.count, squares + other.squares, fourth_powers + other.fourth_powers,
           std::max(peak, other.peak)};
  return *this;
}

double Errors::rms() const { return count == 0 ? 0 : std::sqrt(squares / count); }

double Errors::samples() const {
  constexpr double kNormalKurtosis = 3;
  const double effective = kNormalKurtosis * squares * squares / fourth_powers;
  return std::isfinite(effective) ? std::clamp<double>(effective, 1, count) : 1;
}

Comparison Compare(std::span<const Tensor> original, std::span<const Tensor> candidate,
                   const Tolerance& tolerance, std::span<const Tensor> exact) {
  if (original.size() != candidate.size()) {
    return Incomparable(
        fmt::format("the original gives {} tensors and the candidate {}", original.size(), candidate.size()));
  }
  Comparison all;
  for (size_t i = 0; i < original.size(); ++i) {
    const Comparison one = CompareTensors(original[i], candidate[i], tolerance,
                                          exact.size() == original.size() ? &exact[i] : nullptr);
    const std::string which = original.size() > 1 ? fmt::format("tensor {}: ", i) : "";
    if (all.fault.empty() && !one.fault.empty()) all.fault = which + one.fault;
    if (one.errors.peak > all.errors.peak) all.worst = which + one.worst;
    if (all.nearest_error == 0 ||
        one.nearest_error * all.nearest_limit > all.nearest_error * one.nearest_limit)
      std::tie(all.nearest_error, all.nearest_limit) = std::pair(one.nearest_error, one.nearest_limit);
    all.errors += one.errors;
    all.elements += one.elements;
    all.nans += one.nans;
    all.grade = std::max(all.grade, one.grade);
    all.cosine = std::min(all.cosine, one.cosine);
    for (const auto field : {&Comparison::scale, &Comparison::atol, &Comparison::rtol,
                             &Comparison::max_absolute, &Comparison::max_relative}) {
      all.*field = std::max(all.*field, one.*field);
    }
  }
  return all;
}

int64_t CountNonFinite(std::span<const Tensor> tensors) {
  int64_t count = 0;
  for (const Tensor& tensor : tensors) {
    for (int64_t start = 0; IsFloat(tensor.type()) && start < tensor.size(); start += Pieces::kSize)
      count += std::ranges::count_if(Pieces(tensor).At(start), [](double x) { return !std::isfinite(x); });
  }
  return count;
}

}  // namespace onnx_fuse::check
