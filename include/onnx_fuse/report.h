// The fusion report: one value, and its renderers. docs/report.md defines each figure.
#ifndef ONNX_FUSE_INCLUDE_ONNX_FUSE_REPORT_H_
#define ONNX_FUSE_INCLUDE_ONNX_FUSE_REPORT_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "onnx_fuse/fuse.h"
#include "onnx_fuse/layer_time.h"

namespace onnx_fuse {

struct Report {
  struct Totals {
    int64_t nodes = 0;
    int64_t file_bytes = 0;
    double traffic_bytes = 0;
    int64_t unsized_values = 0;  // Values whose size is not fully known, so that the traffic is an estimate.
  };

  struct OpCount {
    std::string op;
    int64_t before = 0;
    int64_t after = 0;
  };

  // The elementwise operations of the output model, within fused nodes and outside them.
  struct Coverage {
    int64_t fused = 0;
    int64_t unfused = 0;

    double percent() const { return unfused == 0 ? 100 : 100.0 * fused / (fused + unfused); }
  };

  struct ChainCount {
    int64_t length = 0;
    int64_t before = 0;
    int64_t after = 0;
  };

  // One value of a region's program.
  struct Step {
    std::string label;
    std::vector<int> operands;  // Earlier steps.
    std::string role;  // "input", "constant", "elementwise", "reduction", "view", "matmul" or "output".
  };

  struct Instance {
    std::string node;
    std::vector<std::string> original_nodes;
  };

  // The fused nodes that have one program and the same types.
  struct Region {
    std::string kind;
    std::string formula;
    std::vector<std::string> inputs;  // Such as "float[batch,768]".
    std::vector<std::string> outputs;
    std::vector<Step> steps;
    double traffic_saved_bytes = 0;  // By all instances.
    std::vector<Instance> instances;
  };

  struct UnfusedNode {
    std::string node;
    std::string op;
    std::string detail;
    double traffic_bytes = 0;
  };

  struct UnfusedGroup {
    std::string reason;
    double traffic_bytes = 0;
    std::vector<UnfusedNode> nodes;
  };

  // A value with several consumers at the end of a MatMul's elementwise chain.
  struct Stop {
    std::string node;
    std::string output;
    std::vector<int> path_lengths;
    bool cut = false;  // There are more paths than these.
    bool fused_across = false;
  };

  // What became of a node of the input.
  struct Fate {
    std::string node;
    std::string op;
    std::string status;  // "fused", "kept", "rewritten" or "removed".
    std::string into;    // The node of the output that stands for it.
  };

  // Where an output of an original node is now.
  struct Mapping {
    std::string original_node;
    std::string original_tensor;
    std::string node;
    int port = 0;
  };

  // As Bench measures it.
  struct Time {
    std::string inputs;
    double speedup = 1;
    std::vector<LayerTime> layers;
  };

  // The weights that are still float32, which a lower precision could gain on.
  struct Headroom {
    int64_t matrix_bytes = 0;             // Of products and tables.
    int64_t filter_bytes = 0;             // Of convolutions.
    std::set<std::string> product_nodes;  // The nodes of the output that multiply by those matrices.
    double product_share = 0;             // An estimate of their share of the time.
    bool generates_tokens = false;
  };

  struct Advice {
    std::string action;
    std::string command;  // Or the flags to add.
    std::string gain;
  };

  std::string input;
  std::string output;  // Empty if no model was written.
  bool bfloat16_products = false;
  std::map<std::string, int64_t> dims;  // The values at which symbolic sizes were evaluated.
  Totals before;
  Totals after;
  Coverage elementwise;
  std::vector<OpCount> ops;
  std::vector<PassRecord> passes;
  std::vector<ChainCount> chains;
  std::vector<Region> regions;        // Largest saving first.
  std::vector<UnfusedGroup> unfused;  // Largest traffic first.
  std::vector<Stop> stops;
  std::vector<Fate> nodes;
  std::vector<Mapping> mapping;
  std::optional<Time> time;  // The caller may set it.
  Headroom headroom;
};

struct ReportOptions {
  // Where the model is saved. If it is set, the caller sets Report::after.file_bytes to what Save returns.
  std::filesystem::path output;
  std::map<std::string, int64_t> dims;  // Values for symbolic sizes, in place of the defaults.
  bool summary_only = false;            // Work out only what RenderSummary needs.
};

absl::StatusOr<Report> MakeReport(const FuseResult& result, const ReportOptions& options = {});

// What to try next, the most promising first. It is never empty, and goes by Report::time if that is set.
std::vector<Report::Advice> Advise(const Report& report);

enum class ReportFormat { kHtml, kJson, kMarkdown, kText, kMapping };

// By the extension: .html, .json, .md, .txt or .mapping.
absl::StatusOr<ReportFormat> ReportFormatOf(const std::filesystem::path& file);
std::string Render(const Report& report, ReportFormat format);

// Text for a terminal: the headline figures, the stops, and what became of one node of either model.
std::string RenderSummary(const Report& report);
std::string RenderStops(const std::vector<Report::Stop>& stops);
absl::StatusOr<std::string> Explain(const Report& report, std::string_view node);

}  // namespace onnx_fuse

#endif  // ONNX_FUSE_INCLUDE_ONNX_FUSE_REPORT_H_
