#include "src/check/profile.h"

#include <algorithm>
#include <fstream>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "src/analysis/nodes.h"
#include "src/check/timing.h"
#include "src/ir/editor.h"
#include "src/ir/fused_names.h"

namespace onnx_fuse::check {
namespace {

namespace fs = std::filesystem;

constexpr double kProfileSeconds = 0.5;
constexpr double kMaxEvents = 200'000;  // ONNX Runtime stops recording at a million.
constexpr std::string_view kNumbered = "onnx-fuse-node-";
constexpr std::string_view kKernelSuffix = "_kernel_time\"";

using NodesByName = absl::flat_hash_map<std::string, const Node*>;

std::string KindOf(const Node& node) {
  const auto code = analysis::ProgramOf(node);
  return code ? "fused: " + program::Kind(*code) : node.op_type();
}

NodesByName Producers(const Model& model) {
  NodesByName producers;
  for (const Node* node : model.graph().nodes()) {
    for (const Value* output : node->outputs()) {
      if (output != nullptr) producers[output->name()] = node;
    }
  }
  return producers;
}

const Node* Find(const NodesByName& nodes, std::string_view name) {
  const auto found = nodes.find(name);
  return found == nodes.end() ? nullptr : found->second;
}

// Gives each node of a graph to a node of another: the one that `claim` names, or that makes the same tensor,
// or else the owner of a node that reads its result.
std::map<const Node*, const Node*> FindOwners(const Model& model, const NodesByName& producers,
                                              const std::function<const Node*(const Node&)>& claim) {
  std::map<const Node*, const Node*> owners;
  for (const Node* node : model.graph().nodes() | std::views::reverse) {
    const Node*& owner = owners[node] = claim(*node);
    for (const Value* output : node->outputs()) {
      if (owner == nullptr && output != nullptr) owner = Find(producers, output->name());
    }
    for (const Value* output : node->outputs()) {
      if (owner != nullptr || output == nullptr) continue;
      const std::vector<const Node*> readers = analysis::Consumers(*output);
      if (!readers.empty()) owner = owners[readers.front()];
    }
  }
  return owners;
}

// The trace knows nodes only by name, and many have none.
absl::Status NumberNodes(ModelFile& file) {
  int number = 0;
  for (onnx::NodeProto& node : *file.proto.mutable_graph()->mutable_node())
    node.set_name(absl::StrCat(kNumbered, number++));
  return absl::OkStatus();
}

// The trace has one event a line. It is not parsed as JSON, because ONNX Runtime writes names unescaped.
std::string_view Field(std::string_view line, std::string_view key, std::string_view end) {
  const size_t start = line.rfind(key);
  if (start == line.npos) return "";
  line.remove_prefix(start + key.size());
  return line.substr(0, line.find(end));
}

struct Trace {
  std::map<std::string, OpTotal> ops;
  std::map<std::string, double> nodes;
};

// Each figure's median, since one interrupted run would decide a mean.
Trace Typical(std::span<Trace> runs) {
  const auto median = [&](const auto& figure) {
    Laps laps(runs.size());
    std::ranges::transform(runs, laps.begin(), figure);
    return SpreadOf(laps).median;
  };
  Trace typical = runs.back();
  for (auto& op : typical.ops)
    op.second.seconds = median([&](Trace& run) { return run.ops[op.first].seconds; });
  for (auto& node : typical.nodes) node.second = median([&](Trace& run) { return run.nodes[node.first]; });
  return typical;
}

// The first run is left out.
absl::StatusOr<Trace> ReadTrace(const fs::path& file, const Model& model) {
  std::map<std::string, std::string, std::less<>> kinds;
  model.ForEachNode([&](const Node& node) {
    if (analysis::IsFused(node) && !kinds.contains(node.op_type())) kinds[node.op_type()] = KindOf(node);
  });
  std::vector<Trace> runs;
  Trace trace;
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    // A run's own event follows those of its nodes.
    if (absl::StrContains(line, R"("name" :"model_run")")) runs.push_back(std::exchange(trace, {}));
    // Older runtimes also record a fence before and after each node.
    if (!absl::StrContains(line, kKernelSuffix)) continue;
    const std::string_view op = Field(line, R"("op_name" : ")", "\"");
    int64_t microseconds = 0;
    if (op.empty() || !absl::SimpleAtoi(Field(line, R"("dur" :)", ","), &microseconds)) continue;
    trace.nodes[std::string(Field(line, R"("name" :")", kKernelSuffix))] += microseconds * 1e-6;
    // The nodes within these have events of their own.
    if (op == "If" || op == "Loop" || op == "Scan") continue;
    const auto kind = kinds.find(op);
    OpTotal& total = trace.ops[kind == kinds.end() ? std::string(op) : kind->second];
    total.seconds += microseconds * 1e-6;
    ++total.calls;
  }
  if (runs.size() < 2) return absl::InternalError("ONNX Runtime's profile is incomplete");
  return Typical(std::span(runs).subspan(1));
}

// The names that an optimizer has recorded for the nodes that this one replaces.
std::vector<std::string> ReplacedNames(const Node& node) {
  std::vector<std::string> names;
  if (Editor::Extras(node) == nullptr) return names;
  for (const onnx::StringStringEntryProto& entry : Editor::Extras(node)->metadata_props()) {
    if (entry.key() != kFusedNamesKey) continue;
    names.emplace_back();
    for (bool escaped = false; const char c : entry.value()) {
      if (!escaped && c == ',') names.emplace_back();
      if (escaped || (c != ',' && c != '\\')) names.back() += c;
      escaped = !escaped && c == '\\';
    }
  }
  return names;
}

}  // namespace

absl::StatusOr<Profile> MakeProfile(const Execution& execution, const inputs::Feed& feed, double seconds) {
  const Model& model = execution.subject().model();
  ScratchFolder scratch;
  ABSL_ASSIGN_OR_RETURN(const fs::path folder, scratch.Make());
  Execution profiled = execution.With(NumberNodes).Profiled(folder / "profile", folder / "optimized.onnx");
  const double affordable = std::min(kProfileSeconds / seconds, kMaxEvents / (model.CountNodes() + 2));
  for (int run = 0; run < 1 + std::clamp(affordable, 1.0, 200.0); ++run) {
    ABSL_RETURN_IF_ERROR(profiled.Time(feed, 0).status());
  }
  ABSL_ASSIGN_OR_RETURN(const fs::path file, profiled.EndProfiling());
  ABSL_ASSIGN_OR_RETURN(Trace trace, ReadTrace(file, model));

  Profile profile{&model, std::move(trace.ops)};
  const absl::StatusOr<std::unique_ptr<Model>> optimized = LoadModel(folder / "optimized.onnx");
  if (!optimized.ok()) return profile;  // The time by op kind holds without it.
  const NodesByName producers = Producers(model);
  // In its blocked layout, the runtime gives tensors new names, and their old ones to the nodes.
  const auto claim = [&](const Node& node) {
    std::string_view tensor = node.name();
    return absl::ConsumeSuffix(&tensor, "_nchwc") ? Find(producers, tensor) : nullptr;
  };
  for (const auto& [node, owner] : FindOwners(**optimized, producers, claim)) {
    if (const auto time = trace.nodes.find(node->name()); time != trace.nodes.end())
      profile.nodes[owner] += time->second;
  }
  return profile;
}

std::vector<LayerTime> TimeByLayer(const Profile& baseline, const Profile* candidate) {
  const Model& shown = *(candidate != nullptr ? candidate : &baseline)->model;
  NodesByName heirs;
  std::map<const Node*, LayerTime> layers = {{nullptr, {.kind = "other"}}};
  for (const Node* node : shown.graph().nodes()) {
    layers[node] = {node->name(), KindOf(*node), ReplacedNames(*node)};
    if (candidate == nullptr) continue;
    // What several nodes were made from, such as a shared Constant, goes to the first.
    for (const std::string& name : std::exchange(layers[node].original_nodes, {}))
      heirs.try_emplace(name, node);
  }
  const auto owners = FindOwners(*baseline.model, Producers(shown),
                                 [&](const Node& node) { return Find(heirs, node.name()); });
  for (const auto& [node, seconds] : baseline.nodes)
    layers[node != nullptr ? owners.at(node) : nullptr].baseline_seconds += seconds;
  if (candidate != nullptr) {
    for (const auto& [node, seconds] : candidate->nodes) layers[node].candidate_seconds = seconds;
    for (const Node* node : baseline.model->graph().nodes()) {
      if (!node->Is("Constant")) layers[owners.at(node)].original_nodes.push_back(node->name());
    }
  }
  std::vector<Node*> order = shown.graph().nodes();
  order.push_back(nullptr);
  std::vector<LayerTime> timed;
  for (const Node* node : order) {
    if (layers[node].baseline_seconds > 0 || layers[node].candidate_seconds > 0)
      timed.push_back(std::move(layers[node]));
  }
  return timed;
}

}  // namespace onnx_fuse::check
