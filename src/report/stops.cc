#include "src/report/stops.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "src/analysis/nodes.h"

namespace onnx_fuse::report {
namespace {

// A stop lists up to kMaxPaths paths. In a graph with very many forks it lists fewer, so that all lists
// together stay near kPathBudget.
constexpr size_t kMaxPaths = 1000;
constexpr size_t kMinPaths = 16;
constexpr size_t kPathBudget = 2'000'000;

std::vector<const Value*> StopValues(const Model& model) {
  std::vector<const Value*> stops;
  absl::flat_hash_set<const Value*> seen;  // Two chains that meet have one stop.
  model.ForEachNode([&](const Node& node) {
    if (!node.Is("MatMul")) return;
    for (const Value* value = node.output(); value != nullptr && seen.insert(value).second;) {
      const std::vector<const Node*> consumers = analysis::Consumers(*value);
      if (consumers.size() > 1) stops.push_back(value);
      value =
          consumers.size() == 1 && analysis::IsElementwise(*consumers[0]) ? consumers[0]->output() : nullptr;
    }
  });
  return stops;
}

// The first paths from each value that the stops reach, each worked out once from its consumers' paths.
class Paths {
 public:
  Paths(const Model& model, const std::vector<const Value*>& stops) {
    for (const Value* stop : stops) from_[stop];
    std::vector<const Value*> reached;
    size_t forks = 1;
    model.ForEachNode([&](const Node& node) {
      const bool follows =
          analysis::IsElementwise(node) &&
          std::ranges::any_of(node.inputs(), [&](const Value* v) { return from_.contains(v); });
      if (!follows && !from_.contains(node.output())) return;
      from_[node.output()];
      reached.push_back(node.output());
      forks += node.output()->uses().size() > 1;
    });
    cap_ = std::clamp(kPathBudget / forks, kMinPaths, kMaxPaths);
    for (const Value* value : reached | std::views::reverse) from_[value] = Join(analysis::Consumers(*value));
  }

  void Fill(const Value& value, Report::Stop& stop) const {
    Append(from_.at(&value), stop.path_lengths);
    stop.cut = stop.path_lengths.size() > cap_;
    if (stop.cut) stop.path_lengths.pop_back();
  }

 private:
  // The lengths in lists_[list], each plus `offset`. A chain shares one list.
  struct Shifted {
    size_t list = 0;
    int offset = 0;
  };

  Shifted Through(const Node& consumer) const {
    if (!analysis::IsElementwise(consumer)) return {};
    const Shifted rest = from_.at(consumer.output());
    return {rest.list, rest.offset + 1};
  }

  Shifted Join(const std::vector<const Node*>& consumers) {
    if (consumers.empty()) return {};
    if (consumers.size() == 1) return Through(*consumers[0]);
    std::vector<int> lengths;
    for (const Node* consumer : consumers) Append(Through(*consumer), lengths);
    lists_.push_back(std::move(lengths));
    return {lists_.size() - 1, 0};
  }

  // Keeps one path past the cap, which shows that the list was cut.
  void Append(Shifted paths, std::vector<int>& lengths) const {
    for (const int length : lists_[paths.list]) {
      if (lengths.size() > cap_) return;
      lengths.push_back(length + paths.offset);
    }
  }

  size_t cap_ = 0;
  std::vector<std::vector<int>> lists_ = {{0}};  // The first is the path that ends at once.
  absl::flat_hash_map<const Value*, Shifted> from_;
};

}  // namespace

std::vector<Report::Stop> FindStops(const Model& model,
                                    const std::function<bool(const Node&, const Node&)>& fused_together) {
  const std::vector<const Value*> values = StopValues(model);
  if (values.empty()) return {};
  const Paths paths(model, values);
  std::vector<Report::Stop> stops;
  for (const Value* value : values) {
    const Node& producer = *value->producer();
    Report::Stop& stop = stops.emplace_back(producer.name(), value->name());
    paths.Fill(*value, stop);
    stop.fused_across = std::ranges::any_of(analysis::Consumers(*value), [&](const Node* consumer) {
      return !consumer->Is("Shape") && fused_together(producer, *consumer);
    });
  }
  return stops;
}

}  // namespace onnx_fuse::report
