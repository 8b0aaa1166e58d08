#include "src/document/json.h"

#include "src/document/layer_json.h"
#include "src/report/render.h"

namespace onnx_fuse {

ONNX_FUSE_TO_JSON(PassRecord, name, runs, changes, nodes_removed, seconds)
ONNX_FUSE_TO_JSON(Report::Totals, nodes, file_bytes, traffic_bytes, unsized_values)
ONNX_FUSE_TO_JSON(Report::OpCount, op, before, after)
ONNX_FUSE_TO_JSON(Report::ChainCount, length, before, after)
ONNX_FUSE_TO_JSON(Report::Step, label, operands, role)
ONNX_FUSE_TO_JSON(Report::Instance, node, original_nodes)
ONNX_FUSE_TO_JSON(Report::Region, kind, formula, inputs, outputs, traffic_saved_bytes, steps, instances)
ONNX_FUSE_TO_JSON(Report::UnfusedNode, node, op, detail, traffic_bytes)
ONNX_FUSE_TO_JSON(Report::UnfusedGroup, reason, traffic_bytes, nodes)
ONNX_FUSE_TO_JSON(Report::Stop, node, output, path_lengths, cut, fused_across)
ONNX_FUSE_TO_JSON(Report::Fate, node, op, status, into)
ONNX_FUSE_TO_JSON(Report::Mapping, original_node, original_tensor, node, port)
ONNX_FUSE_TO_JSON(Report::Advice, action, command, gain)
ONNX_FUSE_TO_JSON(Report::Time, inputs, speedup, layers)

namespace report {
namespace {

using document::Json;

constexpr int kJsonVersion = 1;

// All but the two lists that have an entry for every node.
Json Overview(const Report& report) {
  Json json = document::JsonHeader("onnx-fuse-report", kJsonVersion);
  // Growing an ordered_json copies its values, which are large here.
  json.get_ref<Json::object_t&>().reserve(32);
  json["input"] = report.input;
  json["output"] = report.output;
  json["bfloat16_products"] = report.bfloat16_products;
  json["dims"] = report.dims;
  json["before"] = report.before;
  json["after"] = report.after;
  json["elementwise"] = {{"fused", report.elementwise.fused},
                         {"unfused", report.elementwise.unfused},
                         {"percent", report.elementwise.percent()}};
  json["ops"] = report.ops;
  json["passes"] = report.passes;
  json["chains"] = report.chains;
  json["regions"] = report.regions;
  for (Json& region : json["regions"]) region["count"] = region["instances"].size();
  json["unfused"] = report.unfused;
  json["stops"] = report.stops;
  if (report.time) json["time"] = *report.time;
  json["advice"] = Advise(report);
  return json;
}

}  // namespace

std::string RenderJson(const Report& report) {
  Json json = Overview(report);
  json["nodes"] = report.nodes;
  json["mapping"] = report.mapping;
  return document::Dump(json);
}

std::string RenderPageData(const Report& report) {
  Json json = Overview(report);
  // One flat array takes a fraction of the time and memory of an object for each node.
  Json& cells = json["node_cells"] = Json::array();
  for (const Report::Fate& fate : report.nodes) {
    for (const std::string* cell : {&fate.node, &fate.op, &fate.status, &fate.into})
      cells.emplace_back(*cell);
  }
  return document::Dump(json, -1);
}

}  // namespace report
}  // namespace onnx_fuse
