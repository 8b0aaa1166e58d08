#include "src/check/gates.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/match.h"
#include "fmt/format.h"
#include "fmt/ranges.h"
#include "src/check/accuracy.h"
#include "src/check/compare.h"

namespace onnx_fuse::check {
namespace {

using inputs::Role;

// A cache's errors matter through the other outputs. This only finds one that is broken.
constexpr double kCacheCosine = 0.9;

bool NameHas(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::ranges::any_of(words, [&](auto word) { return absl::StrContainsIgnoreCase(name, word); });
}

bool IsCache(std::string_view output) {
  return NameHas(output, {"past", "cache", "key_values"}) || absl::StartsWithIgnoreCase(output, "present");
}

bool IsDynamic(const Value* value, int axis) { return inputs::ConstantDim(value, axis) < 0; }

}  // namespace

Gatekeeper::Gatekeeper(const Subject& original, std::vector<Gate> gates)
    : model_(original.expanded()), gates_(std::move(gates)), inputs_(inputs::FindRoles(model_)) {}

absl::Status Gatekeeper::Validate(const std::vector<std::string>& outputs) const {
  for (const Gate& gate : gates_) {
    if (gate.output.empty() || std::ranges::count(outputs, gate.output) > 0) continue;
    return absl::InvalidArgumentError(fmt::format("--{}: there is no output '{}'; the outputs are: {}",
                                                  GateName(gate.metric), gate.output,
                                                  fmt::join(outputs, ", ")));
  }
  return absl::OkStatus();
}

std::vector<Gate> Gatekeeper::GatesFor(const std::string& output, ElementType type) const {
  const auto& all = model_.graph().outputs();
  const bool is_cache = IsCache(output) && !std::ranges::all_of(all, IsCache, &Value::name);
  std::vector<Gate> gates;
  std::ranges::copy_if(gates_, std::back_inserter(gates),
                       [&](const Gate& gate) { return gate.output == output; });
  for (const Gate& gate : gates_) {
    if (gate.output.empty() && !is_cache && std::ranges::count(gates, gate.metric, &Gate::metric) == 0)
      gates.push_back(gate);
  }
  if (is_cache && gates.empty() && !gates_.empty()) gates.push_back({Metric::kCosine, kCacheCosine});
  std::erase_if(gates, [&](const Gate& gate) {
    return !IsFloat(type) && !(inputs::IsNumeric(type) && gate.metric == Metric::kTop1);
  });
  return gates;
}

std::function<bool(int64_t)> Gatekeeper::Unpadded(const std::string& output, const Tensor& tensor,
                                                  const inputs::Feed& feed) const {
  const auto has_tokens = [&](int64_t length) {
    return std::ranges::any_of(inputs_, [&](const inputs::Input& input) {
      return input.role == Role::kIndex && input.value->rank() == 2 &&
             feed.at(input.value->name()).dims()[1] == length;
    });
  };
  const auto declared = std::ranges::find(model_.graph().outputs(), output, &Value::name);
  const Value* value = declared == model_.graph().outputs().end() ? nullptr : *declared;
  const std::vector<int64_t>& dims = tensor.dims();
  for (const inputs::Input& input : inputs_) {
    if ((input.role != Role::kMask && input.role != Role::kPaddingMask) || input.value->rank() != 2) continue;
    const Tensor& mask = feed.at(input.value->name());
    const int64_t length = mask.dims()[1];
    for (int axis = 1; axis < dims.size() && dims[0] == mask.dims()[0]; ++axis) {
      // A decoder's mask also covers its cache, and ends with the new tokens.
      const bool is_tail = dims[axis] < length && has_tokens(dims[axis]) && !has_tokens(length) &&
                           !NameHas(input.value->name(), {"encoder"});
      if (IsDynamic(value, axis) < IsDynamic(input.value, 1) || (dims[axis] != length && !is_tail)) continue;
      const int64_t inner =
          std::accumulate(dims.begin() + axis + 1, dims.end(), int64_t{1}, std::multiplies());
      return [flags = *mask.ToDoubles(), marks_padding = input.role == Role::kPaddingMask, length, inner,
              positions = dims[axis], item = tensor.size() / std::max<int64_t>(dims[0], 1)](int64_t index) {
        const int64_t position = index / inner % positions + length - positions;
        return (flags[index / item * length + position] != 0) != marks_padding;
      };
    }
  }
  return [](int64_t) { return true; };
}

std::vector<CheckResult::Score> Gatekeeper::Measure(const std::string& output,
                                                    std::span<const inputs::Feed> feeds,
                                                    std::span<const Outputs> expected,
                                                    std::span<const Outputs> actual) const {
  if (gates_.empty() || expected.front().at(output).empty()) return {};
  for (size_t i = 0; i < feeds.size(); ++i) {
    if (std::isinf(Compare(expected[i].at(output), actual[i].at(output), {}).errors.peak)) return {};
  }
  std::vector<CheckResult::Score> scores;
  for (const Gate& gate : GatesFor(output, expected.front().at(output).back().type())) {
    Accuracy accuracy(gate.metric);
    for (size_t i = 0; i < feeds.size(); ++i) {
      for (size_t part = 0; const Tensor& original : expected[i].at(output)) {
        const Tensor& candidate = actual[i].at(output)[part++];
        // A map's keys are not scores, and the comparison above does not hold them equal.
        const bool is_key = original.type() != expected[i].at(output).back().type();
        if (is_key && original != candidate) return {};
        if (!is_key) accuracy.Add(original, candidate, Unpadded(output, original, feeds[i]));
      }
    }
    CheckResult::Score score{.output = output, .metric = gate.metric, .limit = gate.limit};
    std::move(accuracy).Finish(score);
    score.passed = gate.metric == Metric::kKl ? score.mean <= gate.limit : score.mean >= gate.limit;
    if (score.rows > 0) scores.push_back(std::move(score));
  }
  return scores;
}

Gate SuitableGate(const std::string& output, const Tensor& sample) {
  if (!IsFloat(sample.type())) return {Metric::kTop1, 0.95};
  if (sample.dims().size() <= 1 || (sample.dims().size() == 2 && sample.dims()[1] == 1))
    return {Metric::kRank, 0.95};
  if (NameHas(output, {"logit", "prob"})) return {Metric::kKl, 0.05};
  return NameHas(output, {"audio", "wav"}) ? Gate{Metric::kSnr, 20} : Gate{Metric::kCosine, 0.99};
}

std::string FlagFor(const Gate& gate) {
  return fmt::format("--{} {}{}{}", GateName(gate.metric), gate.output, gate.output.empty() ? "" : "=",
                     gate.limit);
}

}  // namespace onnx_fuse::check
