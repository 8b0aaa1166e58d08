// Derives the report from the model before and after.
#include "onnx_fuse/report.h"

#include <algorithm>
#include <functional>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "src/analysis/nodes.h"
#include "src/report/headroom.h"
#include "src/report/regions.h"
#include "src/report/stops.h"
#include "src/report/traffic.h"

namespace onnx_fuse {
namespace report {
namespace {

// A chain is a longest run of elementwise nodes in which each feeds only the next.
void ForEachChain(const Model& model, const std::function<void(int64_t length)>& visit) {
  absl::flat_hash_map<const Node*, int64_t> longest_before;
  model.ForEachNode([&](const Node& node) {
    if (!analysis::IsElementwiseWork(node)) return;
    const auto before = longest_before.extract(&node);
    const int64_t length = 1 + (before ? before.mapped() : 0);
    const std::vector<const Node*> consumers = analysis::Consumers(*node.output());
    if (consumers.size() != 1 || !analysis::IsElementwiseWork(*consumers[0])) return visit(length);
    int64_t& next = longest_before[consumers[0]];
    next = std::max(next, length);
  });
}

// What makes two fused nodes the same region.
std::string RegionKey(const Node& node) {
  std::string key = node.String(program::kProgramAttribute);
  for (const Value* input : node.inputs())
    absl::StrAppend(&key, "\n", input ? analysis::TypeText(input->type()) : "");
  for (const Value* output : node.outputs())
    absl::StrAppend(&key, "\n", output ? analysis::TypeText(output->type()) : "");
  return key;
}

class Builder {
 public:
  Builder(const FuseResult& result, Report& report) : result_(result), report_(report) {}

  void BuildSummary() {
    result_.original->ForEachNode([&](const Node& node) { Tally(node, report_.before); });
    result_.model->ForEachNode([&](const Node& node) {
      Tally(node, report_.after);
      if (analysis::IsFused(node)) AddInstance(node, {}, 0);
    });
  }

  void Build() {
    originals_.reserve(result_.original->CountNodes());
    report_.nodes.reserve(result_.original->CountNodes());
    for (const Refusal& refusal : result_.refusals) refusals_.try_emplace(refusal.node, &refusal);
    result_.original->ForEachNode([&](const Node& node) { AddOriginal(node); });
    result_.model->ForEachNode([&](const Node& node) { AddOptimized(node); });

    report_.stops = FindStops(*result_.original, [&](const Node& a, const Node& b) {
      const Report::Fate& fate = FateOf(a);
      return fate.status == "fused" && fate.into == FateOf(b).into;
    });
    report_.headroom = MeasureHeadroom(result_, report_);
    CountChains();
    Sort();
  }

 private:
  struct Original {
    size_t index;    // In Report::nodes.
    double traffic;  // Until a region takes the credit for it.
  };

  const Report::Fate& FateOf(const Node& node) const {
    return report_.nodes[originals_.at(node.name()).index];
  }

  double Tally(const Node& node, Report::Totals& totals) const {
    const double traffic = Traffic(node, report_.dims);
    totals.traffic_bytes += traffic;
    ++totals.nodes;
    for (const Value* output : node.outputs()) totals.unsized_values += output && !HasKnownSize(*output);
    return traffic;
  }

  void AddOriginal(const Node& node) {
    originals_[node.name()] = {report_.nodes.size(), Tally(node, report_.before)};
    report_.nodes.emplace_back(node.name(), analysis::OpLabel(node), "removed");
    ++ops_[report_.nodes.back().op].before;
  }

  void AddOptimized(const Node& node) {
    const double traffic = Tally(node, report_.after);
    ++ops_[analysis::OpLabel(node)].after;
    std::vector<std::string> origins = node.origins();
    for (const std::string& origin : origins) NoteFate(origin, node);
    for (const Value* output : node.outputs()) {
      if (output == nullptr) continue;
      for (const Origin& origin : output->origins()) {
        report_.mapping.emplace_back(origin.node, origin.tensor, node.name(), output->index());
      }
    }
    if (analysis::IsFused(node)) {
      AddInstance(node, std::move(origins), traffic);
    } else if (const auto it = refusals_.find(node.name()); it != refusals_.end()) {
      AddUnfused(node, *it->second, traffic);
    } else if (analysis::IsElementwiseWork(node)) {
      AddUnfused(node, {.reason = "not-planned", .detail = "The fusion planner did not look at it."},
                 traffic);
    }
  }

