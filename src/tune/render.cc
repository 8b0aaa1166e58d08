#include "src/check/render.h"

#include <algorithm>

#include "fmt/format.h"
#include "onnx_fuse/tune.h"
#include "src/check/json.h"

namespace onnx_fuse {
namespace {

using document::Json;
using Trial = TuneResult::Trial;

std::string Label(const Trial& trial) {
  if (!trial.precision) return "original";
  std::string name(PrecisionName(*trial.precision));
  if (trial.keep_float.empty() || trial.precision == Precision::kFloat32) return name;
  return fmt::format("{}, {} in float32", name, document::Plural(trial.keep_float.size(), "layer"));
}

std::string RenderJson(const TuneResult& result) {
  Json trials = Json::array();
  for (const Trial& trial : result.trials) {
    trials.push_back({{"precision", trial.precision ? Json(PrecisionName(*trial.precision)) : Json()},
                      {"keep_float", trial.keep_float},
                      {"seconds", trial.seconds},
                      {"speedup", trial.speedup},
                      {"bytes", trial.bytes},
                      {"gates", trial.gates},
                      {"passed", trial.passed},
                      {"detail", trial.detail}});
  }
  Json json = document::JsonHeader("onnx-fuse-tune", 1);
  json.update(Json{{"passed", result.chosen.has_value()},
                   {"input", result.input},
                   {"output", result.output},
                   {"runtime_version", result.runtime_version},
                   {"timed_inputs", result.timed_inputs},
                   {"search_cases", result.search_cases},
                   {"held_out_cases", result.held_out_cases},
                   {"trials", trials},
                   {"chosen", result.chosen ? Json(*result.chosen) : Json()},
                   {"flags", result.flags},
                   {"notes", result.notes}});
  return document::Dump(json);
}

document::Table TrialTable(const TuneResult& result) {
  document::Table table{{"Model", "Latency", "Speedup", "Size"}, "lrrr"};
  std::vector<Metric> metrics;
  for (const Trial& trial : result.trials) {
    for (const CheckResult::Score& score : trial.gates) {
      if (std::ranges::count(metrics, score.metric) > 0) continue;
      metrics.push_back(score.metric);
      table.header.insert(table.header.end(), {std::string(GateName(score.metric)), "Mean", "Worst"});
      table.alignment += "rrr";
    }
  }
  table.header.emplace_back("Result");
  table.alignment += 'l';
  for (size_t i = 0; i < result.trials.size(); ++i) {
    const Trial& trial = result.trials[i];
    std::vector<std::string> row = {Label(trial), document::Seconds(trial.seconds),
                                    fmt::format("{:.2f}x", trial.speedup), document::Bytes(trial.bytes)};
    for (const Metric metric : metrics) {
      const auto score = std::ranges::find(trial.gates, metric, &CheckResult::Score::metric);
      for (const auto figure :
           {&CheckResult::Score::limit, &CheckResult::Score::mean, &CheckResult::Score::worst})
        row.push_back(score == trial.gates.end() ? "-" : check::MetricText(metric, (*score).*figure));
    }
    row.emplace_back(!trial.precision     ? ""
                     : i == result.chosen ? "chosen"
                     : trial.passed       ? "passes"
                                          : "fails");
    table.rows.push_back(std::move(row));
  }
  return table;
}

}  // namespace

std::string Render(const TuneResult& result, ResultFormat format) {
  if (format == ResultFormat::kJson) return RenderJson(result);
  document::Document page = check::NewDocument(format);
  if (result.chosen) {
    const Trial& chosen = result.trials[*result.chosen];
    page.Heading(1, fmt::format("Tuned {}: {}, at {:.2f}x", result.output, Label(chosen), chosen.speedup));
  } else {
    page.Heading(1, fmt::format("Tuning FAILED: no form of {} passes", result.input));
  }
  page.Add(TrialTable(result));
  std::vector<std::string> remarks;
  for (const Trial& trial : result.trials) {
    if (!trial.detail.empty()) remarks.push_back(fmt::format("{}: {}", Label(trial), trial.detail));
  }
  remarks.push_back(
      fmt::format("Timed on ONNX Runtime {} with {}", result.runtime_version, result.timed_inputs));
  if (result.held_out_cases > 0) {
    remarks.push_back(fmt::format("Searched on {}. The figures are from the {} held out.",
                                  document::Plural(result.search_cases, "case"), result.held_out_cases));
  }
  remarks.insert(remarks.end(), result.notes.begin(), result.notes.end());
  page.List(remarks);
  if (result.chosen) {
    page.Paragraph("To repeat the choice without the search, add to the flags that optimize:");
    page.Code(result.flags);
  }
  return std::move(page).Finish();
}

}  // namespace onnx_fuse
