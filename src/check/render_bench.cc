#include "fmt/format.h"
#include "src/check/json.h"
#include "src/check/render.h"

namespace onnx_fuse {
namespace {

using check::NewDocument;
using document::Document;
using document::Seconds;
using document::Table;

Table OpTable(const BenchResult& result) {
  double total = 0;
  for (const BenchResult::OpTime& op : result.ops) total += op.candidate_seconds;
  Table table{{"Op", "Baseline", "Calls", "Candidate", "Calls", "Share left"}, "lrrrrr"};
  for (const BenchResult::OpTime& op : result.ops) {
    const auto shown = [](int64_t calls, const std::string& text) { return calls > 0 ? text : "-"; };
    table.rows.push_back(
        {op.op, shown(op.baseline_calls, Seconds(op.baseline_seconds)), std::to_string(op.baseline_calls),
         shown(op.candidate_calls, Seconds(op.candidate_seconds)), std::to_string(op.candidate_calls),
         shown(op.candidate_calls,
               fmt::format("{:.1f}%", total > 0 ? 100 * op.candidate_seconds / total : 0))});
  }
  return table;
}

}  // namespace

std::string Render(const BenchResult& result, ResultFormat format) {
  if (format == ResultFormat::kJson) return check::RenderJson(result);
  Document page = NewDocument(format);
  const BenchResult::Spread& speedup = result.speedup;
  page.Heading(1, fmt::format("Speedup {:.2f}x ({:.2f} to {:.2f}){}", speedup.median, speedup.low,
                              speedup.high, speedup.low <= 1 && 1 <= speedup.high ? ", within noise" : ""));
  const auto row = [](const char* role, const std::string& model, const BenchResult::Spread& time) {
    return std::vector<std::string>{role, model, Seconds(time.median), Seconds(time.low), Seconds(time.high)};
  };
  page.Add({{"", "Model", "Median", "10th pct", "90th pct"},
            "llrrr",
            {row("Baseline", result.baseline, result.baseline_seconds),
             row("Candidate", result.candidate, result.candidate_seconds)}});
  page.List(
      {"Inputs: " + result.inputs,
       fmt::format("{} alternating rounds on ONNX Runtime {}, all optimizations on, {}", result.rounds,
                   result.runtime_version,
                   result.threads > 0 ? document::Plural(result.threads, "thread") : "one thread per core")});
  if (!result.ops.empty()) page.Heading(2, "Time by op kind, per profiled run");
  page.Add(OpTable(result));
  return std::move(page).Finish();
}

}  // namespace onnx_fuse
