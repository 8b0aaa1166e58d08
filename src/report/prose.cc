// The report as text and Markdown, and the short answers for a terminal.
#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "fmt/format.h"
#include "src/document/escape.h"
#include "src/report/render.h"

namespace onnx_fuse {
namespace {

using document::Bytes;
using document::Count;
using document::Document;
using document::Plural;
using document::Printable;
using document::Table;

constexpr std::string_view kBFloat16Note =
    "Products round their operands to bfloat16 (relative error up to 0.4% each) and accumulate in float32. "
    "onnx-fuse check measures the error of the outputs.";

std::string Change(double before, double after) {
  return before > 0 ? fmt::format("{:+.1f}%", 100 * (after - before) / before) : "+0.0%";
}

std::string CoverageText(const Report::Coverage& coverage) {
  if (coverage.fused + coverage.unfused == 0) return "the model has none";
  return fmt::format("{} of {} fused ({:.1f}%)", Count(coverage.fused),
                     Count(coverage.fused + coverage.unfused), coverage.percent());
}

std::string RegionsByKind(const Report& report) {
  std::map<std::string_view, int64_t> by_kind;
  for (const Report::Region& region : report.regions) by_kind[region.kind] += region.instances.size();
  std::vector<std::pair<int64_t, std::string_view>> counts;
  counts.reserve(by_kind.size());
  for (const auto& [kind, count] : by_kind) counts.emplace_back(count, kind);
  std::ranges::stable_sort(counts, std::greater(), [](const auto& entry) { return entry.first; });
  return counts.empty() ? "none" : absl::StrJoin(counts, ", ", absl::PairFormatter(" "));
}

std::string DimsText(const Report& report) {
  return absl::StrJoin(report.dims, ", ", absl::PairFormatter("="));
}

std::string PathsText(const Report::Stop& stop) {
  const std::string lengths = absl::StrJoin(stop.path_lengths, ", ");
  if (!stop.cut) return "[" + lengths + "]";
  return fmt::format("[{}, ...] (cut after {} paths)", lengths, stop.path_lengths.size());
}

void WriteHeadline(const Report& report, Document& page) {
  const Report::Totals& before = report.before;
  const Report::Totals& after = report.after;
  page.Heading(1, "Fusion report: " + report.input);
  page.Add({{"", "Before", "After", "Change"},
            "lrrr",
            {{"Nodes", Count(before.nodes), Count(after.nodes), Change(before.nodes, after.nodes)},
             {"Size", Bytes(before.file_bytes), Bytes(after.file_bytes),
              Change(before.file_bytes, after.file_bytes)},
             {"Memory traffic", Bytes(before.traffic_bytes), Bytes(after.traffic_bytes),
              Change(before.traffic_bytes, after.traffic_bytes)}}});
  std::vector<std::string> notes = {"Elementwise ops: " + CoverageText(report.elementwise),
                                    "Regions: " + RegionsByKind(report)};
  if (!report.dims.empty()) notes.push_back("Memory traffic is evaluated at " + DimsText(report));
  if (before.unsized_values + after.unsized_values > 0) {
    notes.push_back(fmt::format("Unknown sizes count as 1, in {} before and {} after",
                                Plural(before.unsized_values, "value"), Count(after.unsized_values)));
  }
  if (report.bfloat16_products) notes.emplace_back(kBFloat16Note);
  page.List(notes);
}

void WriteComputation(const Report::Region& region, Document& page) {
  page.Code(region.formula);
  const auto numbered = [](char letter, const std::vector<std::string>& types) {
    std::vector<std::string> parts;
    parts.reserve(types.size());
    for (const std::string& type : types)
      parts.push_back(fmt::format("{}{}: {}", letter, parts.size(), type));
    return absl::StrJoin(parts, ", ");
  };
  page.List({"Inputs: " + numbered('x', region.inputs), "Outputs: " + numbered('y', region.outputs)});
}

void WriteRegions(const Report& report, Document& page) {
  if (!report.regions.empty()) page.Heading(2, "Fused regions");
  for (const Report::Region& region : report.regions) {
    page.Heading(3,
                 fmt::format("{}: {}, {} of traffic saved", region.kind,
                             Plural(region.instances.size(), "instance"), Bytes(region.traffic_saved_bytes)));
    WriteComputation(region, page);
    Table table{{"Node", "Original nodes"}, "ll"};
    for (const Report::Instance& instance : region.instances) {
      table.rows.push_back({instance.node, absl::StrJoin(instance.original_nodes, ", ")});
    }
    page.Add(table, "Original nodes");
  }
}

void WriteUnfused(const Report& report, Document& page) {
  if (!report.unfused.empty()) page.Heading(2, "Left unfused");
  for (const Report::UnfusedGroup& group : report.unfused) {
    page.Heading(3, fmt::format("{}: {}, {} of traffic", group.reason, Plural(group.nodes.size(), "node"),
                                Bytes(group.traffic_bytes)));
    Table table{{"Node", "Op", "Traffic", "Why"}, "llrl"};
    for (const Report::UnfusedNode& node : group.nodes) {
      table.rows.push_back({node.node, node.op, Bytes(node.traffic_bytes), node.detail});
    }
    page.Add(table, "Nodes");
  }
}

void WriteStops(const Report& report, Document& page) {
  if (report.stops.empty()) return;
  page.Heading(2, "Multiple-output stops");
  page.Paragraph(fmt::format("Fused across {} of {}.",
                             std::ranges::count(report.stops, true, &Report::Stop::fused_across),
                             Plural(report.stops.size(), "stop")));
  Table table{{"Node", "Output", "Fused across", "Path lengths"}, "llll"};
  for (const Report::Stop& stop : report.stops) {
    table.rows.push_back({stop.node, stop.output, stop.fused_across ? "yes" : "no", PathsText(stop)});
  }
  page.Add(table, "Stops");
}

void WriteCounts(const Report& report, Document& page) {
  page.Heading(2, "Counts");
  Table ops{{"Op", "Before", "After"}, "lrr"};
  for (const Report::OpCount& op : report.ops) ops.rows.push_back({op.op, Count(op.before), Count(op.after)});
  page.Add(ops, "Ops");

  Table chains{{"Chain length", "Before", "After"}, "rrr"};
  for (const Report::ChainCount& chain : report.chains) {
    chains.rows.push_back({Count(chain.length), Count(chain.before), Count(chain.after)});
  }
  page.Add(chains, "Elementwise chains");

  Table passes{{"Pass", "Runs", "Changes", "Nodes removed", "Time"}, "lrrrr"};
  for (const PassRecord& pass : report.passes) {
    passes.rows.push_back({pass.name, Count(pass.runs), Count(pass.changes), Count(pass.nodes_removed),
                           document::Seconds(pass.seconds)});
  }
  page.Add(passes, "Passes");
}

void WriteTime(const Report::Time& time, Document& page) {
  page.Heading(2, "Time");
  page.Paragraph(fmt::format("{:.2f}x as fast as the input, on {}.", time.speedup, time.inputs));
  std::vector<LayerTime> layers = time.layers;
  std::ranges::stable_sort(layers, std::greater(), &LayerTime::candidate_seconds);
  Table table{{"Before", "After", "Now", "Original nodes"}, "rrll"};
  for (const LayerTime& layer : layers) {
    table.rows.push_back({document::Seconds(layer.baseline_seconds),
                          document::Seconds(layer.candidate_seconds), layer.kind, OriginalNodesText(layer)});
  }
  page.Add(table, "Layers");
}

void WriteAdvice(const Report& report, Document& page) {
  page.Heading(2, "What to try next");
  for (const auto& [action, command, gain] : Advise(report)) {
    page.Paragraph(fmt::format("{}. {}", action, gain));
    page.Code(command);
  }
}

// Says what the planner did with a node of the output. Returns false if it has nothing to say.
bool ExplainOutputNode(const Report& report, std::string_view name, Document& page) {
  for (const Report::Region& region : report.regions) {
    const auto instance = std::ranges::find(region.instances, name, &Report::Instance::node);
    if (instance == region.instances.end()) continue;
    page.Paragraph(fmt::format("{} is a fused region ({}):", name, region.kind));
    WriteComputation(region, page);
    page.Paragraph("It stands for:");
    page.List(instance->original_nodes);
    return true;
  }
  for (const Report::UnfusedGroup& group : report.unfused) {
    const auto node = std::ranges::find(group.nodes, name, &Report::UnfusedNode::node);
    if (node == group.nodes.end()) continue;
    page.Paragraph(fmt::format("{} is not fused ({}): {}", name, group.reason, node->detail));
    return true;
  }
  return false;
}

std::string FateText(const Report::Fate& fate) {
  const std::string subject = fmt::format("{} ({})", fate.node, fate.op);
  if (fate.status == "kept") return subject + " was kept.";
  if (fate.status == "removed") return subject + " was removed: it was constant, redundant or unused.";
  return fmt::format("{} was {} into {}.", subject, fate.status, fate.into);
}

absl::Status NoSuchNode(const Report& report, std::string_view name) {
  constexpr size_t kMaxSuggestions = 5;
  std::vector<std::string_view> similar;
  for (const Report::Fate& fate : report.nodes) {
    if (similar.size() < kMaxSuggestions && absl::StrContainsIgnoreCase(fate.node, name))
      similar.push_back(fate.node);
  }
  return absl::NotFoundError(absl::StrCat(
      "no node is named '", name, "'", similar.empty() ? "" : "; similar: ", absl::StrJoin(similar, ", ")));
}

}  // namespace

std::string report::RenderProse(const Report& report, Document::Syntax syntax) {
  Document page(syntax);
  WriteHeadline(report, page);
  if (report.time) WriteTime(*report.time, page);
  WriteCounts(report, page);
  WriteRegions(report, page);
  WriteUnfused(report, page);
  WriteStops(report, page);
  page.StartEnding();
  WriteAdvice(report, page);
  return std::move(page).Finish();
}

std::string RenderSummary(const Report& report) {
  const Report::Totals& before = report.before;
  const Report::Totals& after = report.after;
  std::string text;
  const auto line = [&](std::string_view label, std::string_view value) {
    text += fmt::format("{:<17}{}\n", label, Printable(value));
  };
  line("Nodes", fmt::format("{} -> {}", before.nodes, after.nodes));
  line("Size", fmt::format("{} -> {}", Bytes(before.file_bytes), Bytes(after.file_bytes)));
  line("Regions", RegionsByKind(report));
  line("Elementwise ops", CoverageText(report.elementwise));
  line("Memory traffic",
       fmt::format("{} -> {} ({}){}{}", Bytes(before.traffic_bytes), Bytes(after.traffic_bytes),
                   Change(before.traffic_bytes, after.traffic_bytes), report.dims.empty() ? "" : " at ",
                   DimsText(report)));
  if (report.bfloat16_products) line("Precision", kBFloat16Note);
  return text;
}

std::string RenderStops(const std::vector<Report::Stop>& stops) {
  std::string text = fmt::format("Multiple output stops: {}\n", stops.size());
  if (!stops.empty()) text += "\nDetails of Multiple Output Stops:\n";
  for (const Report::Stop& stop : stops) {
    text += fmt::format("  Node: {}\n    Output: {}, Continuous Elementwise Ops: {}\n", Printable(stop.node),
                        Printable(stop.output), PathsText(stop));
  }
  return text;
}

absl::StatusOr<std::string> Explain(const Report& report, std::string_view node) {
  Document page(Document::Syntax::kText);
  auto fate = std::ranges::find(report.nodes, node, &Report::Fate::node);
  if (fate == report.nodes.end()) {
    if (ExplainOutputNode(report, node, page)) return std::move(page).Finish();
    fate = std::ranges::find(report.nodes, node, &Report::Fate::into);
  }
  if (fate == report.nodes.end() || node.empty()) return NoSuchNode(report, node);
  page.Paragraph(FateText(*fate));
  if (fate->status != "removed" && !ExplainOutputNode(report, fate->into, page)) {
    page.Paragraph(fate->into + " is not fused: no region took its operator in.");
  }
  return std::move(page).Finish();
}

}  // namespace onnx_fuse
