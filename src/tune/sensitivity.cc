#include "src/tune/sensitivity.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/status/status_macros.h"

namespace onnx_fuse::tune {
namespace {

struct Range {
  size_t begin;
  size_t end;
  double loss;
};

}  // namespace

absl::StatusOr<std::vector<size_t>> RankLayers(std::span<const double> costs, double total, int measurements,
                                               const RangeLoss& measure) {
  // A small difference of two measured losses is mostly their noise.
  constexpr double kTrustedShare = 0.25;
  std::vector<Range> ranges = {{0, costs.size(), total}};
  while (measurements > 0) {
    Range& worst = *std::ranges::max_element(
        ranges, {}, [](const Range& range) { return range.end - range.begin > 1 ? range.loss : -1; });
    if (worst.end - worst.begin < 2) break;
    const size_t middle = std::midpoint(worst.begin, worst.end);
    ABSL_ASSIGN_OR_RETURN(const double first, measure(worst.begin, middle));
    --measurements;
    Range second = {middle, worst.end, worst.loss - first};
    if (std::isinf(worst.loss) || second.loss < kTrustedShare * worst.loss) {
      ABSL_ASSIGN_OR_RETURN(second.loss, measure(middle, worst.end));
      --measurements;
    }
    worst = {worst.begin, middle, first};
    ranges.push_back(second);
  }

  // Within a range, each layer is taken to lose as much as the others.
  std::vector<double> loss_for_cost(costs.size());
  for (const auto& [begin, end, loss] : ranges) {
    for (size_t layer = begin; layer < end; ++layer)
      loss_for_cost[layer] = loss / (end - begin) / costs[layer];
  }
  std::vector<size_t> order(costs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t layer) { return loss_for_cost[layer]; });
  return order;
}

}  // namespace onnx_fuse::tune