  // Of several nodes that stand for one original, the original itself wins, and then a fused one.
  void NoteFate(const std::string& origin, const Node& node) {
    const auto it = originals_.find(origin);
    if (it == originals_.end()) return;
    Report::Fate& fate = report_.nodes[it->second.index];
    const bool same = node.name() == origin && analysis::OpLabel(node) == fate.op;
    if (!same && (fate.status == "kept" || (fate.status == "fused" && !analysis::IsFused(node)))) return;
    fate.status = analysis::IsFused(node) ? "fused" : same ? "kept" : "rewritten";
    fate.into = node.name();
  }

  void AddInstance(const Node& node, std::vector<std::string> origins, double traffic) {
    const auto [entry, is_new] = region_index_.try_emplace(RegionKey(node), report_.regions.size());
    if (is_new) {
      report_.regions.push_back(DescribeRegion(node));
      const std::optional<program::Program> code = analysis::ProgramOf(node);
      report_.bfloat16_products |= code && program::UsesBFloat16Products(*code);
    }
    Report::Region& region = report_.regions[entry->second];
    region.traffic_saved_bytes -= traffic;
    for (const std::string& origin : origins) {
      const auto it = originals_.find(origin);
      if (it != originals_.end()) region.traffic_saved_bytes += std::exchange(it->second.traffic, 0);
    }
    region.instances.emplace_back(node.name(), std::move(origins));
  }

  void AddUnfused(const Node& node, const Refusal& refusal, double traffic) {
    Report::UnfusedGroup& group = unfused_[refusal.reason];
    group.reason = refusal.reason;
    group.traffic_bytes += traffic;
    group.nodes.emplace_back(node.name(), analysis::OpLabel(node), refusal.detail, traffic);
  }

  void CountChains() {
    std::map<int64_t, Report::ChainCount> chains;
    ForEachChain(*result_.original, [&](int64_t length) { ++chains[length].before; });
    ForEachChain(*result_.model, [&](int64_t length) { ++chains[length].after; });
    for (const auto& [length, count] : chains) report_.chains.emplace_back(length, count.before, count.after);
  }

  void Sort() {
    for (const auto& [op, count] : ops_) report_.ops.emplace_back(op, count.before, count.after);
    std::ranges::stable_sort(report_.ops, std::greater(),
                             [](const Report::OpCount& op) { return std::max(op.before, op.after); });
    std::ranges::stable_sort(report_.regions, std::greater(), &Report::Region::traffic_saved_bytes);
    for (auto& [reason, group] : unfused_) {
      std::ranges::stable_sort(group.nodes, std::greater(), &Report::UnfusedNode::traffic_bytes);
      report_.unfused.push_back(std::move(group));
    }
    std::ranges::stable_sort(report_.unfused, std::greater(), &Report::UnfusedGroup::traffic_bytes);
  }

  const FuseResult& result_;
  Report& report_;
  absl::flat_hash_map<std::string_view, Original> originals_;
  absl::flat_hash_map<std::string_view, const Refusal*> refusals_;
  absl::flat_hash_map<std::string, size_t> region_index_;
  std::map<std::string, Report::OpCount> ops_;
  std::map<std::string, Report::UnfusedGroup> unfused_;
};

}  // namespace
}  // namespace report

absl::StatusOr<Report> MakeReport(const FuseResult& result, const ReportOptions& options) {
  Report made{.input = result.input.string(), .output = options.output.string(), .passes = result.passes};
  ABSL_ASSIGN_OR_RETURN(made.dims, report::ChooseDims(*result.original, *result.model, options.dims));
  made.before.file_bytes = result.input_bytes;
  if (options.output.empty()) made.after.file_bytes = SerializedSize(*result.model);
  made.elementwise = analysis::MeasureCoverage(*result.model);
  report::Builder builder(result, made);
  options.summary_only ? builder.BuildSummary() : builder.Build();
  return made;
}

}  // namespace onnx_fuse
